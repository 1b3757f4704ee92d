#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(tidegate_fuzz::check_chain(input)));
