//! A place on an immutable model object where the proxy keeps what it derived from it.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

/// A cache for one derived value, which saves a look-up on every request. It is no part of the model: a clone starts
/// empty, any two are equal, and it does not print.
#[derive(Default)]
pub struct Attached(OnceLock<Box<dyn Any + Send + Sync>>);

impl Attached {
    /// Returns the attached value, and makes it on first use. `None` only if a value of another type was attached
    /// first.
    pub fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

impl Clone for Attached {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Attached {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}
