//! A rate limit with a burst.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub struct RateLimiter {
    interval: Duration,
    /// How far `booked_until` may run ahead of the clock before a turn has to wait.
    slack: Duration,
    booked_until: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        Self {
            interval,
            slack: interval * (burst - 1),
            booked_until: Mutex::new(Instant::now()),
        }
    }

    /// Waits for the next turn.
    pub async fn turn(&self) {
        if let Some(wait) = self.book(Duration::MAX).filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
    }

    /// Takes a turn only if one is free now.
    pub fn try_turn(&self) -> bool {
        self.book(Duration::ZERO).is_some()
    }

    /// Books the next turn and returns the wait for it, unless that is longer than `max_wait`.
    fn book(&self, max_wait: Duration) -> Option<Duration> {
        let now = Instant::now();
        let mut booked_until = self.booked_until.lock();
        let wait = booked_until.saturating_duration_since(now + self.slack);
        if wait > max_wait {
            return None;
        }
        *booked_until = now.max(*booked_until) + self.interval;
        Some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_past_the_burst_are_spaced_and_a_refusal_books_none() {
        let rate_limiter = RateLimiter::new(1, 3);
        // An hour's backlog makes the time that this test takes irrelevant.
        assert!((0..3).all(|_| rate_limiter.try_turn()));
        (0..3600).for_each(|_| _ = rate_limiter.book(Duration::MAX));
        let booked_until = *rate_limiter.booked_until.lock();
        assert!(!rate_limiter.try_turn());
        assert!(rate_limiter.book(Duration::MAX).unwrap() > Duration::from_secs(3000));
        assert_eq!(*rate_limiter.booked_until.lock() - booked_until, Duration::from_secs(1));
    }
}
