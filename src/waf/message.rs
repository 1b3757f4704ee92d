//! What the engine is shown of a request and its response, and what it answers.
#![cfg_attr(not(feature = "waf"), allow(dead_code, reason = "only the engine reads these"))]

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Method};

pub struct RequestHead {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub method: Method,
    pub target: String,
    /// Such as `1.1`.
    pub version: &'static str,
    pub headers: HeaderMap,
}

/// In the order of ModSecurity's phases.
pub enum Step {
    RequestHead(Box<RequestHead>),
    RequestBody(Bytes),
    EndOfRequest,
    ResponseHead(u16, HeaderMap),
    ResponseBody(Bytes),
    EndOfResponse,
    Logging,
}

#[derive(Debug, PartialEq)]
pub struct Denial {
    pub status: u16,
    pub location: Option<String>,
}

/// The engine's answer to a step.
#[derive(Default)]
pub struct Finding {
    pub denial: Option<Denial>,
    /// How much of a piece of a body it has kept.
    pub kept: usize,
}
