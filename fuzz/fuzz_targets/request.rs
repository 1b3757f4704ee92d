#![no_main]

// The input's length chooses the size of the pieces, so that a seed is plain HTTP.
libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    tidegate_fuzz::check_requests(wire, wire.len() % 17 + 1);
});
