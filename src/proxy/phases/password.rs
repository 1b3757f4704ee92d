//! Basic and digest auth. Slow hashes run off the workers, a few at a time, and a password that passed is remembered.

use std::num::NonZeroUsize;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest as sha};
use http::{HeaderValue, header};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Job, digest};
use crate::model::access::Password;
use crate::model::headers::header_value;
use crate::model::passwords::Hash;
use crate::model::script::Halt;

/// Past this many of one Ingress's requests waiting for a slow hash, the next gets 503.
const LONGEST_QUEUE: usize = 256;
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);

pub struct Hashing {
    at_once: usize,
    running: Arc<Semaphore>,
    /// So that what is remembered is of no use outside this process.
    pepper: [u8; 16],
}

/// Of one Ingress. Only the head of its queue waits for a thread, so guesses at one cannot lock out another's users.
struct Attempts {
    queue: Semaphore,
    head: Semaphore,
    passed: Mutex<LruCache<Vec<u8>, ()>>,
}

impl Hashing {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, running: Semaphore::new(at_once).into(), pepper: rand::random() }
    }

    async fn verify(&self, guard: &Password, hash: &Hash, user: &[u8], password: Vec<u8>) -> Result<bool, Halt> {
        if !hash.is_slow() {
            return Ok(hash.verify(&password));
        }
        let key = sha(&SHA256, &[&self.pepper[..], user, &password].join(&b':')).as_ref().to_vec();
        let attempts = guard.verified.get_or_init(|| Attempts {
            queue: Semaphore::new(LONGEST_QUEUE),
            head: Semaphore::new(self.at_once),
            passed: Mutex::new(LruCache::sparse(REMEMBERED)),
        });
        let Attempts { queue, head, passed } = attempts.ok_or(Halt::Status(500))?;
        let has_passed = || passed.lock().get(&key).is_some();
        if has_passed() {
            return Ok(true);
        }
        let _place = queue.try_acquire().map_err(|_| {
            tracing::warn!("too many requests wait for a password hash");
            Halt::Status(503)
        })?;
        let _head = head.acquire().await;
        // A browser sends the same password with many requests at once.
        if has_passed() {
            return Ok(true);
        }
        let (turn, hash) = (self.running.clone().acquire_owned().await, hash.clone());
        let is_right = tokio::task::spawn_blocking(move || turn.is_ok() && hash.verify(&password))
            .await
            .map_err(|_| Halt::Status(500))?;
        if is_right {
            passed.lock().put(key, ());
        }
        Ok(is_right)
    }
}

pub(super) async fn check(job: &mut Job, guard: &Password) -> Result<(), Halt> {
    let (shared, exchange) = (&job.flight.link.worker.shared, &mut *job.flight.exchange);
    let challenge = if guard.digest {
        let given = exchange.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
        digest::check(
            &shared.nonces,
            &guard.users,
            &guard.realm,
            exchange.method.as_str(),
            exchange.target.as_str(),
            given,
        )
        .err()
    } else {
        let credentials =
            exchange.basic_credentials().and_then(|(user, password)| Some((guard.users.hash(&user)?, user, password)));
        let is_right = match credentials {
            Some((hash, user, password)) => shared.hashing.verify(guard, hash, &user, password).await?,
            None => false,
        };
        (!is_right).then(|| header_value(format!("Basic realm=\"{}\"", guard.realm)))
    };
    let Some(challenge) = challenge else { return Ok(()) };
    exchange.extra_headers.push((header::WWW_AUTHENTICATE, challenge));
    Err(Halt::Status(401))
}
