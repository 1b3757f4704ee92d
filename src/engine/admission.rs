//! What nginx does while it reads a request: it finds the host, and refuses what is malformed or lacks a certificate.

use std::borrow::Cow;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Version, header};

use super::exchange::{Exchange, ShortText};
use super::local_reply::LocalReply;
use crate::base::headers::{header_value, without_port};
use crate::base::local::Local;
use crate::base::path::normalise;
use crate::model::global::Downstream;
use crate::model::hosts::aliases::Alias;
use crate::model::reason::Reason;
use crate::model::route::proxying::Destination;
use crate::model::tls::ClientAuth;
use crate::script::variable::Variable;

/// hyper refuses an HTTP/1 request with more header lines before it gets here, but does not count those of HTTP/2.
const MAX_HEADER_LINES: usize = 256;

impl Exchange {
    /// Refuses what nginx refuses while reading a request, and finds the host. `authority` is that of an absolute
    /// target or of HTTP/2.
    pub fn admit(&mut self, authority: Option<&Authority>) -> Result<(), LocalReply> {
        let downstream = self.snapshot.global.downstream;
        self.find_host(authority)?;
        self.check_head(&downstream)?;
        if self.connection.lacks_tls {
            return Err(Reason::PlainHttpOnHttpsPort.into());
        }
        // Gateway API lets a rule match TRACE.
        if self.method == Method::CONNECT || (self.method == Method::TRACE && self.host.standard_gateway().is_none()) {
            return Err(Reason::MethodNotAllowed.into());
        }
        if let Cow::Owned(path) = normalise(self.target.path().as_bytes()).map_err(|_| Reason::MalformedRequest)? {
            self.path = Some(path);
        }
        self.check_framing()?;
        if let Some(gateway) = self.host.standard_gateway() {
            self.check_listener(gateway)?;
        } else if self.host.wide.client_certificates.is_some() {
            // A route that lacks the policy would pass on what a client says of itself.
            for name in ClientAuth::HEADERS {
                self.headers.remove(name);
            }
        }
        self.check_client_certificate()
    }

    pub(super) fn check_client_certificate(&self) -> Result<(), LocalReply> {
        let Some((auth, handshake)) = self.host.tls.client_auth.as_ref().zip(self.connection.tls.as_ref()) else {
            return Ok(());
        };
        // A handshake for another name, or from before the host had this policy, did not ask for the right certificate.
        // A Gateway has one policy for all the names of a port.
        let is_for_another = match &handshake.server_name {
            _ if self.host.standard_gateway().is_some() => handshake.client.is_none(),
            Some(name) => *name != self.hostname || handshake.client.is_none(),
            None => false,
        };
        if is_for_another {
            return Err(Reason::MisdirectedRequest.into());
        }
        match self.client_verdict() {
            None if auth.required => Err(Reason::ClientCertificateMissing.into()),
            Some(Err(rejection)) if !auth.forgives(rejection) => Err(Reason::ClientCertificateRefused.into()),
            _ => Ok(()),
        }
    }

    /// Whether the request is about to go upstream although nobody checked the certificate that its host requires.
    /// Ask once the backend is chosen and the other guards have passed, so that their answers stay.
    pub(super) fn skips_client_certificate(&self) -> bool {
        let is_required = self.host.tls.client_auth.as_ref().is_some_and(|auth| auth.required);
        if !is_required || self.is_waived() {
            return false;
        }
        let goes_upstream = self.route.proxies_to().is_some_and(|destination| {
            self.backend.is_some() || !matches!(destination, Destination::DefaultBackend(_))
        });
        let is_unchecked = match (&self.connection.tls, self.error_status) {
            // What a load balancer says of the scheme proves no certificate.
            (None, _) => true,
            // Admitted, or on its way to the page for a bad or missing certificate.
            (Some(_), None | Some(495 | 496)) => false,
            // An `error_page` can take up a request that was refused before its certificate was looked at.
            (Some(_), Some(_)) => self.check_client_certificate().is_err(),
        };
        goes_upstream && is_unchecked
    }

    /// The backend gets the path as it was typed, and could read `/admin/..%2f.well-known/` as one under `/admin/`.
    /// So a waiver holds only for a path that needs no normalising, or for an error page.
    fn is_waived(&self) -> bool {
        let typed = self.target.path().as_bytes();
        let is_plain = || normalise(typed).is_ok_and(|path| *path == *typed);
        self.route.access.waives_certificate && (self.error_status.is_some() || is_plain())
    }

    /// HTTP/2 has a field for each cookie, and HTTP/1 one line for them all.
    fn header_lines(&self) -> usize {
        self.headers.len() - self.headers.get_all(header::COOKIE).iter().skip(1).count()
    }

