//! An instance of the library. It has persistent collections of its own, and runs any rule set.

use std::ffi::c_void;
use std::mem::{ManuallyDrop, transmute};

use modsecurity::ModSecurity;
use parking_lot::Mutex;

pub struct Instance(pub(super) ManuallyDrop<ModSecurity>);

impl Instance {
    pub fn new() -> Self {
        // Making one initialises libxml2 and curl, which is not safe on two threads at once.
        static MAKING: Mutex<()> = Mutex::new(());
        let _making = MAKING.lock();
        Self(ManuallyDrop::new(ModSecurity::builder().with_log_callbacks().build()))
    }
}

impl Drop for Instance {
    /// Frees the collections. The hundred bytes or so of the instance itself stay.
    #[expect(
        unsafe_code,
        reason = "the library's own clean-up would end every other instance too"
    )]
    fn drop(&mut self) {
        unsafe extern "C" {
            fn tidegate_free_collections(instance: *mut c_void);
        }
        // SAFETY: in the version of the crate that Cargo.toml pins, `ModSecurity` is the library's pointer and nothing
        // else. Transactions borrow the instance, so none is left, and the value is not used again.
        unsafe {
            let pointer = transmute::<ModSecurity, *mut c_void>(ManuallyDrop::take(&mut self.0));
            tidegate_free_collections(pointer);
        }
    }
}
