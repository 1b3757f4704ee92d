#![no_main]

// The input's length chooses the method and the size of the pieces, so that a seed is plain HTTP.
libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    tidegate_fuzz::check_response(wire, wire.len().is_multiple_of(11), wire.len() % 17 + 1);
});
