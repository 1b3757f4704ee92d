//! Answers `If-None-Match` and its kin.

use http::{HeaderMap, HeaderName, Response, StatusCode, header};

use crate::base::headers::entries;
use crate::model::reason::Reason;
use crate::proxy::bodies::response::Payload;
use crate::proxy::cache::freshness::date;

/// Turns a 200 into a 304 if the client has that version, and fails if the client insists on another.
pub fn answer(request: &HeaderMap, response: &mut Response<Payload>, is_standard: bool) -> Result<(), Reason> {
    if response.status() != StatusCode::OK {
        return Ok(());
    }
    let headers = response.headers();
    // Each is `None` if the request lacks the header.
    let has_tag = |name: HeaderName, is_weak| {
        request
            .contains_key(&name)
            .then(|| lists_tag(request, name, headers, is_weak))
    };
    let dates = |name: HeaderName| {
        request
            .contains_key(&name)
            .then(|| date(request, name).zip(date(headers, header::LAST_MODIFIED)))
    };
    let is_unmodified = dates(header::IF_UNMODIFIED_SINCE).map(|both| both.is_some_and(|(given, own)| own <= given));
    if is_unmodified == Some(false) || has_tag(header::IF_MATCH, false) == Some(false) {
        return Err(Reason::PreconditionFailed);
    }
    let by_tag = has_tag(header::IF_NONE_MATCH, true);
    let by_date = dates(header::IF_MODIFIED_SINCE)
        .map(|both| both.is_some_and(|(given, own)| own == given || (is_standard && own < given)));
    // nginx wants both to agree. The standard lets the tag decide.
    let is_known = by_tag.or(by_date) == Some(true) && (is_standard || by_date != Some(false));
    if is_known {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Payload::EMPTY;
        response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
        for name in [
            header::CONTENT_TYPE,
            header::CONTENT_LENGTH,
            header::CONTENT_ENCODING,
            header::ACCEPT_RANGES,
        ] {
            response.headers_mut().remove(name);
        }
    }
    Ok(())
}

fn lists_tag(request: &HeaderMap, name: HeaderName, response: &HeaderMap, is_weak: bool) -> bool {
    let own = response.get(header::ETAG).and_then(|tag| tag.to_str().ok());
    let is_same = |a: &str, b: &str| a == b || (is_weak && a.trim_start_matches("W/") == b.trim_start_matches("W/"));
    entries(request, name)
        .map(str::trim)
        .any(|tag| tag == "*" || own.is_some_and(|own| is_same(own, tag)))
}
