//! The values of a request's variables. What is not set is empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use http::{HeaderMap, HeaderName, Version, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::connection::Handshake;
use super::exchange::{Exchange, Try};
use super::steps::MAX_VALUE_LENGTH;
use super::values::{Value, number, seconds, shown, text};
use crate::model::backend::DEFAULT_UPSTREAM_NAME;
use crate::model::route::Origin;
use crate::model::route::fastcgi::FastCgi;
use crate::model::route::proxying::Destination;
use crate::model::trust::X_FORWARDED_FOR;
use crate::pki::trust_store::{ClientCertificate, Rejection};
use crate::script::map::Map;
use crate::script::variable::{Builtin, HeaderVariable, Variable};

/// How many maps may read each other in a row. It also ends a cycle.
const MAX_MAP_DEPTH: u8 = 16;
/// Of the nginx in ingress-nginx's image. No file is read from it.
const DOCUMENT_ROOT: &str = "/usr/local/nginx/html";
const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// nginx's `NGX_ESCAPE_URI_COMPONENT`.
pub(super) const IN_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn protocol(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "HTTP/1.0",
        Version::HTTP_2 => "HTTP/2.0",
        _ => "HTTP/1.1",
    }
}

impl Exchange {
    pub fn value<'a>(&'a self, variable: &Variable) -> Value<'a> {
        if let Some((_, value)) = self.assigned.iter().find(|(name, _)| name == variable) {
            return value.into();
        }
        let in_kept =
            |headers: &'a Option<Box<HeaderMap>>, name| headers.as_ref().map(|kept| either_spelling(kept, name));
        match variable {
            Variable::Builtin(builtin) => self.builtin(*builtin),
            Variable::Capture(group) => self
                .captures
                .get(*group)
                .map(|text| text[..].into())
                .unwrap_or_default(),
            Variable::Argument(name) => pair_named(self.query().split(|b| *b == b'&'), name)
                .unwrap_or_default()
                .into(),
            Variable::Cookie(name) => self.cookie(name).unwrap_or_default().into(),
            Variable::Header(name) if self.reads_underscores => either_spelling(&self.headers, name),
            Variable::Header(name) => header_lines(&self.headers, &name.0),
            Variable::UpstreamHeader(name) => in_kept(&self.upstream_headers, name).unwrap_or_default(),
            Variable::SentHeader(name) => in_kept(&self.sent_headers, name).unwrap_or_default(),
            Variable::UpstreamCookie(name) => {
                let lines = self
                    .upstream_headers
                    .iter()
                    .flat_map(|headers| headers.get_all(header::SET_COOKIE));
                let pairs = lines.filter_map(|line| line.as_bytes().split(|b| *b == b';').next());
                pair_named(pairs, name).unwrap_or_default().into()
            }
            Variable::Custom(name) => match self.snapshot.global.maps.get(name) {
                Some(map) => self.map_value(map),
                None => self.geoip_value(name).unwrap_or_default().into_bytes().into(),
            },
        }
    }

    fn geoip_value(&self, name: &str) -> Option<String> {
        let found = self
            .snapshot
            .global
            .geoip
            .as_ref()?
            .value(name, self.client.address.ip())?;
        if found.is_err() {
            self.lacks_database.set(true);
        }
        found.ok()
    }

    /// A map that cannot be worked out fails the request, once the script that read it has ended.
    fn map_value(&self, map: &Map) -> Value<'_> {
        let depth = self.map_depth.get();
        self.map_depth.set(depth + 1);
        let value = if depth < MAX_MAP_DEPTH && !self.variable_failed.get() {
            map.value(self).ok()
        } else {
            None
        };
        self.map_depth.set(depth);
        if value.is_none() {
            self.variable_failed.set(true);
        }
        value.unwrap_or_default().into()
    }

    pub fn cookie(&self, name: &str) -> Option<&[u8]> {
        let lines = self.headers.get_all(header::COOKIE).into_iter();
        pair_named(
            lines
                .flat_map(|line| line.as_bytes().split(|b| *b == b';'))
                .map(<[u8]>::trim_ascii),
            name,
        )
    }

    /// The user and password of a Basic `Authorization` header.
    pub fn basic_credentials(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let (scheme, encoded) = self
            .headers
            .get(header::AUTHORIZATION)?
            .as_bytes()
            .split_at_checked(6)?;
        if !scheme.eq_ignore_ascii_case(b"basic ") {
            return None;
        }
        let decoded = BASE64.decode(encoded.trim_ascii()).ok()?;
        let colon = decoded.iter().position(|b| *b == b':').filter(|at| *at > 0)?;
        Some((decoded[..colon].to_vec(), decoded[colon + 1..].to_vec()))
    }

    pub fn builtin<'a>(&'a self, builtin: Builtin) -> Value<'a> {
        use Builtin as B;
        let connection = &*self.connection;
        let origin =
            |field: fn(&Origin) -> &str| self.origin.as_deref().map(|each| text(field(each))).unwrap_or_default();
        let tls = |field: fn(&Handshake) -> &str| {
            connection
                .tls
                .as_ref()
                .map(|each| text(field(each)))
                .unwrap_or_default()
        };
        let when = |condition: bool, value: &'static str| text(if condition { value } else { "" });
        let client = |field: fn(&ClientCertificate) -> String| {
            let leaf = connection
                .tls
                .as_ref()
                .and_then(|tls| tls.client.as_ref()?.leaf.as_ref());
            match leaf {
                Some(leaf) if self.host.tls.client_auth.is_some() => field(leaf).into_bytes().into(),
                _ => Value::default(),
            }
        };
        match builtin {
            B::Args => self.query().into(),
            B::BestHttpHost => match self.client.host.as_ref().or_else(|| self.headers.get(header::HOST)) {
                Some(host) => host.as_bytes().into(),
                None => self.builtin(B::Host),
            },
            B::BinaryRemoteAddr => match self.client.address.ip() {
                std::net::IpAddr::V4(ip) => ip.octets().to_vec().into(),
                std::net::IpAddr::V6(ip) => ip.octets().to_vec().into(),
            },
            B::BodyBytesSent => number(self.body_bytes_sent),
            B::BytesSent => number(self.head_bytes_sent + self.body_bytes_sent),
            B::ConnectionRequests => shown(connection.requests.get()),
            B::ConnectionUpgrade => when(
                self.headers.get(header::UPGRADE).is_some_and(|to| !to.is_empty()),
                "upgrade",
            ),
            B::ContentLength => header_lines(&self.headers, &header::CONTENT_LENGTH),
            B::ContentType => header_lines(&self.headers, &header::CONTENT_TYPE),
            B::ErrorStatus => self.error_status.map(shown).unwrap_or_default(),
            B::DocumentRoot => text(DOCUMENT_ROOT),
            B::FastCgiPathInfo => FastCgi::of(self).split(self).1.into(),
            B::FastCgiScriptName => FastCgi::of(self).script_name(self).into(),
            B::RequestFilename => [DOCUMENT_ROOT.as_bytes(), self.path()].concat().into(),
            B::EscapedRequestUri => shown(percent_encode(self.target.as_str().as_bytes(), IN_COMPONENT)),
            B::FullForwardedFor => self.forwarded_for_with(shown(self.snapshot.global.trust.sender(connection).ip())),
            B::Host => text(if self.hostname.is_empty() {
                &self.host.name
            } else {
                &self.hostname
            }),
            B::Http2 => when(
                self.version == Version::HTTP_2,
                if connection.tls.is_some() { "h2" } else { "h2c" },
            ),
            B::Https => when(connection.tls.is_some(), "on"),
            B::IngressName => origin(Origin::ingress_name),
            B::InvalidReferer => when(self.has_invalid_referer(), "1"),
            B::IsArgs => when(!self.query().is_empty(), "?"),
            B::LimitRate => number(self.route.filters.rate),
            B::LiteralDollar => text("$"),
            B::LocationPath => origin(|each| &each.path),
            B::Namespace => origin(Origin::namespace),
            B::PassAccessScheme => self.client.scheme.as_bytes().into(),
            B::PassPort => self.client.port.as_bytes().into(),
            B::ProxyAddForwardedFor => self.forwarded_for_with(self.builtin(B::RemoteAddr)),
            B::ProxyAlternativeUpstreamName => text(self.canary.as_ref().map_or("", |canary| &canary.upstream_name)),
            B::ProxyHost => match &self.url {
                Some(url) => text(url.host_header()),
                None => self.upstream_name(),
            },
            B::ProxyPort => match (&self.url, &self.route.proxying) {
                (Some(url), _) => number(url.port()),
                (None, Some(proxying)) => text(if self.upstream_is_tls(proxying) { "443" } else { "80" }),
                (None, None) => Value::default(),
            },
            B::ProxyUpstreamName => self.upstream_name(),
            B::RemoteAddr if self.client.address.ip() == connection.peer.ip() => {
                connection.peer_address.as_bytes().into()
            }
            B::RemoteAddr => shown(self.client.address.ip()),
            B::RemotePort => match self.client.address.port() {
                0 => Value::default(),
                port => shown(port),
            },
            B::RemoteUser => self
                .basic_credentials()
                .map(|(user, _)| user.into())
                .unwrap_or_default(),
            B::ReqId => match header_lines(&self.headers, &X_REQUEST_ID) {
                none if none.is_empty() && self.snapshot.global.generate_request_id => self.builtin(B::RequestId),
                given => given,
            },
            B::Request => [self.method.as_str(), self.target.as_str(), protocol(self.version)]
                .join(" ")
                .into_bytes()
                .into(),
            B::RequestBody => self
                .body
                .as_ref()
                .and_then(|body| body.in_memory(MAX_VALUE_LENGTH))
                .unwrap_or_default()
                .into(),
            B::RequestCompletion => when(self.completed, "OK"),
            B::RequestId => self.request_id.get_or_init(random_id)[..].into(),
            B::RequestLength => number(self.request_bytes),
            B::RequestMethod => text(self.method.as_str()),
            B::RequestTime => seconds(self.started.elapsed()),
            B::RequestUri => text(self.target.as_str()),
            B::Scheme => text(if connection.tls.is_some() { "https" } else { "http" }),
            B::ServerName => text(&self.host.name),
            B::ServerProtocol => text(protocol(self.version)),
            B::ServiceName => origin(Origin::service),
            B::ServicePort => {
                let backend = self.origin.as_ref().and_then(|origin| origin.backend.as_ref());
                backend.and_then(|key| key.port.as_ref()).map(shown).unwrap_or_default()
            }
            B::SslAlpnProtocol => tls(|each| each.alpn),
            B::SslCipher => tls(|each| each.cipher),
            B::SslClientCert => client(|each| each.pem.trim_end().replace('\n', "\n\t")),
            B::SslClientEscapedCert => client(|each| each.escaped_pem.clone()),
            B::SslClientFingerprint => client(|each| each.fingerprint.clone()),
            B::SslClientIssuer => client(|each| each.issuer.clone()),
            B::SslClientRawCert => client(|each| each.pem.clone()),
            B::SslClientSerial => client(|each| each.serial.clone()),
            B::SslClientSubject => client(|each| each.subject.clone()),
            B::SslClientValidFrom => client(|each| each.valid_from.clone()),
            B::SslClientValidDays => {
                client(|each| ((each.expires - jiff::Timestamp::now().as_second()).max(0) / 86_400).to_string())
            }
            B::SslClientValidUntil => client(|each| each.valid_until.clone()),
            B::SslClientVerify => match self.client_verdict() {
                None => when(connection.tls.is_some(), "NONE"),
                Some(Ok(())) => text("SUCCESS"),
                Some(Err(rejection)) => shown(format_args!("FAILED:{rejection}")),
            },
            B::SslCurve => tls(|each| each.group),
            B::SslProtocol => tls(|each| each.protocol),
            B::SslServerName => tls(|each| each.server_name.as_deref().unwrap_or_default()),
            B::SslSessionId => tls(|each| each.id.get_or_init(|| hex::encode(rand::random::<[u8; 32]>()).into())),
            B::SslSessionReused => tls(|each| if each.resumed { "r" } else { "." }),
            B::Status if self.status >= 100 => number(self.status),
            B::Status => shown(format_args!("{:03}", self.status)),
            B::TidegateReason => text(self.reason.map_or("", Into::into)),
            B::TrimmedRequestUri => text(self.target.as_str().strip_suffix('/').unwrap_or(self.target.as_str())),
            B::UpstreamAddr => self.each_try(|each| Some(shown(each.address))),
            B::UpstreamCacheStatus => text(self.cache_status.map_or("", Into::into)),
            B::UpstreamConnectTime => self.each_try(|each| each.connected.map(seconds)),
            B::UpstreamHeaderTime => self.each_try(|each| each.head_received.map(seconds)),
            B::UpstreamResponseLength => self.each_try(|each| Some(number(each.body_bytes))),
            B::UpstreamResponseTime => self.each_try(|each| each.finished.map(seconds)),
            B::UpstreamStatus => self.each_try(|each| Some(each.status).filter(|status| *status != 0).map(number)),
            B::Uri => self.path().into(),
            B::Connection
            | B::ConnectionTime
            | B::DateGmt
            | B::DateLocal
            | B::Hostname
            | B::Msec
            | B::Pid
            | B::ProxyProtocolAddr
            | B::ProxyProtocolPort
            | B::ProxyProtocolServerAddr
            | B::ProxyProtocolServerPort
            | B::RealipRemoteAddr
            | B::RealipRemotePort
            | B::ServerAddr
            | B::ServerPort
            | B::TimeIso8601
            | B::TimeLocal => connection.builtin(builtin).unwrap_or_default(),
        }
    }

    /// What the host's policy makes of the client's certificate; `None` without either.
    pub(super) fn client_verdict(&self) -> Option<Result<(), Rejection>> {
        self.connection
            .tls
            .as_ref()?
            .client
            .as_ref()?
            .verify_cached(self.host.tls.client_auth.as_ref()?)
    }

    fn upstream_name(&self) -> Value<'_> {
        match (&self.backend, self.route.proxies_to()) {
            (Some(backend), _) => text(&backend.upstream_name),
            (None, Some(Destination::Backend { key, .. })) => shown(key.upstream_name()),
            (None, Some(Destination::DefaultBackend(_))) => text(DEFAULT_UPSTREAM_NAME),
            (None, _) => text("-"),
        }
    }

    fn forwarded_for_with<'a>(&self, address: Value<'a>) -> Value<'a> {
        let before = header_lines(&self.headers, &X_FORWARDED_FOR);
        if before.is_empty() {
            address
        } else {
            [&before, &b", "[..], &address].concat().into()
        }
    }

    fn each_try<'a>(&self, field: impl Fn(&Try) -> Option<Value<'a>>) -> Value<'a> {
        let values = self.tries.iter().map(|each| field(each).unwrap_or(text("-")));
        values
            .reduce(|before, value| [&before, &b", "[..], &value].concat().into())
            .unwrap_or_default()
    }
}

