//! A Gateway with its ListenerSets: which listener has each port and hostname.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;

use super::api::Body;
use super::api::gateways::{GatewaySpec, ListenerSetSpec, ListenerSpec, Validation};
use super::certificates::{Fetcher, Reasons, VERIFY_DEPTH};
use super::defaults::Defaults;
use super::infrastructure::{self, ServicePlan};
use super::listeners::{Carriage, Listener, Protocol};
use super::standing::{Fault, Standing};
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::model::gateway::hostnames;
use crate::model::gateway::listener::Dialect;
use crate::model::streams::Port;
use crate::model::tls::{ClientAuth, Enforcement, TlsPolicy};
use crate::pki::certificate::Certificate;
use crate::settings::table::gateways::{GATEWAY_ADDRESS, GATEWAY_NAMESPACES};

/// The most listeners in one object, as in the CRDs, and the most ports of a Gateway with all its ListenerSets.
const MAX_LISTENERS: usize = 64;
const MAX_PORTS: usize = 64;
const CLIENT_CAS: Reasons = Reasons {
    wrong_kind: "InvalidCACertificateKind",
    unusable: "InvalidCACertificateRef",
};

/// A Gateway as it was read.
pub struct ReadGateway {
    pub key: Arc<Key>,
    pub created: Option<Timestamp>,
    pub terms: Terms,
    /// The Gateway itself, and each ListenerSet that names it.
    pub parents: BTreeMap<ObjectRef, Parent>,
    pub ports: BTreeMap<Port, PortUse>,
    /// Whether some port takes clients whose certificates are not valid.
    pub is_insecure: bool,
    pub wanted_addresses: Vec<IpAddr>,
    pub service: Option<ServicePlan>,
}

/// What a Gateway's routes are compiled with.
#[derive(Clone)]
pub struct Terms {
    pub uid: String,
    pub defaults: Arc<Defaults>,
    pub is_shared: bool,
    /// The certificate that backends are shown.
    pub identity: Option<Arc<Certificate>>,
    /// Whether some port asks clients for certificates.
    pub asks_for_certificates: bool,
}

/// An object that routes can attach to.
#[derive(Clone, Default)]
pub struct Parent {
    /// The generation that was read.
    pub generation: Option<i64>,
    pub standing: Standing,
    pub listeners: Vec<Arc<Listener>>,
}

/// The listeners that have their places on one port.
pub struct PortUse {
    pub carriage: Carriage,
    /// By the keys of their hostnames. Those that are confined to a namespace are not here.
    pub listeners: HashMap<String, Arc<Listener>>,
}

/// A port, the key of a hostname, and the namespace that the listener is confined to.
type ListenerPlace = (Port, String, Option<String>);

impl ReadGateway {
    /// On the shared address a ListenerSet may name another namespace's host. So its listeners take nothing from others,
    /// and count only by the routes that may use their hostnames.
    pub fn confinement<'a>(&self, listener: &'a Listener) -> Option<&'a String> {
        (self.terms.is_shared && listener.owner.kind == Kind::ListenerSet).then_some(&listener.owner.key.namespace)
    }

    fn place_of(&self, listener: &Listener) -> ListenerPlace {
        (
            listener.port(),
            hostnames::key(&listener.spec.hostname).into(),
            self.confinement(listener).cloned(),
        )
    }
}

impl Terms {
    pub fn are_the_same_as(&self, other: &Self) -> bool {
        let parts = |each: &Self| {
            (
                Arc::as_ptr(&each.defaults),
                each.identity.as_ref().map(Arc::as_ptr),
                each.is_shared,
                each.asks_for_certificates,
            )
        };
        self.uid == other.uid && parts(self) == parts(other)
    }
}

impl Parent {
    /// Whether routes attach to a later reading as they do to this one, and are served alike.
    pub fn is_the_same_as(&self, other: &Self) -> bool {
        self.standing.refusal == other.standing.refusal
            && self.listeners.len() == other.listeners.len()
            && self
                .listeners
                .iter()
                .zip(&other.listeners)
                .all(|(a, b)| a.is_the_same_as(b))
    }

    pub fn is_accepted(&self) -> bool {
        self.standing.refusal.is_none() && self.listeners.iter().any(|each| each.failure().is_none())
    }
}

impl PortUse {
    /// The most specific listener for a hostname.
    pub fn listener_for(&self, hostname: &str) -> Option<&Arc<Listener>> {
        hostnames::covering(hostname).find_map(|key| self.listeners.get(key))
    }
}

