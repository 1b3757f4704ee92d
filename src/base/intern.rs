//! One copy of each name. That of an object or a host is in a dozen maps, which get it from different sources.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

/// A set of shared values. It takes a lock, so it is not for the path of a request.
pub struct Interner<T: ?Sized>(Mutex<HashSet<Arc<T>>>);

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    /// Returns the copy of the value that everybody uses.
    pub fn get(&self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        let mut known = self.0.lock();
        if let Some(shared) = known.get::<T>(value.borrow()) {
            return shared.clone();
        }
        if known.len() == known.capacity() {
            known.retain(|each| Arc::strong_count(each) > 1);
            // With room for as many again, the next sweep is far enough away.
            let in_use = known.len();
            known.reserve(in_use);
        }
        let shared = value.into();
        known.insert(shared.clone());
        shared
    }
}

/// The shared copy of the name of a host or a namespace.
pub fn intern(name: &str) -> Arc<str> {
    static NAMES: LazyLock<Interner<str>> = LazyLock::new(Interner::default);
    NAMES.get(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_use_and_forgets_the_rest() {
        let names = Interner::<str>::default();
        let kept = names.get("kept");
        for number in 0..10_000 {
            assert_eq!(*names.get(number.to_string().as_str()), number.to_string());
        }
        assert!(Arc::ptr_eq(&kept, &names.get("kept")));
        assert!(names.0.lock().len() < 100);
    }
}
