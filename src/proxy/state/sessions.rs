//! TLS sessions. Each is bound to the client-authentication policy that it was made under, since a resumed
//! handshake asks for no certificate, and to its Gateway and port.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use lru::LruCache;
use parking_lot::Mutex;
use rustls::server::{ProducesTickets, StoresServerSessions};

use crate::base::stripes::{STRIPES, Stripes};
use crate::model::tls::{Sessions, TlsPolicy};

/// A session holds the client's chain, so one that is larger than this is not kept.
const MAX_SESSION_SIZE: usize = 8 << 10;

type Cache = LruCache<Vec<u8>, Vec<u8>>;

/// The session cache and the ticket keys. There is one for all workers and hosts, so that it survives changes.
#[derive(Debug)]
pub struct SessionStore {
    cache: Stripes<Cache>,
    tickets: Arc<dyn ProducesTickets>,
}

/// The store as one policy sees it.
#[derive(Debug)]
pub struct PolicySessions {
    store: Arc<SessionStore>,
    limits: Sessions,
    policy: [u8; 32],
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl SessionStore {
    pub fn new() -> Result<Arc<Self>, rustls::Error> {
        Ok(Arc::new(Self {
            cache: Stripes::new(LruCache::unbounded),
            tickets: rustls::crypto::aws_lc_rs::Ticketer::new()?,
        }))
    }

    /// rustls makes each key at random.
    fn stripe(&self, key: &[u8]) -> &Mutex<Cache> {
        self.cache.of(key.first().copied().unwrap_or(0).into())
    }

    pub fn under(self: &Arc<Self>, policy: &TlsPolicy) -> Arc<PolicySessions> {
        let trust = policy.client_auth.as_ref().map(|auth| auth.trust.fingerprint);
        let both = [&trust.unwrap_or_default(), policy.session_scope.as_bytes()].concat();
        let mut fingerprint = [0; 32];
        fingerprint.copy_from_slice(digest(&SHA256, &both).as_ref());
        Arc::new(PolicySessions {
            store: self.clone(),
            limits: policy.sessions,
            policy: fingerprint,
        })
    }
}

impl PolicySessions {
    /// Puts the policy and the time before a session.
    fn seal(&self, session: &[u8]) -> Vec<u8> {
        [&self.policy[..], &(now().as_millis() as u64).to_be_bytes(), session].concat()
    }

    /// Takes the session out again, if it is of this policy and has not expired.
    fn unseal(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (made, session) = sealed.strip_prefix(&self.policy)?.split_first_chunk()?;
        let expires = Duration::from_millis(u64::from_be_bytes(*made)) + self.limits.lifetime;
        if now() < expires { Some(session.to_vec()) } else { None }
    }
}

impl StoresServerSessions for PolicySessions {
    fn put(&self, key: Vec<u8>, value: Vec<u8>) -> bool {
        if !self.can_cache() || value.len() > MAX_SESSION_SIZE {
            return false;
        }
        let (sealed, mut cache) = (self.seal(&value), self.store.stripe(&key).lock());
        cache.put(key, sealed);
        while cache.len() > self.limits.cache.div_ceil(STRIPES) {
            cache.pop_lru();
        }
        true
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        if !self.can_cache() {
            return None;
        }
        self.unseal(self.store.stripe(key).lock().get(key)?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        let sealed = self.store.stripe(key).lock().pop(key)?;
        if self.can_cache() { self.unseal(&sealed) } else { None }
    }

    fn can_cache(&self) -> bool {
        self.limits.cache > 0
    }
}

impl ProducesTickets for PolicySessions {
    fn enabled(&self) -> bool {
        self.limits.tickets
    }

    fn lifetime(&self) -> u32 {
        self.store
            .tickets
            .lifetime()
            .min(self.limits.lifetime.as_secs().try_into().unwrap_or(u32::MAX))
    }

    fn encrypt(&self, plain: &[u8]) -> Option<Vec<u8>> {
        self.store.tickets.encrypt(&self.seal(plain))
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        self.unseal(&self.store.tickets.decrypt(ticket)?)
    }
}