    fn check_head(&mut self, downstream: &Downstream) -> Result<(), LocalReply> {
        if self.version == Version::HTTP_2 && self.header_lines() > MAX_HEADER_LINES {
            return Err(LocalReply::page(Reason::HeadersTooLarge, 431));
        }
        let limits = self.route.header_limits.as_deref().unwrap_or(&downstream.header_limits);
        let typed = self
            .target
            .as_str()
            .len()
            .saturating_sub(self.connection.target_growth.get());
        let mut size = self.method.as_str().len() + typed + "  HTTP/1.1\r\n".len();
        if size > limits.line {
            return Err(Reason::TargetTooLong.into());
        }
        let names = self.route.header_names;
        let drops_invalid = names.drop_invalid.unwrap_or(downstream.drop_invalid_headers);
        let underscores_are_valid = names.underscores_are_valid.unwrap_or(downstream.underscores_are_valid);
        self.reads_underscores = match self.host.standard_gateway() {
            // That a Gateway passes such headers on is no reason to take them for others.
            Some(_) => downstream.underscores_are_valid || !downstream.drop_invalid_headers,
            None => underscores_are_valid || !drops_invalid,
        };
        let is_valid = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || (b == b'_' && underscores_are_valid);
        let mut invalid: Vec<HeaderName> = Vec::new();
        for (name, value) in &self.headers {
            let line = name.as_str().len() + value.len() + ": \r\n".len();
            size += line;
            if line > limits.line || size > limits.total {
                return Err(Reason::HeadersTooLarge.into());
            }
            if drops_invalid && !name.as_str().bytes().all(is_valid) {
                invalid.push(name.clone());
            }
        }
        for name in invalid {
            self.headers.remove(name);
        }
        self.request_bytes = size as u64 + 2;
        let is_method = self
            .method
            .as_str()
            .bytes()
            .all(|b| b.is_ascii_uppercase() || b == b'_' || b == b'-');
        if is_method {
            Ok(())
        } else {
            Err(Reason::MalformedRequest.into())
        }
    }

    fn find_host(&mut self, authority: Option<&Authority>) -> Result<(), LocalReply> {
        let mut hosts = self.headers.get_all(header::HOST).into_iter();
        let given = hosts.next();
        if hosts.next().is_some() || (given.is_none() && self.version == Version::HTTP_11) {
            return Err(Reason::MalformedRequest.into());
        }
        if let Some(given) = given {
            self.hostname = hostname(given.as_bytes()).ok_or(Reason::MalformedRequest)?;
        }
        if let Some(authority) = authority {
            // The backend must see the name that the request was routed and guarded by.
            self.hostname = hostname(authority.as_str().as_bytes()).ok_or(Reason::MalformedRequest)?;
            self.headers.insert(
                header::HOST,
                HeaderValue::from_str(authority.as_str()).map_err(|_| Reason::MalformedRequest)?,
            );
        }
        self.host = Local::of(self.snapshot.host(self.connection.listener, &self.hostname));
        self.route = Local::of(&self.host.base);
        if *self.host.name != self.hostname && self.host.standard_gateway().is_none() {
            self.capture_host()?;
        }
        Ok(())
    }

    /// ingress-nginx writes a wildcard host as a regex whose first label is `$subdomain`. An alias may have groups too.
    fn capture_host(&mut self) -> Result<(), LocalReply> {
        let (host, name) = (self.host.clone(), ShortText::from_slice(self.hostname.as_bytes()));
        if let Some(label) = host
            .name
            .strip_prefix('*')
            .and_then(|parent| name.strip_suffix(parent.as_bytes()))
        {
            self.assign(&Variable::Custom("subdomain".into()), label.into());
            return Ok(());
        }
        for alias in &host.aliases {
            if let Alias::Regex(pattern) = alias
                && self.capture(pattern, &name)?
            {
                break;
            }
        }
        Ok(())
    }

    fn check_framing(&mut self) -> Result<(), LocalReply> {
        let mut codings = self.headers.get_all(header::TRANSFER_ENCODING).into_iter();
        match (codings.next(), codings.next()) {
            (Some(_), Some(_)) => return Err(Reason::MalformedRequest.into()),
            (Some(coding), None) if !coding.as_bytes().eq_ignore_ascii_case(b"chunked") => {
                return Err(Reason::UnknownTransferCoding.into());
            }
            _ => {}
        }
        // Given two, a guard could read one and the backend the other.
        if self.headers.get_all(header::AUTHORIZATION).into_iter().nth(1).is_some() {
            return Err(Reason::MalformedRequest.into());
        }
        if self.version == Version::HTTP_2 && self.headers.get_all(header::COOKIE).into_iter().nth(1).is_some() {
            let cookies = self.value(&Variable::header(header::COOKIE)).into_owned();
            self.headers.insert(header::COOKIE, header_value(cookies));
        }
        Ok(())
    }
}

/// `None` for what nginx takes for no host name.
fn hostname(host: &[u8]) -> Option<String> {
    let is_valid =
        host.iter().all(|b| *b > b' ' && *b != b'/' && *b != 0x7f) && !host.windows(2).any(|two| two == b"..");
    let name = without_port(host);
    let name = name.strip_suffix(b".").unwrap_or(name);
    if !is_valid || name.is_empty() {
        return None;
    }
    String::from_utf8(name.to_ascii_lowercase()).ok()
}