/// What a Gateway has from its class.
pub struct Class {
    pub defaults: Arc<Defaults>,
    /// Why the class is not accepted.
    pub fault: Option<Fault>,
    /// Whether a flag puts every Gateway on the shared address.
    pub is_always_shared: bool,
}

/// Reads a Gateway. `sets` are the ListenerSets that name it, oldest first.
pub fn read(
    key: &Key,
    gateway: &Body<GatewaySpec>,
    sets: &[(&Key, &Body<ListenerSetSpec>)],
    class: Class,
    fetcher: &mut Fetcher<'_>,
) -> ReadGateway {
    let (spec, own) = (&*gateway.spec, ObjectRef::new(Kind::Gateway, key));
    let settings = class.defaults.profile.settings();
    let is_shared = class.is_always_shared
        || settings.value(&GATEWAY_ADDRESS) == "Shared"
        || class.defaults.dialect == Dialect::Ingress;
    let mut standing = Standing::of(&gateway.spec);
    if let Err(fault) = check_class(key, &class) {
        standing.refuse(fault);
    }
    let wanted_addresses = infrastructure::wanted_addresses(spec, &mut standing);
    let service = infrastructure::service(spec, settings, is_shared, &mut standing);
    let identity = spec.tls.backend.client_certificate_ref.as_ref().and_then(|named| {
        let found = fetcher.certificate(
            &own,
            named,
            "spec.tls.backend.clientCertificateRef",
            "InvalidClientCertificateRef",
        );
        found
            .map_err(|fault| standing.unresolved.push(fault.with_severity(Severity::Warning)))
            .ok()
    });
    let frontend = &spec.tls.frontend;
    let validations = || {
        frontend
            .per_port
            .iter()
            .map(|each| &each.tls)
            .chain([&frontend.default])
            .flat_map(|each| &each.validation)
    };
    let mut read = ReadGateway {
        key: Arc::new(key.clone()),
        created: gateway.created(),
        terms: Terms {
            uid: gateway.metadata.uid.clone().unwrap_or_default(),
            defaults: class.defaults.clone(),
            is_shared,
            identity,
            asks_for_certificates: validations().next().is_some(),
        },
        parents: BTreeMap::new(),
        ports: BTreeMap::new(),
        is_insecure: validations().any(|each| each.mode.as_deref() == Some("AllowInsecureFallback")),
        wanted_addresses,
        service,
    };
    let is_refused = standing.refusal.is_some();
    let mut merger = Merger {
        spec,
        fetcher,
        handshakes: HashMap::new(),
        listeners: Vec::new(),
        carriages: BTreeMap::new(),
        places: HashMap::new(),
    };
    merger.add(&mut read, own, gateway.metadata.generation, &spec.listeners, standing);
    for (set_key, set) in sets {
        let mut standing = Standing::of(&set.spec);
        if !(merger.fetcher.cluster).allows(
            &spec.allowed_listeners.namespaces,
            "None",
            &key.namespace,
            &set_key.namespace,
        ) {
            let cause = format!("Gateway {key} does not allow the ListenerSets of this namespace");
            standing.refuse(Fault::new(
                "NotAllowed",
                Code::NotAllowed,
                "spec.parentRef",
                cause,
                "see to its allowedListeners",
            ));
        } else if is_refused {
            let cause = format!("Gateway {key} is not accepted");
            standing.refuse(Fault::new(
                "ParentNotAccepted",
                Code::RefUnusable,
                "spec.parentRef",
                cause,
                "read its conditions",
            ));
        }
        let owner = ObjectRef::new(Kind::ListenerSet, set_key);
        merger.add(&mut read, owner, set.metadata.generation, &set.spec.listeners, standing);
    }
    merger.finish(&mut read);
    read
}

fn check_class(key: &Key, class: &Class) -> Result<(), Fault> {
    let field = "spec.gatewayClassName";
    if let Some(fault) = &class.fault {
        let cause = format!("its class is not accepted, since {}", fault.diagnostic.cause);
        let mut inherited = Fault::new(
            "InvalidParameters",
            fault.diagnostic.code,
            field,
            cause,
            &fault.diagnostic.fix,
        );
        inherited.diagnostic.about.clone_from(&fault.diagnostic.about);
        return Err(inherited);
    }
    match class.defaults.profile.settings().get(&GATEWAY_NAMESPACES) {
        Some(allowed) if !allowed.contains(&key.namespace) => {
            let cause = format!(
                "gatewayNamespaces does not let the namespace {} have Gateways of this class",
                key.namespace
            );
            Err(Fault::new(
                "Invalid",
                Code::NotAllowed,
                field,
                cause,
                "attach the routes to another Gateway",
            ))
        }
        _ => Ok(()),
    }
}

