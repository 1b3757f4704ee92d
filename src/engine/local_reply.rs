//! An answer that the proxy makes itself.

use crate::base::pattern::TooComplex;
use crate::model::reason::Reason;

/// A response of the proxy's own. It ends the phases of its request, unless an error page takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalReply {
    /// The status that error pages see, which may be one of nginx's own codes.
    pub status: u16,
    pub reason: Reason,
    pub content: Content,
}

/// What a local reply carries besides its status.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// The built-in page for the status.
    Page,
    /// The built-in page, with this `Location`.
    Redirect(Vec<u8>),
    /// This body. No error page takes it.
    Text(Vec<u8>),
}

impl LocalReply {
    pub fn page(reason: Reason, status: u16) -> Self {
        Self {
            status,
            reason,
            content: Content::Page,
        }
    }

    pub fn redirect(reason: Reason, status: u16, location: Vec<u8>) -> Self {
        Self {
            status,
            reason,
            content: Content::Redirect(location),
        }
    }

    /// The status that the client gets. One that cannot end a response becomes 500.
    pub fn wire_status(&self) -> u16 {
        match on_the_wire(self.status) {
            status @ 200..=999 => status,
            _ => 500,
        }
    }
}

/// Maps a status to the one that is sent. nginx's own codes for oversized headers and TLS faults go out as 400.
pub fn on_the_wire(status: u16) -> u16 {
    if (494..=497).contains(&status) { 400 } else { status }
}

impl From<Reason> for LocalReply {
    fn from(reason: Reason) -> Self {
        Self::page(reason, reason.usual_status())
    }
}

impl From<TooComplex> for LocalReply {
    fn from(_: TooComplex) -> Self {
        Reason::RegexTooComplex.into()
    }
}
