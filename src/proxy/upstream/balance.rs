//! Choosing an endpoint. Hashing is by rendezvous: every replica agrees without sharing anything, a change of pods
//! moves only the keys that must move, and the runner-up is the place for a retry.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use md5::{Digest, Md5};

use crate::engine::exchange::Exchange;
use crate::model::backend::{Backend, Endpoints};
use crate::model::balancing::{Affinity, Balancing};
use crate::proxy::state::latency::Latencies;

/// How many random cookies are tried for one that leads to the chosen kind of endpoint.
const COOKIE_DRAWS: usize = 256;

/// What is derived from a backend once. The workers share it, so the rotation is even whichever takes a request.
struct Balancer {
    turn: AtomicUsize,
    /// A hash of each ready endpoint, then of each draining one. Empty where nothing is hashed.
    marks: Vec<(SocketAddr, u128)>,
}

pub struct Choice {
    pub address: SocketAddr,
    /// The endpoint's part of a new affinity cookie.
    pub cookie: Option<String>,
}

/// What the choice of an endpoint depends on.
pub struct Picker<'a> {
    pub backend: &'a Backend,
    pub affinity: Option<&'a Affinity>,
    pub exchange: &'a Exchange,
    /// Stands in for the endpoints of an ExternalName.
    pub resolved: &'a [SocketAddr],
    /// Those that the request has tried, and those that are passed over.
    pub avoided: &'a [SocketAddr],
    pub is_retry: bool,
    pub latencies: &'a Latencies,
}

fn digest(bytes: impl AsRef<[u8]>) -> u128 {
    u128::from_be_bytes(Md5::digest(bytes).into())
}

fn marks(backend: &Backend, endpoints: impl Iterator<Item = SocketAddr>) -> Vec<(SocketAddr, u128)> {
    endpoints
        .map(|address| {
            (
                address,
                digest(format!("{} {} {address}", backend.salt, backend.upstream_name)),
            )
        })
        .collect()
}

/// SplitMix64's finaliser. It must never change, or an upgrade would move every sticky client.
fn score(key: u128, mark: u128) -> u64 {
    let mixed = (key ^ mark) as u64;
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// The endpoint with the highest score for the key.
fn best<'a>(key: u128, marks: impl Iterator<Item = &'a (SocketAddr, u128)>) -> Option<SocketAddr> {
    marks
        .max_by_key(|(_, mark)| score(key, *mark))
        .map(|(address, _)| *address)
}

/// The endpoint whose turn it is. The turns go round those that are not avoided, so the neighbour of an avoided one
/// gets no more than the others.
pub fn in_turn(endpoints: &[SocketAddr], turn: usize, avoided: &[SocketAddr]) -> Option<SocketAddr> {
    if avoided.is_empty() {
        return endpoints.get(turn.checked_rem(endpoints.len())?).copied();
    }
    let left = || endpoints.iter().filter(|endpoint| !avoided.contains(endpoint));
    left().nth(turn.checked_rem(left().count())?).copied()
}

