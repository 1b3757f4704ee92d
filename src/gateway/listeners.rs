//! One listener of a Gateway or a ListenerSet.

use std::sync::Arc;

use super::api::GROUP;
use super::api::gateways::ListenerSpec;
use super::certificates::Fetcher;
use super::standing::{Fault, Standing};
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::model::gateway::listener::{Dialect, GatewayListener, Handling};
use crate::model::hosts::owners::MAX_NAME_LENGTH;
use crate::model::streams::{Port, Transport};
use crate::model::tls::TlsPolicy;

/// The option of a listener that has no Secret, since the CRDs ask for one or the other.
pub const DEFAULT_CERTIFICATE: (&str, &str) = ("tidegate.dev/certificate", "Default");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    TlsTerminate,
    TlsPassthrough,
    Tcp,
    Udp,
}

/// What a port carries. The listeners of one port must agree in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carriage {
    Http,
    Tls,
    Unread,
}

impl Protocol {
    pub fn carriage(self) -> Carriage {
        match self {
            Self::Http => Carriage::Http,
            Self::Https | Self::TlsTerminate | Self::TlsPassthrough => Carriage::Tls,
            Self::Tcp | Self::Udp => Carriage::Unread,
        }
    }

    fn route_kinds(self) -> &'static [Kind] {
        match self {
            Self::Http | Self::Https => &[Kind::HTTPRoute, Kind::GRPCRoute],
            Self::TlsTerminate | Self::TlsPassthrough => &[Kind::TLSRoute],
            Self::Tcp => &[Kind::TCPRoute],
            Self::Udp => &[Kind::UDPRoute],
        }
    }

    pub fn ends_tls(self) -> bool {
        matches!(self, Self::Https | Self::TlsTerminate)
    }
}

/// A listener as it was read.
#[derive(Clone)]
pub struct Listener {
    /// The Gateway or ListenerSet that has it.
    pub owner: ObjectRef,
    /// Where it is in that, for messages.
    pub field: String,
    pub spec: ListenerSpec,
    /// `None` if it is not supported.
    pub protocol: Option<Protocol>,
    /// The kinds of route that may attach.
    pub kinds: Vec<Kind>,
    pub standing: Standing,
    /// It has its port and hostname to itself, so no other listener gets their traffic, even if this one is not valid.
    pub has_its_place: bool,
    pub is_conflicted: bool,
    /// Another listener with a certificate covers some of its names.
    pub overlaps: bool,
    pub model: Arc<GatewayListener>,
    pub tls: Arc<TlsPolicy>,
}

impl Listener {
    /// Reads all that does not depend on the Gateway's other listeners.
    pub fn read(
        gateway: &Key,
        dialect: Dialect,
        owner: &ObjectRef,
        index: usize,
        spec: &ListenerSpec,
        fetcher: &mut Fetcher<'_>,
    ) -> Self {
        let field = format!("spec.listeners[{index}]");
        let mut standing = Standing::default();
        let protocol = protocol(spec, &field).map_err(|fault| standing.refuse(fault)).ok();
        if let Err(fault) = check(spec, &field) {
            standing.refuse(fault);
        }
        let mut certificates = Vec::new();
        let has_default = dialect == Dialect::Ingress && protocol == Some(Protocol::Https);
        let is_known = |(name, value): (&String, &String)| has_default && (&**name, &**value) == DEFAULT_CERTIFICATE;
        if protocol.is_some_and(Protocol::ends_tls) {
            let named = spec.tls.iter().flat_map(|tls| &tls.certificate_refs);
            for (index, named) in named.enumerate() {
                let field = format!("{field}.tls.certificateRefs[{index}]");
                match fetcher.certificate(owner, named, &field, "InvalidCertificateRef") {
                    Ok(certificate) => certificates.push(certificate),
                    Err(fault) if has_default => standing.unresolved.push(fault.with_severity(Severity::Warning)),
                    Err(fault) => standing.unresolved.push(fault),
                }
            }
            if certificates.is_empty() && standing.unresolved.is_empty() && !has_default {
                let field = format!("{field}.tls.certificateRefs");
                let fault = Fault::new(
                    "InvalidCertificateRef",
                    Code::Incomplete,
                    &field,
                    "it is empty",
                    "name a TLS Secret",
                );
                standing.unresolved.push(fault);
            }
        }
        if spec.tls.as_ref().is_some_and(|tls| !tls.options.iter().all(is_known)) {
            let fix = "set ciphers and versions in the ProxyConfig";
            standing.warn(
                Code::Unsupported,
                &format!("{field}.tls.options"),
                "an option is not known, so it has no effect",
                fix,
            );
        }
        let model = GatewayListener {
            gateway: gateway.clone(),
            name: spec.name.clone(),
            port: spec.port,
            hostname: spec.hostname.clone(),
            handling: match protocol {
                Some(Protocol::Http | Protocol::Https) | None => Handling::Http,
                Some(Protocol::TlsTerminate) => Handling::Terminate,
                Some(Protocol::TlsPassthrough | Protocol::Tcp | Protocol::Udp) => Handling::Relay,
            },
            dialect,
            certificates,
        };
        Self {
            kinds: protocol.map_or_else(Vec::new, |protocol| route_kinds(protocol, spec, &field, &mut standing)),
            owner: owner.clone(),
            spec: spec.clone(),
            field,
            protocol,
            standing,
            has_its_place: false,
            is_conflicted: false,
            overlaps: false,
            model: Arc::new(model),
            tls: Arc::default(),
        }
    }

