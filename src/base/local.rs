//! Handles to shared objects, which one thread clones and drops without writing to memory that other threads read.
//!
//! Each clone of an `Arc` writes its count, and so takes that cache line from every other worker. A worker therefore
//! holds one `Arc` of each object that it has lately used, and counts its own uses of that.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

const SLOT_BITS: u32 = 8;

/// The address of an object, and the thread's handle to it.
type Slot = Option<(usize, Rc<dyn Any>)>;

thread_local! {
    /// It is empty on a thread that does not call [`forget_all`].
    static RECENT: RefCell<Vec<Slot>> = const { RefCell::new(Vec::new()) };
}

/// Lets go of all that the thread has remembered. A thread remembers handles only once it has called this, and must
/// then call it at intervals.
pub fn forget_all() {
    drop(RECENT.replace(vec![None; 1 << SLOT_BITS]));
}

#[expect(
    clippy::redundant_allocation,
    reason = "the outer count is the one that no other thread sees"
)]
pub struct Local<T>(Rc<Arc<T>>);

impl<T: 'static> Local<T> {
    pub fn of(shared: &Arc<T>) -> Self {
        let address = Arc::as_ptr(shared).addr();
        // Fibonacci hashing, since the allocator leaves the low bits alike.
        let index = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        RECENT.with_borrow_mut(|slots| {
            let Some(slot) = slots.get_mut(index as usize) else {
                return shared.clone().into();
            };
            if let Some((known, handle)) = slot
                && *known == address
                && let Ok(handle) = handle.clone().downcast()
            {
                return Self(handle);
            }
            let handle = Rc::new(shared.clone());
            *slot = Some((address, handle.clone()));
            Self(handle)
        })
    }
}

impl<T> Local<T> {
    pub fn shared(&self) -> &Arc<T> {
        &self.0
    }
}

impl<T> From<Arc<T>> for Local<T> {
    fn from(shared: Arc<T>) -> Self {
        Self(Rc::new(shared))
    }
}

impl<T> Clone for Local<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Local<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_holds_one_count_until_it_forgets() {
        let shared = Arc::new(7);
        drop(Local::of(&shared));
        assert_eq!(Arc::strong_count(&shared), 1);
        forget_all();
        let handles = [(); 5].map(|()| Local::of(&shared));
        assert_eq!((*handles[4], Arc::strong_count(&shared)), (7, 2));
        drop(handles);
        forget_all();
        assert_eq!(Arc::strong_count(&shared), 1);
    }
}
