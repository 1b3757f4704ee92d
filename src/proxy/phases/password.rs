//! Basic and digest auth. Slow hashes run off the workers, a few at a time, and a password that passed is remembered.

use std::num::NonZeroUsize;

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

/// Past this many waiting for a slow hash, a request gets 503.
const LONGEST_QUEUE: usize = 256;
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);

pub struct Hashing {
    queue: Semaphore,
    running: std::sync::Arc<Semaphore>,
    /// So that what is remembered is of no use outside this process.
    pepper: [u8; 16],
}

impl Hashing {
    pub fn new(at_once: usize) -> Self {
        Self { queue: Semaphore::new(LONGEST_QUEUE), running: Semaphore::new(at_once).into(), pepper: rand::random() }
    }

    async fn verify(&self, guard: &Password, hash: &Hash, user: &[u8], password: Vec<u8>) -> Result<bool, Halt> {
        if !hash.is_slow() {
            return Ok(hash.verify(&password));
        }
        let key = sha(&SHA256, &[&self.pepper[..], user, &password].join(&b':')).as_ref().to_vec();
        let passed = guard
            .verified
            .get_or_init(|| Mutex::new(LruCache::<Vec<u8>, ()>::sparse(REMEMBERED)))
            .ok_or(Halt::Status(500))?;
        if passed.lock().get(&key).is_some() {
            return Ok(true);
        }
        let _place = self.queue.try_acquire().map_err(|_| {
            tracing::warn!("too many requests wait for a password hash");
            Halt::Status(503)
        })?;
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
