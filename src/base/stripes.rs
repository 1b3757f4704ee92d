//! State behind several locks, each on a cache line of its own, so that workers seldom meet at one.

use parking_lot::Mutex;

pub const STRIPES: usize = 16;

/// A lock on a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Stripe<T>(pub Mutex<T>);

#[derive(Debug)]
pub struct Stripes<T>([Stripe<T>; STRIPES]);

impl<T> Stripes<T> {
    pub fn new(make: impl Fn() -> T) -> Self {
        Self(std::array::from_fn(|_| Stripe(Mutex::new(make()))))
    }

    /// Numbers that are equal modulo [`STRIPES`] have the same stripe.
    pub fn of(&self, number: u64) -> &Mutex<T> {
        &self.0[number as usize % STRIPES].0
    }

    pub fn all(&self) -> impl Iterator<Item = &Mutex<T>> {
        self.0.iter().map(|stripe| &stripe.0)
    }
}