    pub fn port(&self) -> Port {
        let is_udp = self.protocol == Some(Protocol::Udp);
        Port {
            transport: if is_udp { Transport::Udp } else { Transport::Tcp },
            number: self.spec.port,
        }
    }

    /// Why it serves nothing, if that is so. One certificate that can be used is enough.
    pub fn failure(&self) -> Option<&Fault> {
        let has_default = self.model.dialect == Dialect::Ingress && self.protocol == Some(Protocol::Https);
        let lacks_certificate =
            self.protocol.is_some_and(Protocol::ends_tls) && self.model.certificates.is_empty() && !has_default;
        let of_certificate = self.standing.unresolved.first().filter(|_| lacks_certificate);
        self.standing.refusal.as_ref().or(of_certificate)
    }

    /// Whether the two are readings of one listener.
    pub fn is(&self, other: &Self) -> bool {
        self.owner == other.owner && self.spec.name == other.spec.name
    }

    /// Whether a later reading of the listener has found the same, with the same certificates.
    pub fn is_the_same_as(&self, other: &Self) -> bool {
        let client_auth = |each: &Self| {
            let auth = each.tls.client_auth.as_ref();
            auth.map(|auth| (auth.trust.fingerprint, auth.enforcement))
        };
        let certificates = |each: &Self| Vec::from_iter(each.model.certificates.iter().map(Arc::as_ptr));
        (&self.spec, &self.standing, self.has_its_place, self.overlaps)
            == (&other.spec, &other.standing, other.has_its_place, other.overlaps)
            && client_auth(self) == client_auth(other)
            && certificates(self) == certificates(other)
    }
}

fn protocol(spec: &ListenerSpec, field: &str) -> Result<Protocol, Fault> {
    let mode = spec.tls.as_ref().and_then(|tls| tls.mode.as_deref());
    match (spec.protocol.as_str(), mode.unwrap_or("Terminate")) {
        ("HTTP", _) => Ok(Protocol::Http),
        ("HTTPS", "Terminate") => Ok(Protocol::Https),
        ("TLS", "Terminate") => Ok(Protocol::TlsTerminate),
        ("TLS", "Passthrough") => Ok(Protocol::TlsPassthrough),
        ("TCP", _) => Ok(Protocol::Tcp),
        ("UDP", _) => Ok(Protocol::Udp),
        (protocol @ ("HTTPS" | "TLS"), mode) => {
            let cause = format!("{mode:?} is no mode of {protocol}");
            Err(Fault::unsupported(
                &format!("{field}.tls.mode"),
                cause,
                "write Terminate, or Passthrough with TLS",
            ))
        }
        (other, _) => {
            let (field, cause) = (format!("{field}.protocol"), format!("{other:?} is not supported"));
            Err(Fault::new(
                "UnsupportedProtocol",
                Code::Unsupported,
                &field,
                cause,
                "write HTTP, HTTPS, TLS, TCP or UDP",
            ))
        }
    }
}

/// Refuses what the CRD refuses too, since files are not checked against it, and a guard that cannot be enforced.
fn check(spec: &ListenerSpec, field: &str) -> Result<(), Fault> {
    let unsupported = |part, cause: &str, fix| Err(Fault::unsupported(&format!("{field}.{part}"), cause, fix));
    if spec.filters.is_some() {
        return unsupported(
            "filters",
            "the filters of listeners are experimental, and not supported",
            "remove them",
        );
    }
    if spec.port == 0 {
        return unsupported("port", "0 is no port", "write one from 1 to 65535");
    }
    if spec.tls.is_some() && matches!(spec.protocol.as_str(), "HTTP" | "TCP" | "UDP") {
        return unsupported("tls", "this protocol has no TLS", "write HTTPS or TLS as the protocol");
    }
    match spec.protocol.as_str() {
        _ if spec.hostname.is_empty() => Ok(()),
        "TCP" | "UDP" => unsupported("hostname", "this protocol has no names", "remove it"),
        _ => check_hostname(&spec.hostname, &format!("{field}.hostname")),
    }
}

pub fn check_hostname(hostname: &str, field: &str) -> Result<(), Fault> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let name = hostname.strip_prefix("*.").unwrap_or(hostname);
    if hostname.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Fault::unsupported(
        field,
        format!("{hostname:?} is not a hostname"),
        "write it in lower case, without a port",
    ))
}

/// The kinds that the listener asks for and its protocol can carry.
fn route_kinds(protocol: Protocol, spec: &ListenerSpec, field: &str, standing: &mut Standing) -> Vec<Kind> {
    if spec.allowed_routes.kinds.is_empty() {
        return protocol.route_kinds().into();
    }
    let mut kinds = Vec::new();
    for (index, asked) in spec.allowed_routes.kinds.iter().enumerate() {
        let kind = asked
            .kind
            .parse()
            .ok()
            .filter(|_| asked.group.as_deref().is_none_or(|group| group == GROUP));
        match kind.filter(|kind| protocol.route_kinds().contains(kind)) {
            Some(kind) => kinds.push(kind),
            None => {
                let field = format!("{field}.allowedRoutes.kinds[{index}]");
                let cause = format!("a {} cannot attach to a listener of {}", asked.kind, spec.protocol);
                standing.unresolved.push(Fault::new(
                    "InvalidRouteKinds",
                    Code::Unsupported,
                    &field,
                    cause,
                    "remove it",
                ));
            }
        }
    }
    kinds
}
