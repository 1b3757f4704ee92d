//! Measures the memory that the library takes. It has no count of its own, but it allocates from jemalloc, which counts
//! what each thread takes and frees.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::null_mut;

thread_local! {
    /// What the thread has allocated within [`unmeasured`].
    static UNMEASURED: Cell<i64> = const { Cell::new(0) };
}

/// Runs `work`, and adds what it has allocated, less what it has freed, to `held`.
pub fn measured<T>(held: &mut i64, work: impl FnOnce() -> T) -> T {
    let level = || counter(c"thread.allocated") - counter(c"thread.deallocated") - UNMEASURED.get();
    let before = level();
    let outcome = work();
    *held += level() - before;
    outcome
}

/// Runs a part of some measured work whose memory is not the library's.
pub fn unmeasured<T>(work: impl FnOnce() -> T) -> T {
    let mut held = 0;
    let outcome = measured(&mut held, work);
    UNMEASURED.set(UNMEASURED.get() + held);
    outcome
}

#[expect(unsafe_code, reason = "jemalloc's counters are read through its C interface")]
fn counter(name: &CStr) -> i64 {
    let (mut value, mut size) = (0u64, size_of::<u64>());
    // SAFETY: jemalloc writes at most `size` bytes to `value`, and both counters are a `uint64_t`.
    unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), (&raw mut value).cast(), &raw mut size, null_mut(), 0) };
    value.cast_signed()
}