fn random_id() -> [u8; 32] {
    let mut id = [0; 32];
    // Sixteen bytes always fill 32 digits.
    let _ = hex::encode_to_slice(rand::random::<[u8; 16]>(), &mut id);
    id
}

/// The value of the first `name=value` among `pairs`.
fn pair_named<'a>(mut pairs: impl Iterator<Item = &'a [u8]>, name: &str) -> Option<&'a [u8]> {
    pairs.find_map(|pair| {
        let (key, value) = pair.split_at_checked(name.len())?;
        let value = value.strip_prefix(b"=")?;
        key.eq_ignore_ascii_case(name.as_bytes()).then_some(value)
    })
}

fn join<'a>(mut lines: impl Iterator<Item = &'a http::HeaderValue>, name: &HeaderName) -> Value<'a> {
    let mut all = lines
        .next()
        .map(|line| Value::from(line.as_bytes()))
        .unwrap_or_default();
    for line in lines {
        all.to_mut()
            .extend_from_slice(if name == header::COOKIE { b"; " } else { b", " });
        all.to_mut().extend_from_slice(line.as_bytes());
    }
    all
}

fn header_lines<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Value<'a> {
    join(headers.get_all(name).into_iter(), name)
}

/// Returns the bytes of a header's name with `-` for each `_`.
pub(super) fn with_dashes(name: &HeaderName) -> impl Iterator<Item = u8> {
    name.as_str().bytes().map(|byte| if byte == b'_' { b'-' } else { byte })
}

pub(super) fn either_spelling<'a>(headers: &'a HeaderMap, HeaderVariable(wanted): &HeaderVariable) -> Value<'a> {
    join(
        headers
            .iter()
            .filter(|(name, _)| with_dashes(name).eq(wanted.as_str().bytes()))
            .map(|(_, line)| line),
        wanted,
    )
}
