#![no_main]

#[allow(dead_code, unused_imports, reason = "the client, which uses these items, is left out")]
#[path = "../../src/proxy/upstream/http1/response/mod.rs"]
mod response;

// The input's length chooses the method and the size of the pieces, so that a seed is plain HTTP.
libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    response::oracle::compare(wire, wire.len().is_multiple_of(11), wire.len() % 17 + 1);
});
