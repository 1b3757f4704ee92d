//! What the engine is shown of a request and its response, and what it answers.
#![cfg_attr(not(feature = "waf"), allow(dead_code, reason = "only the engine reads these"))]

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Method};

/// The addresses, request line and headers of a request.
pub struct RequestHead {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub method: Method,
    pub target: String,
    /// The HTTP version, such as `1.1`.
    pub version: &'static str,
    pub headers: HeaderMap,
}

/// One part of a request or response that is shown to the engine. They are in the order of ModSecurity's phases.
pub enum Step {
    RequestHead(Box<RequestHead>),
    RequestBody(Bytes),
    EndOfRequest,
    ResponseHead(u16, HeaderMap),
    ResponseBody(Bytes),
    EndOfResponse,
    Logging,
}

impl Step {
    /// The bytes of its target and headers, if it has any.
    pub(super) fn head_size(&self) -> u64 {
        let (target, headers) = match self {
            Self::RequestHead(head) => (head.target.len(), &head.headers),
            Self::ResponseHead(_, headers) => (0, headers),
            _ => return 0,
        };
        let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        (target + lines.sum::<usize>()) as u64
    }
}

/// The answer to give in place of the backend's.
#[derive(Debug, PartialEq)]
pub struct Denial {
    pub status: u16,
    pub location: Option<String>,
    /// Whether a rule denied the request. Otherwise it could not be inspected.
    pub is_by_rule: bool,
}

/// The engine's answer to a step.
#[derive(Default)]
pub struct Finding {
    pub denial: Option<Denial>,
    /// How many bytes of a piece of a body the engine has kept.
    pub kept: usize,
}
