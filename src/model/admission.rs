//! What nginx does while it reads a request: it finds the host, and refuses what is malformed or lacks a certificate.

use std::borrow::Cow;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Version, header};

use super::aliases::Alias;
use super::exchange::Exchange;
use super::global::Downstream;
use super::headers::header_value;
use super::path::normalise;
use super::script::Halt;
use super::variable::Variable;

const BAD_REQUEST: Halt = Halt::Status(400);

impl Exchange {
    /// Refuses what nginx refuses while reading a request, and finds the host. `authority` is that of an absolute
    /// target or of HTTP/2.
    pub fn admit(&mut self, authority: Option<&Authority>) -> Result<(), Halt> {
        let downstream = self.snapshot.global.downstream;
        self.find_host(authority)?;
        self.check_head(&downstream)?;
        if self.connection.lacks_tls {
            return Err(Halt::Status(497));
        }
        if self.method == Method::TRACE || self.method == Method::CONNECT {
            return Err(Halt::Status(405));
        }
        if let Cow::Owned(path) = normalise(self.target.path().as_bytes()).map_err(|_| BAD_REQUEST)? {
            self.path = Some(path);
        }
        self.check_framing()?;
        self.check_client_certificate()
    }

    fn check_client_certificate(&self) -> Result<(), Halt> {
        let Some((auth, handshake)) = self.host.tls.client_auth.as_ref().zip(self.connection.tls.as_ref()) else {
            return Ok(());
        };
        // A handshake for another name, or from before the host had this policy, did not ask for the right certificate.
        if handshake.server_name.as_ref().is_some_and(|name| *name != self.hostname || handshake.client.is_none()) {
            return Err(Halt::Status(421));
        }
        match self.client_verdict() {
            None if auth.required => Err(Halt::Status(496)),
            Some(Err(rejection)) if !(auth.any_issuer && rejection.is_optional()) => Err(Halt::Status(495)),
            _ => Ok(()),
        }
    }

    fn check_head(&mut self, downstream: &Downstream) -> Result<(), Halt> {
        let limits = self.route.header_limits.unwrap_or(downstream.header_limits);
        let mut size = self.method.as_str().len() + self.target.as_str().len() + "  HTTP/1.1\r\n".len();
        if size > limits.line {
            return Err(Halt::Status(414));
        }
        let is_valid =
            |b: u8| b.is_ascii_alphanumeric() || b == b'-' || (b == b'_' && downstream.underscores_are_valid);
        let mut invalid: Vec<HeaderName> = Vec::new();
        for (name, value) in &self.headers {
            let line = name.as_str().len() + value.len() + ": \r\n".len();
            size += line;
            if line > limits.line || size > limits.total {
                return Err(Halt::Status(494));
            }
            if downstream.drop_invalid_headers && !name.as_str().bytes().all(is_valid) {
                invalid.push(name.clone());
            }
        }
        for name in invalid {
            self.headers.remove(name);
        }
        self.request_bytes = size as u64 + 2;
        let is_method = self.method.as_str().bytes().all(|b| b.is_ascii_uppercase() || b == b'_' || b == b'-');
        if is_method { Ok(()) } else { Err(BAD_REQUEST) }
    }

    fn find_host(&mut self, authority: Option<&Authority>) -> Result<(), Halt> {
        let mut hosts = self.headers.get_all(header::HOST).into_iter();
        let given = hosts.next();
        if hosts.next().is_some() || (given.is_none() && self.version == Version::HTTP_11) {
            return Err(BAD_REQUEST);
        }
        if let Some(given) = given {
            self.hostname = hostname(given.as_bytes()).ok_or(BAD_REQUEST)?;
        }
        if let Some(authority) = authority {
            // The backend must see the name that the request was routed and guarded by.
            self.hostname = hostname(authority.as_str().as_bytes()).ok_or(BAD_REQUEST)?;
            self.headers.insert(header::HOST, HeaderValue::from_str(authority.as_str()).map_err(|_| BAD_REQUEST)?);
        }
        self.host = self.snapshot.host(&self.hostname).clone();
        self.route = self.host.base.clone();
        if *self.host.name != self.hostname {
            self.capture_host()?;
        }
        Ok(())
    }

    /// ingress-nginx writes a wildcard host as a regex whose first label is `$subdomain`. An alias may have groups too.
    fn capture_host(&mut self) -> Result<(), Halt> {
        let (host, name) = (self.host.clone(), self.hostname.clone());
        if let Some(label) = host.name.strip_prefix('*').and_then(|parent| name.strip_suffix(parent)) {
            self.assign(&Variable::Custom("subdomain".into()), label.into());
            return Ok(());
        }
        for alias in &host.aliases {
            if matches!(alias, Alias::Regex(pattern) if self.capture(pattern, name.as_bytes())?) {
                break;
            }
        }
        Ok(())
    }

    fn check_framing(&mut self) -> Result<(), Halt> {
        let mut codings = self.headers.get_all(header::TRANSFER_ENCODING).into_iter();
        match (codings.next(), codings.next()) {
            (Some(_), Some(_)) => return Err(BAD_REQUEST),
            (Some(coding), None) if !coding.as_bytes().eq_ignore_ascii_case(b"chunked") => {
                return Err(Halt::Status(501));
            }
            _ => {}
        }
        // A guard and a backend could each read another of two.
        if self.headers.get_all(header::AUTHORIZATION).into_iter().nth(1).is_some() {
            return Err(BAD_REQUEST);
        }
        if self.version == Version::HTTP_2 && self.headers.get_all(header::COOKIE).into_iter().nth(1).is_some() {
            let cookies = self.value(&Variable::header(header::COOKIE)).into_owned();
            self.headers.insert(header::COOKIE, header_value(cookies));
        }
        Ok(())
    }
}

pub fn without_port(host: &[u8]) -> &[u8] {
    let end = match host.first() {
        Some(b'[') => host.iter().position(|b| *b == b']').map(|at| at + 1),
        _ => host.iter().position(|b| *b == b':'),
    };
    &host[..end.unwrap_or(host.len())]
}

/// `None` for what nginx takes for no host name.
fn hostname(host: &[u8]) -> Option<String> {
    let is_valid =
        host.iter().all(|b| *b > b' ' && *b != b'/' && *b != 0x7f) && !host.windows(2).any(|two| two == b"..");
    let name = without_port(host);
    let name = name.strip_suffix(b".").unwrap_or(name);
    String::from_utf8(name.to_ascii_lowercase()).ok().filter(|name| is_valid && !name.is_empty())
}