impl Picker<'_> {
    /// An endpoint that is not avoided: a ready one, else one that is draining.
    pub fn pick(&self) -> Option<Choice> {
        let (ready, draining) = match &self.backend.endpoints {
            Endpoints::Pods { ready, draining } => (&ready[..], &draining[..]),
            Endpoints::External { .. } => (self.resolved, &[][..]),
        };
        let all = || ready.iter().chain(draining).copied();
        let is_hashed = self.affinity.is_some() || matches!(self.backend.balancing, Balancing::Hash { .. });
        let balancer = self.backend.balancer.get_or_init(|| Balancer {
            turn: fastrand::usize(..1 << 16).into(),
            marks: if is_hashed && self.resolved.is_empty() {
                marks(self.backend, all())
            } else {
                Vec::new()
            },
        })?;
        // The addresses of a name change without a new backend, so their hashes are not kept.
        let fresh;
        let marks = if is_hashed && balancer.marks.is_empty() {
            fresh = marks(self.backend, all());
            &fresh
        } else {
            &balancer.marks
        };
        // A retry leaves the rotation alone, or a dead pod would be first for every request. A lone pod has none.
        let turn = || {
            if self.is_retry || ready.len() + draining.len() == 1 {
                fastrand::usize(..)
            } else {
                balancer.turn.fetch_add(1, Ordering::Relaxed)
            }
        };
        if let Some(affinity) = self.affinity {
            return self.sticky(affinity, marks, || {
                in_turn(ready, turn(), self.avoided).or_else(|| in_turn(draining, 0, self.avoided))
            });
        }
        let among_ready = match &self.backend.balancing {
            Balancing::RoundRobin => None,
            Balancing::Ewma => self.latencies.quicker_of_two(ready, self.avoided),
            Balancing::Hash { key, subset } => {
                self.hashed(digest(key.render(self.exchange)), *subset, marks.get(..ready.len())?)
            }
        };
        let address = among_ready
            .or_else(|| in_turn(ready, turn(), self.avoided))
            .or_else(|| in_turn(draining, turn(), self.avoided))?;
        Some(Choice { address, cookie: None })
    }

    fn hashed(&self, key: u128, subset: Option<usize>, ready: &[(SocketAddr, u128)]) -> Option<SocketAddr> {
        let is_left = |(address, _): &&(SocketAddr, u128)| !self.avoided.contains(address);
        let Some(size) = subset.map(|size| size.min(ready.len()).max(1)) else {
            return best(key, ready.iter().filter(is_left));
        };
        // The last subset is filled up from the first, as in `chashsubset.lua`.
        let chosen = (0..ready.len().div_ceil(size))
            .max_by_key(|index| score(key, (*index as u128 + 1) * 0x9e37_79b9_7f4a_7c15))?;
        let members: Vec<_> = ready
            .iter()
            .cycle()
            .skip(chosen * size)
            .take(size)
            .filter(is_left)
            .collect();
        fastrand::choice(members).map(|(address, _)| *address)
    }

    /// Chooses by the affinity cookie, or makes a new cookie for `another` endpoint. A persistent cookie is its
    /// endpoint's hash. A balanced one is any text, hashed anew as pods come and go.
    fn sticky(
        &self,
        affinity: &Affinity,
        marks: &[(SocketAddr, u128)],
        another: impl FnOnce() -> Option<SocketAddr>,
    ) -> Option<Choice> {
        let leads_to = |cookie: &[u8]| {
            if affinity.persistent {
                let wanted = u128::from_str_radix(str::from_utf8(cookie).ok()?, 16).ok()?;
                marks
                    .iter()
                    .find(|(_, mark)| *mark == wanted)
                    .map(|(address, _)| *address)
            } else {
                best(digest(cookie), marks.iter())
            }
        };
        let held = affinity.cookie(self.exchange).and_then(|(cookie, _)| leads_to(cookie));
        if let Some(address) = held.filter(|address| !self.avoided.contains(address)) {
            return Some(Choice { address, cookie: None });
        }
        let address = another()?;
        if held.is_some() && !affinity.change_on_failure {
            return Some(Choice { address, cookie: None });
        }
        if affinity.persistent {
            let cookie = marks
                .iter()
                .find(|(each, _)| *each == address)
                .map(|(_, mark)| format!("{mark:032x}"));
            return Some(Choice { address, cookie });
        }
        let is_fit = |found: &SocketAddr| *found == address || (!self.avoided.contains(found) && self.is_ready(found));
        for _ in 0..COOKIE_DRAWS {
            let cookie = format!("{:032x}", fastrand::u128(..));
            if let Some(address) = leads_to(cookie.as_bytes()).filter(is_fit) {
                return Some(Choice {
                    address,
                    cookie: Some(cookie),
                });
            }
        }
        Some(Choice { address, cookie: None })
    }

    fn is_ready(&self, address: &SocketAddr) -> bool {
        !matches!(&self.backend.endpoints, Endpoints::Pods { draining, .. } if draining.contains(address))
    }
}
