//! Traffic through the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

#[path = "../test-support/mod.rs"]
mod support;

mod access;
mod access_lists;
mod buffering;
mod cache;
mod client_address;
mod cluster;
mod command_line;
mod dns;
mod endpoints;
mod error_pages;
mod fastcgi;
mod faults;
mod gateway;
mod generated;
mod geoip;
mod hanging;
mod headers;
mod http2;
mod ipv6;
mod live;
mod match_modes;
mod parity;
mod pooling;
mod redirect_port;
mod retries;
mod shared_limits;
mod snippets;
mod streaming;
mod streams;
mod telemetry;
mod timeouts;
mod tls;
mod tools;
mod traffic;
mod verdicts;
mod waf;
mod whole_bodies;
mod wire;
