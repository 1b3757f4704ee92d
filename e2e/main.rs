//! Traffic through the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

mod parity;
#[path = "../test-support/mod.rs"]
mod support;
