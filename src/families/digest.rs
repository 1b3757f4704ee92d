//! A short hash that tells whether two objects ask for the same guard.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

pub(super) fn digest(values: impl Hash) -> u32 {
    FixedState::default().hash_one(values) as u32
}