/// How the handshakes of one port ask for clients' certificates, and what is wrong with that.
#[derive(Clone)]
struct Handshake {
    policy: Arc<TlsPolicy>,
    standing: Standing,
}

/// Takes in the listeners of one parent after another. An earlier parent keeps what it has.
struct Merger<'a, 'f> {
    spec: &'a GatewaySpec,
    fetcher: &'a mut Fetcher<'f>,
    /// By port, and by whether they are for HTTPS.
    handshakes: HashMap<(u16, bool), Handshake>,
    listeners: Vec<Listener>,
    carriages: BTreeMap<Port, Carriage>,
    /// The index into `listeners` of the one that has each place.
    places: HashMap<ListenerPlace, usize>,
}

impl Merger<'_, '_> {
    fn add(
        &mut self,
        read: &mut ReadGateway,
        owner: ObjectRef,
        generation: Option<i64>,
        specs: &[ListenerSpec],
        mut standing: Standing,
    ) {
        if specs.len() > MAX_LISTENERS {
            let cause = format!("there are more than {MAX_LISTENERS}");
            standing.refuse(Fault::new(
                "Invalid",
                Code::InvalidValue,
                "spec.listeners",
                cause,
                "move some to a ListenerSet",
            ));
        }
        // The references of what is refused are not followed.
        let specs = if standing.refusal.is_some() { &[] } else { specs };
        let mut listeners = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            listeners.push(Listener::read(
                &read.key,
                read.terms.defaults.dialect,
                &owner,
                index,
                spec,
                self.fetcher,
            ));
        }
        let conflicts = Vec::from_iter(listeners.iter().map(|each| self.conflict(each, &listeners, read)));
        for (mut listener, conflict) in listeners.into_iter().zip(conflicts) {
            listener.is_conflicted = conflict.is_some();
            match conflict.or_else(|| self.unavailable_port(&listener, read.terms.is_shared)) {
                Some(fault) => listener.standing.refuse(fault),
                None => self.give_place(&mut listener, read),
            }
            self.listeners.push(listener);
        }
        read.parents.insert(
            owner,
            Parent {
                generation,
                standing,
                listeners: Vec::new(),
            },
        );
    }

    /// A listener loses to those of earlier parents. Two of one parent both lose.
    fn conflict(&self, listener: &Listener, siblings: &[Listener], read: &ReadGateway) -> Option<Fault> {
        let (port, carriage) = (listener.port(), listener.protocol?.carriage());
        let others = || {
            siblings
                .iter()
                .filter(|each| each.field != listener.field && each.port() == port)
        };
        let is_mixed = match self.carriages.get(&port) {
            Some(taken) => *taken != carriage,
            None => others().any(|each| each.protocol.is_some_and(|other| other.carriage() != carriage)),
        };
        let is_twin = |each: &Listener| {
            each.protocol.map(Protocol::carriage) == Some(carriage) && each.spec.hostname == listener.spec.hostname
        };
        let (own, of_gateway) = (
            read.place_of(listener),
            (port, hostnames::key(&listener.spec.hostname).to_owned(), None),
        );
        let (reason, cause) = if is_mixed {
            (
                "ProtocolConflict",
                format!("another listener has {port} with a protocol that cannot share it"),
            )
        } else if self.places.contains_key(&own) || self.places.contains_key(&of_gateway) || others().any(is_twin) {
            (
                "HostnameConflict",
                format!("another listener has {port} with the same hostname"),
            )
        } else {
            return None;
        };
        Some(Fault::new(
            reason,
            Code::LostToOlder,
            &listener.field,
            cause,
            "give it another port or hostname",
        ))
    }

    fn unavailable_port(&self, listener: &Listener, is_shared: bool) -> Option<Fault> {
        let carriage = listener.protocol?.carriage();
        let (cause, fix) = if is_shared
            && !matches!(
                (carriage, listener.spec.port),
                (Carriage::Http, 80) | (Carriage::Tls, 443)
            ) {
            (
                "the shared address has only HTTP on port 80, and HTTPS and TLS on port 443".into(),
                "use a class with addresses of its own",
            )
        } else if self.carriages.len() >= MAX_PORTS && !self.carriages.contains_key(&listener.port()) {
            (
                format!("the Gateway has {MAX_PORTS} other ports"),
                "use another Gateway",
            )
        } else {
            return None;
        };
        Some(Fault::new(
            "PortUnavailable",
            Code::NotAllowed,
            &format!("{}.port", listener.field),
            cause,
            fix,
        ))
    }

    fn give_place(&mut self, listener: &mut Listener, read: &ReadGateway) {
        let Some(protocol) = listener.protocol else { return };
        listener.has_its_place = true;
        self.carriages.insert(listener.port(), protocol.carriage());
        self.places.insert(read.place_of(listener), self.listeners.len());
        if protocol.ends_tls() {
            let Handshake { policy, standing } = self.handshake(listener.spec.port, protocol == Protocol::Https, read);
            listener.tls = policy;
            listener.standing.unresolved.extend(standing.unresolved);
            if let Some(fault) = standing.refusal {
                listener.standing.refuse(fault);
            }
        }
    }

    fn handshake(&mut self, port: u16, is_https: bool, read: &ReadGateway) -> Handshake {
        if let Some(known) = self.handshakes.get(&(port, is_https)) {
            return known.clone();
        }
        let frontend = &self.spec.tls.frontend;
        let (field, of_port) = match frontend.per_port.iter().enumerate().find(|(_, each)| each.port == port) {
            Some((index, each)) => (format!("spec.tls.frontend.perPort[{index}].tls.validation"), &each.tls),
            None => ("spec.tls.frontend.default.validation".into(), &frontend.default),
        };
        let mut standing = Standing::default();
        // The specification gives client certificates to HTTPS alone.
        let validation = of_port.validation.as_ref().filter(|_| is_https);
        let policy = TlsPolicy {
            client_auth: validation.and_then(|each| self.client_auth(&read.key, each, &field, &mut standing)),
            is_opaque: !is_https,
            session_scope: format!("{} {} {port}", read.key, read.terms.uid),
            ..TlsPolicy::clone(&read.terms.defaults.host.tls)
        };
        let handshake = Handshake {
            policy: Arc::new(policy),
            standing,
        };
        self.handshakes.insert((port, is_https), handshake.clone());
        handshake
    }

    fn client_auth(
        &mut self,
        gateway: &Key,
        validation: &Validation,
        field: &str,
        standing: &mut Standing,
    ) -> Option<ClientAuth> {
        let (owner, of_cas) = (
            ObjectRef::new(Kind::Gateway, gateway),
            format!("{field}.caCertificateRefs"),
        );
        let Some(trust) = self.fetcher.trust(
            &owner,
            &validation.ca_certificate_refs,
            &of_cas,
            CLIENT_CAS,
            &mut standing.unresolved,
        ) else {
            let cause = "none of the Gateway's CAs for this port can be used";
            standing.refuse(Fault::new(
                "NoValidCACertificate",
                Code::RefUnusable,
                &of_cas,
                cause,
                "correct them",
            ));
            return None;
        };
        let enforcement = match validation.mode.as_deref().unwrap_or("AllowValidOnly") {
            "AllowValidOnly" => Enforcement::Handshake,
            "AllowInsecureFallback" => Enforcement::Never,
            other => {
                standing.refuse(Fault::unsupported(
                    &format!("{field}.mode"),
                    format!("{other:?} is not supported"),
                    "write AllowValidOnly",
                ));
                return None;
            }
        };
        Some(ClientAuth {
            trust,
            depth: VERIFY_DEPTH,
            required: enforcement == Enforcement::Handshake,
            any_issuer: false,
            enforcement,
        })
    }

    /// Marks the listeners whose certificates meet, and hands every listener to its parent and its port.
    fn finish(mut self, read: &mut ReadGateway) {
        for ((port, key, _), narrow) in &self.places {
            let broader = hostnames::covering(key).skip(1);
            for wide in broader.filter_map(|key| self.places.get(&(*port, key.to_owned(), None))) {
                if let Ok([a, b]) = self.listeners.get_disjoint_mut([*narrow, *wide])
                    && a.protocol.is_some_and(Protocol::ends_tls)
                    && b.protocol.is_some_and(Protocol::ends_tls)
                {
                    (a.overlaps, b.overlaps) = (true, true);
                }
            }
        }
        for listener in self.listeners.into_iter().map(Arc::new) {
            if let Some(protocol) = listener.protocol.filter(|_| listener.has_its_place) {
                let is_confined = read.confinement(&listener).is_some();
                let port = read.ports.entry(listener.port()).or_insert_with(|| PortUse {
                    carriage: protocol.carriage(),
                    listeners: HashMap::new(),
                });
                if !is_confined {
                    port.listeners
                        .insert(hostnames::key(&listener.spec.hostname).into(), listener.clone());
                }
            }
            if let Some(parent) = read.parents.get_mut(&listener.owner) {
                parent.listeners.push(listener);
            }
        }
    }
}
