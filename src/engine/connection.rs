//! What is known of a downstream connection.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::SocketAddr;
use std::time::Instant;

use http::HeaderValue;
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::base::headers::header_value;
use crate::model::listener::ListenerId;
use crate::model::tls::ClientAuth;
use crate::pki::trust_store::{ClientCertificate, Rejection, Usage};

/// What is known of a downstream connection.
#[derive(Debug)]
pub struct Connection {
    pub id: u64,
    pub listener: ListenerId,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// The source and destination in its PROXY header, believed or not.
    pub proxied: Option<(SocketAddr, SocketAddr)>,
    pub tls: Option<Handshake>,
    /// It sent plain HTTP to the HTTPS port.
    pub lacks_tls: bool,
    pub requests: Cell<u64>,
    /// By how many bytes escaping has lengthened the target of its latest HTTP/1 request. They count towards no limit.
    pub target_growth: Cell<usize>,
    pub(super) opened: Instant,
    /// Both are sent with every request, so they are written out once.
    pub(super) peer_address: HeaderValue,
    pub(super) local_port: HeaderValue,
    /// Whether `local` has the port that the client connected to, and not the socket's.
    pub(super) has_public_port: bool,
}

#[derive(Debug, Default)]
pub struct Handshake {
    pub server_name: Option<String>,
    pub protocol: &'static str,
    pub cipher: &'static str,
    /// OpenSSL's name for the group of the key exchange.
    pub group: &'static str,
    pub alpn: &'static str,
    /// It stands for the session's id, which rustls keeps to itself, and is made when it is first read.
    pub id: OnceCell<Box<str>>,
    pub resumed: bool,
    /// Set when the handshake asked for a client certificate.
    pub client: Option<ClientChain>,
}

impl Connection {
    pub fn new(id: u64, listener: ListenerId, peer: SocketAddr, local: SocketAddr) -> Self {
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        let (peer, local) = (canonical(peer), canonical(local));
        let peer_address = header_value(peer.ip().to_string());
        // A static value is cloned without counting references.
        let local_port = if local.port() == 80 {
            HeaderValue::from_static("80")
        } else {
            local.port().into()
        };
        Self {
            id,
            listener,
            peer,
            local,
            proxied: None,
            tls: None,
            lacks_tls: false,
            requests: Cell::new(0),
            target_growth: Cell::new(0),
            opened: Instant::now(),
            peer_address,
            local_port,
            has_public_port: false,
        }
    }

    /// A connection to a port of a Gateway, which is known by its listener's number.
    pub fn at_public_port(self, port: u16) -> Self {
        let local = SocketAddr::new(self.local.ip(), port);
        Self {
            has_public_port: true,
            ..Self::new(self.id, self.listener, self.peer, local)
        }
    }
}

/// What a handshake showed of the client. The chain is judged against the policy in force at each request, so a
/// new CA or CRL holds for connections that are already open.
#[derive(Debug)]
pub struct ClientChain {
    pub chain: Vec<CertificateDer<'static>>,
    pub leaf: Option<ClientCertificate>,
    verdict: RefCell<Option<CachedVerdict>>,
}

/// The trust store's fingerprint and the depth, and what they gave.
type CachedVerdict = (([u8; 32], usize), Result<(), Rejection>);

impl ClientChain {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self {
            leaf: chain.first().and_then(|leaf| ClientCertificate::new(leaf)),
            chain,
            verdict: RefCell::default(),
        }
    }

    /// `None` when the client sent no certificate.
    pub fn verify_cached(&self, auth: &ClientAuth) -> Option<Result<(), Rejection>> {
        if self.chain.is_empty() {
            return None;
        }
        let policy = (auth.trust.fingerprint, auth.depth);
        let mut cached = self.verdict.borrow_mut();
        if let Some((cached_policy, verdict)) = &*cached
            && *cached_policy == policy
        {
            return Some(*verdict);
        }
        let verdict = self.verify(auth);
        *cached = Some((policy, verdict));
        Some(verdict)
    }

    fn verify(&self, auth: &ClientAuth) -> Result<(), Rejection> {
        let verdict = auth
            .trust
            .verify(&self.chain, auth.depth, Usage::Client, UnixTime::now());
        if let Err(cause) = verdict
            && !auth.forgives(cause)
        {
            let (subject, issuer) = self
                .leaf
                .as_ref()
                .map_or(("", ""), |leaf| (&leaf.subject, &leaf.issuer));
            // The client chooses how long they are.
            let [subject, issuer] = [subject, issuer].map(|name| name.get(..256).unwrap_or(name));
            tracing::warn!(subject, issuer, %cause, "a client certificate is refused");
        }
        verdict
    }
}
