//! The CGI header with which an application's output begins.

use bytes::{Buf, BytesMut};
use http::response::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;

use crate::proxy::bodies::BoxError;
use crate::proxy::upstream::http1::response::mending;
use crate::proxy::upstream::http1::{MAX_HEAD_SIZE, MAX_HEADERS};

/// Takes the header off the output, once all of it is there. Also returns the length that it announces.
pub fn take(output: &mut BytesMut) -> Result<Option<(Parts, Option<u64>)>, BoxError> {
    // A status line is left out here, as nginx does not take the status from it.
    let mended = mending::header(output)?;
    let mut lines = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let httparse::Status::Complete((_, lines)) = httparse::parse_headers(&mended.text, &mut lines)? else {
        return if output.len() > MAX_HEAD_SIZE {
            Err("its header is too large".into())
        } else {
            Ok(None)
        };
    };
    let (mut parts, ()) = Response::new(()).into_parts();
    for line in lines {
        parts
            .headers
            .append(HeaderName::try_from(line.name)?, HeaderValue::from_bytes(line.value)?);
    }
    output.advance(mended.original_length);
    if let Some(status) = parts.headers.remove("status") {
        let (code, reason) = status.as_bytes().split_at_checked(3).unwrap_or_default();
        parts.status = StatusCode::from_bytes(code)
            .ok()
            .filter(|it| !it.is_informational())
            .ok_or("its Status is invalid")?;
        if !reason.trim_ascii().is_empty() {
            parts.extensions.insert(ReasonPhrase::try_from(reason.trim_ascii())?);
        }
    } else if parts.headers.contains_key(header::LOCATION) {
        parts.status = StatusCode::FOUND;
    }
    let length = match Vec::from_iter(parts.headers.get_all(header::CONTENT_LENGTH))[..] {
        [] => None,
        [only] if only.as_bytes().iter().all(u8::is_ascii_digit) => Some(only.to_str()?.parse()?),
        _ => return Err("its Content-Length is invalid or given twice".into()),
    };
    Ok(Some((parts, length)))
}
