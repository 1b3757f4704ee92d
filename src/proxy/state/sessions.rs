//! TLS sessions. Each is bound to the client-authentication policy that it was made under, since a resumed
//! handshake asks for no certificate.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lru::LruCache;
use parking_lot::Mutex;
use rustls::server::{ProducesTickets, StoresServerSessions};

use crate::model::tls::{Sessions, TlsPolicy};

/// A session holds the client's chain, so one that is larger than this is not kept.
const LARGEST_SESSION: usize = 8 << 10;

/// One for all workers and hosts, so that it survives changes.
#[derive(Debug)]
pub struct SessionStore {
    cache: Mutex<LruCache<Vec<u8>, Vec<u8>>>,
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
            cache: Mutex::new(LruCache::unbounded()),
            tickets: rustls::crypto::aws_lc_rs::Ticketer::new()?,
        }))
    }

    pub fn under(self: &Arc<Self>, policy: &TlsPolicy) -> Arc<PolicySessions> {
        let fingerprint = policy.client_auth.as_ref().map(|auth| auth.trust.fingerprint).unwrap_or_default();
        Arc::new(PolicySessions { store: self.clone(), limits: policy.sessions, policy: fingerprint })
    }
}

impl PolicySessions {
    fn wrap(&self, session: &[u8]) -> Vec<u8> {
        [&self.policy[..], &(now().as_millis() as u64).to_be_bytes(), session].concat()
    }

    fn unwrap(&self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (made, session) = wrapped.strip_prefix(&self.policy)?.split_first_chunk()?;
        (now() < Duration::from_millis(u64::from_be_bytes(*made)) + self.limits.lifetime).then(|| session.to_vec())
    }
}

impl StoresServerSessions for PolicySessions {
    fn put(&self, key: Vec<u8>, value: Vec<u8>) -> bool {
        if !self.can_cache() || value.len() > LARGEST_SESSION {
            return false;
        }
        let (wrapped, mut cache) = (self.wrap(&value), self.store.cache.lock());
        cache.put(key, wrapped);
        while cache.len() > self.limits.cache {
            cache.pop_lru();
        }
        true
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unwrap(self.store.cache.lock().get(key).filter(|_| self.can_cache())?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unwrap(&self.store.cache.lock().pop(key).filter(|_| self.can_cache())?)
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
        self.store.tickets.lifetime().min(self.limits.lifetime.as_secs().try_into().unwrap_or(u32::MAX))
    }

    fn encrypt(&self, plain: &[u8]) -> Option<Vec<u8>> {
        self.store.tickets.encrypt(&self.wrap(plain))
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        self.unwrap(&self.store.tickets.decrypt(ticket)?)
    }
}
