//! The hashes of basic auth. Slow hashes run off the workers, a few at a time, and a password that passed is remembered.

use std::num::NonZeroUsize;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest as sha};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::access::Password;
use crate::passwords::Hash;

/// Past this many of one Ingress's requests waiting for a slow hash, the next gets 503.
const MAX_QUEUE_LENGTH: usize = 256;
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);

pub struct PasswordHasher {
    at_once: usize,
    running: Arc<Semaphore>,
    /// A secret in the keys of remembered passwords, so that they are of no use outside this process.
    pepper: [u8; 16],
}

/// The password checks of one Ingress. Only the head of its queue waits for a thread, so guesses at one Ingress cannot
/// lock out another's users.
struct Attempts {
    queue: Semaphore,
    head: Semaphore,
    passed: Mutex<LruCache<Vec<u8>, ()>>,
}

impl PasswordHasher {
    pub fn new(at_once: usize) -> Self {
        Self {
            at_once,
            running: Semaphore::new(at_once).into(),
            pepper: rand::random(),
        }
    }

    pub(super) async fn verify(
        &self,
        guard: &Password,
        hash: &Hash,
        user: &[u8],
        password: Vec<u8>,
    ) -> Result<bool, LocalReply> {
        if !hash.is_slow() {
            return Ok(hash.verify(&password));
        }
        let key = sha(&SHA256, &[&self.pepper[..], user, &password].join(&b':'))
            .as_ref()
            .to_vec();
        let attempts = guard.verified.get_or_init(|| Attempts {
            queue: Semaphore::new(MAX_QUEUE_LENGTH),
            head: Semaphore::new(self.at_once),
            passed: Mutex::new(LruCache::sparse(REMEMBERED)),
        });
        let Attempts { queue, head, passed } = attempts.ok_or(Reason::InternalError)?;
        let has_passed = || passed.lock().get(&key).is_some();
        if has_passed() {
            return Ok(true);
        }
        let _place = queue.try_acquire().map_err(|_| {
            tracing::warn!("too many requests wait for a password hash");
            Reason::PasswordQueueFull
        })?;
        let _head = head.acquire().await;
        // A browser sends the same password with many requests at once.
        if has_passed() {
            return Ok(true);
        }
        let (turn, hash) = (self.running.clone().acquire_owned().await, hash.clone());
        let is_right = tokio::task::spawn_blocking(move || turn.is_ok() && hash.verify(&password))
            .await
            .map_err(|_| Reason::InternalError)?;
        if is_right {
            passed.lock().put(key, ());
        }
        Ok(is_right)
    }
}
