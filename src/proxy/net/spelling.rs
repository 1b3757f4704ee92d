//! Tells hyper how to spell the names in a response. Its note of that has no constructor, so each is taken from a
//! request that hyper has parsed.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use futures::FutureExt;
use http::{Extensions, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use lru::LruCache;

use crate::base::spellings::Spellings;
use crate::proxy::upstream::MAX_HEADERS;

/// A backend spells the same few names again and again, so each worker remembers the notes for lists up to this size.
const MAX_REMEMBERED_SIZE: usize = 1 << 10;
const REMEMBERED_NOTES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

thread_local! {
    static NOTES: RefCell<LruCache<Spellings, Extensions>> = RefCell::new(LruCache::sparse(REMEMBERED_NOTES));
}

/// hyper would write `Sec-Websocket-Accept`, which some clients do not recognise.
static OF_HANDSHAKE: LazyLock<Extensions> = LazyLock::new(|| {
    let mut registered = Spellings::default();
    for word in ["Accept", "Extensions", "Protocol", "Version"] {
        registered.note(format!("Sec-WebSocket-{word}").as_bytes());
    }
    make_note(&registered)
});

/// The extensions with which hyper spells a response's names in this way.
pub fn note_of(spellings: Spellings) -> Extensions {
    if spellings.size() > MAX_REMEMBERED_SIZE {
        return make_note(&spellings);
    }
    NOTES.with_borrow_mut(|notes| notes.get_or_insert_with_key(spellings, make_note).clone())
}

/// Gives the WebSocket handshake's names their registered spelling, unless the response has a note of the backend's own.
pub fn spell_handshake(of_response: &mut Extensions) {
    let own = std::mem::replace(of_response, OF_HANDSHAKE.clone());
    of_response.extend(own);
}

fn make_note(spellings: &Spellings) -> Extensions {
    let mut specimen = b"GET / HTTP/1.1\r\n".to_vec();
    for name in spellings.names() {
        // hyper reads the values that frame a body.
        let value: &[u8] = if name.eq_ignore_ascii_case(b"transfer-encoding") {
            b"chunked"
        } else {
            b"0"
        };
        specimen.extend([name, b":", value, b"\r\n"].concat());
    }
    specimen.extend_from_slice(b"\r\n");
    let note = Cell::new(Extensions::new());
    let keep_note = service_fn(|request: Request<Incoming>| {
        note.set(request.into_parts().0.extensions);
        ready(Err::<Response<String>, _>("it needs no answer"))
    });
    let parsing = http1::Builder::new()
        .header_read_timeout(None)
        .max_headers(MAX_HEADERS)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(tokio::io::join(&specimen[..], Vec::new())), keep_note);
    // A task that has used up its turn would not read the specimen.
    tokio::task::coop::unconstrained(parsing).now_or_never();
    let mut note = note.take();
    note.remove::<hyper::upgrade::OnUpgrade>();
    note
}
