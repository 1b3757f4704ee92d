//! One cached response.

use http::response::Parts;
use http::{HeaderMap, HeaderName, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;

use super::body::StoredBody;
use super::freshness::Freshness;
use crate::base::budget::Charge;
use crate::base::headers::copied_value;

/// What an entry and each of its headers take besides their text.
const ENTRY_OVERHEAD: usize = 640;
const HEADER_OVERHEAD: usize = 160;

/// Which requests an entry is for.
#[derive(Clone)]
pub struct Identity {
    /// The host and the target that it was asked for with, by which it is purged.
    pub host: Box<str>,
    pub target: Box<str>,
    pub vary: Box<[HeaderName]>,
    /// What the request had in those headers.
    pub variant: Box<[u8]>,
    /// The other variants are stored under this number, so they go when the first does.
    pub family: u64,
}

pub struct Entry {
    pub identity: Identity,
    pub status: StatusCode,
    reason: Option<ReasonPhrase>,
    /// As the backend sent them. Each route hides and rewrites them in its own way.
    pub headers: HeaderMap,
    pub freshness: Freshness,
    pub body: StoredBody,
    pub(super) charge: Option<Charge>,
}

impl Entry {
    /// An entry whose body is yet to come.
    pub fn new(identity: Identity, head: &Parts, freshness: Freshness) -> Self {
        let is_of_hop =
            |name: &HeaderName| name == header::CONNECTION || name == header::TRANSFER_ENCODING || name == "keep-alive";
        // Copies, since the values are slices of the buffer that the response was read into.
        let kept = head.headers.iter().filter(|(name, _)| !is_of_hop(name));
        Self {
            identity,
            status: head.status,
            reason: head
                .extensions
                .get::<ReasonPhrase>()
                .and_then(|reason| reason.as_bytes().try_into().ok()),
            headers: kept
                .map(|(name, value)| (name.clone(), copied_value(value.as_bytes())))
                .collect(),
            freshness,
            body: StoredBody::Memory(Default::default()),
            charge: None,
        }
    }

    pub fn head(&self) -> Parts {
        let (mut head, ()) = Response::new(()).into_parts();
        (head.status, head.headers) = (self.status, self.headers.clone());
        if let Some(reason) = &self.reason {
            head.extensions.insert(reason.clone());
        }
        head
    }

    /// The memory that it takes besides its body.
    pub(super) fn head_size(&self) -> u64 {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len());
        let Identity {
            host, target, variant, ..
        } = &self.identity;
        let reason = self.reason.as_ref().map_or(0, |reason| reason.as_bytes().len());
        (ENTRY_OVERHEAD + headers.sum::<usize>() + host.len() + target.len() + variant.len() + reason) as u64
    }
}
