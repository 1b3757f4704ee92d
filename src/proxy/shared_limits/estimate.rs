//! What one replica believes a key's count to be. Times are seconds since 1970.

use crate::model::route::access::SharedRule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimate {
    /// The moment at which the bucket will be empty. Each request puts it off by one interval.
    Bucket { empty_at: f64, interval: f64, burst: f64 },
    /// The requests of the window with this index, and of the one before.
    Window {
        index: u64,
        current: f64,
        previous: f64,
        seconds: u64,
        most: f64,
    },
}

/// One number in the store: it is raised to `at_least`, and then `add` is added.
pub struct Cell {
    pub suffix: u64,
    pub at_least: f64,
    pub add: f64,
    /// The seconds after which it no longer matters.
    pub lifetime: u64,
}

impl Estimate {
    pub fn new(rule: SharedRule) -> Self {
        match rule {
            SharedRule::Bucket { rate_per_1000s, burst } => Self::Bucket {
                empty_at: 0.0,
                interval: 1000.0 / rate_per_1000s.max(1) as f64,
                burst: burst as f64,
            },
            SharedRule::Window { most, seconds, .. } => Self::Window {
                index: 0,
                current: 0.0,
                previous: 0.0,
                seconds: seconds.max(1),
                most: most as f64,
            },
        }
    }

    /// Takes over a rule's size, which may have been edited. Another pace makes another key.
    pub fn resize(&mut self, rule: SharedRule) {
        match (self, Self::new(rule)) {
            (Self::Bucket { burst, .. }, Self::Bucket { burst: new, .. }) => *burst = new,
            (Self::Window { most, .. }, Self::Window { most: new, .. }) => *most = new,
            _ => {}
        }
    }

    /// Lets the time until `now` pass.
    pub fn advance(&mut self, now: f64) {
        match self {
            Self::Bucket { empty_at, .. } => *empty_at = empty_at.max(now),
            Self::Window {
                index,
                current,
                previous,
                seconds,
                ..
            } => {
                let present = now as u64 / *seconds;
                if present > *index {
                    *previous = if present == *index + 1 { *current } else { 0.0 };
                    (*index, *current) = (present, 0.0);
                }
            }
        }
    }

    /// Whether one more request may pass. It must have been advanced to `now`.
    pub fn has_room(&self, now: f64) -> bool {
        match *self {
            // Half a request of leeway keeps rounding from taking the last of a burst.
            Self::Bucket {
                empty_at,
                interval,
                burst,
            } => empty_at - now < (burst + 0.5) * interval,
            Self::Window {
                index,
                current,
                previous,
                seconds,
                most,
            } => {
                let overlap = ((index + 1) as f64 - now / seconds as f64).min(1.0);
                previous * overlap + current < most
            }
        }
    }

    pub fn add(&mut self, requests: f64) {
        match self {
            Self::Bucket { empty_at, interval, .. } => *empty_at += requests * *interval,
            Self::Window { current, .. } => *current += requests,
        }
    }

    /// Whether it is as good as new.
    pub fn is_spent(&self, now: f64) -> bool {
        match *self {
            Self::Bucket { empty_at, .. } => empty_at <= now,
            Self::Window { index, seconds, .. } => now as u64 / seconds > index + 1,
        }
    }

    /// What reports `requests` to a store whose clock is `ahead` of this one. `None` raises the store to this estimate,
    /// since it may have lost its data.
    pub fn cells(&self, requests: Option<f64>, now: f64, ahead: f64) -> impl Iterator<Item = Cell> + use<> {
        let added = requests.unwrap_or(0.0);
        let known = |value: f64| if requests.is_none() { value } else { 0.0 };
        let cells = match *self {
            Self::Bucket {
                empty_at,
                interval,
                burst,
            } => {
                let lifetime = (empty_at - now).max(0.0) + (burst + 1.0) * interval * 2.0;
                let at_least = known(empty_at).max(now) + ahead;
                [
                    Some(Cell {
                        suffix: 0,
                        at_least,
                        add: added * interval,
                        lifetime: lifetime as u64 + 1,
                    }),
                    None,
                ]
            }
            Self::Window {
                index,
                current,
                previous,
                seconds,
                ..
            } => [
                Some(Cell {
                    suffix: index,
                    at_least: known(current),
                    add: added,
                    lifetime: seconds * 2,
                }),
                Some(Cell {
                    suffix: index.saturating_sub(1),
                    at_least: known(previous),
                    add: 0.0,
                    lifetime: seconds,
                }),
            ],
        };
        cells.into_iter().flatten()
    }

    /// This estimate with what the store answered for its cells.
    pub fn settled(mut self, values: &[f64], ahead: f64) -> Self {
        match (&mut self, values) {
            (Self::Bucket { empty_at, .. }, &[moment]) => *empty_at = moment - ahead,
            (Self::Window { current, previous, .. }, &[present, before]) => (*current, *previous) = (present, before),
            _ => {}
        }
        self
    }
}
