//! Answers `Range` from a whole response.

use std::mem::replace;
use std::ops::Range;
use std::rc::Rc;

use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::BodyExt;
use http_range::HttpRange;

use crate::base::headers::{header_value, number};
use crate::engine::exchange::Exchange;
use crate::model::reason::Reason;
use crate::proxy::bodies::response::Payload;
use crate::proxy::budgets::Claim;
use crate::proxy::cache::StoredBody;
use crate::proxy::cache::freshness::date;

/// A request for more ranges gets the whole response.
const MAX_RANGES: usize = 64;

/// The request's `Range`, if that is one of bytes.
fn asked(request: &HeaderMap) -> Option<&[u8]> {
    let text = request.get(header::RANGE)?.as_bytes();
    text.get(..6)
        .filter(|unit| text.len() > 6 && unit.eq_ignore_ascii_case(b"bytes="))
        .map(|_| text)
}

/// Whether the first range starts at `offset` or later. One that counts from the end does.
pub fn starts_past(request: &HeaderMap, offset: u64) -> bool {
    let Some(text) = asked(request).filter(|_| offset != u64::MAX) else {
        return false;
    };
    let digits = text[6..].split(|byte| *byte == b'-').next().unwrap_or_default();
    let start = str::from_utf8(digits)
        .ok()
        .and_then(|digits| digits.trim().parse::<u64>().ok());
    start.is_none_or(|start| start >= offset)
}

/// Turns a 200 into a 206. Several ranges need the `stored` body. nginx does it only for a backend that says it could.
pub fn answer(
    exchange: &mut Exchange,
    response: &mut Response<Payload>,
    stored: Option<&StoredBody>,
    claim: &Rc<Claim>,
    is_standard: bool,
) -> Result<(), Reason> {
    let is_offered = response.headers_mut().remove(header::ACCEPT_RANGES).is_some() || is_standard;
    let is_as_sent = exchange.route.filters.substitution.is_none() && exchange.forced_status.is_none();
    if !is_offered || !is_as_sent || response.status() != StatusCode::OK {
        return Ok(());
    }
    let Some(length) = number(response.headers(), &header::CONTENT_LENGTH) else {
        return Ok(());
    };
    let mut spans = Vec::new();
    if let Some(text) =
        asked(&exchange.headers).filter(|_| length > 0 && is_same_version(&exchange.headers, response.headers()))
    {
        let Ok(ranges) = HttpRange::parse_bytes(text, length) else {
            exchange
                .extra_headers
                .push((header::CONTENT_RANGE, header_value(format!("bytes */{length}"))));
            return Err(Reason::RangeNotSatisfiable);
        };
        spans.extend(ranges.iter().map(|range| range.start..range.start + range.length));
    }
    let total = spans
        .iter()
        .fold(0_u64, |sum, span| sum.saturating_add(span.end - span.start));
    match (&spans[..], stored) {
        ([span], _) => {
            let whole = replace(response.body_mut(), Payload::EMPTY);
            *response.body_mut() =
                stored.map_or_else(|| cut(whole, span.clone()), |body| body.read(span.clone(), claim));
            response
                .headers_mut()
                .insert(header::CONTENT_RANGE, header_value(content_range(span, length)));
            response.headers_mut().insert(header::CONTENT_LENGTH, total.into());
        }
        ([_, _, ..], Some(body)) if spans.len() <= MAX_RANGES && total <= length => {
            multipart(response, &spans, body, claim)
        }
        _ => {
            response
                .headers_mut()
                .insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
            return Ok(());
        }
    }
    *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
    Ok(())
}

/// Whether `If-Range` holds, or is absent.
fn is_same_version(request: &HeaderMap, response: &HeaderMap) -> bool {
    match request.get(header::IF_RANGE) {
        Some(tag) if tag.as_bytes().ends_with(b"\"") => response.get(header::ETAG) == Some(tag),
        Some(_) => {
            date(request, header::IF_RANGE).is_some_and(|given| Some(given) == date(response, header::LAST_MODIFIED))
        }
        None => true,
    }
}

fn content_range(span: &Range<u64>, length: u64) -> String {
    format!("bytes {}-{}/{length}", span.start, span.end - 1)
}

/// One span of a body that is still coming.
fn cut(mut whole: Payload, span: Range<u64>) -> Payload {
    let mut position = 0;
    Payload::from_fn(async move || {
        while position < span.end {
            let frame = whole.frame().await.ok_or("the response is shorter than it said")??;
            let data = frame.into_data().unwrap_or_default();
            let within = |offset: u64| offset.saturating_sub(position).min(data.len() as u64) as usize;
            let part = data.slice(within(span.start)..within(span.end));
            position += data.len() as u64;
            if !part.is_empty() {
                return Ok(Some(Frame::data(part)));
            }
        }
        Ok(None)
    })
}

fn multipart(response: &mut Response<Payload>, spans: &[Range<u64>], body: &StoredBody, claim: &Rc<Claim>) {
    let boundary = format!("{:020}", fastrand::u64(..));
    let media_type = header_value(format!("multipart/byteranges; boundary={boundary}"));
    let of_parts = response.headers_mut().insert(header::CONTENT_TYPE, media_type);
    let type_line = of_parts
        .as_ref()
        .and_then(|each| Some(format!("Content-Type: {}\r\n", each.to_str().ok()?)))
        .unwrap_or_default();
    let (mut pieces, mut length) = (Vec::new(), 0);
    for span in spans {
        let head = format!(
            "\r\n--{boundary}\r\n{type_line}Content-Range: {}\r\n\r\n",
            content_range(span, body.length())
        );
        length += head.len() as u64 + (span.end - span.start);
        pieces.extend([Payload::Bytes(head.into()), body.read(span.clone(), claim)]);
    }
    let end = format!("\r\n--{boundary}--\r\n");
    response
        .headers_mut()
        .insert(header::CONTENT_LENGTH, (length + end.len() as u64).into());
    pieces.push(Payload::Bytes(end.into()));
    pieces.reverse();
    *response.body_mut() = Payload::from_fn(async move || {
        while let Some(piece) = pieces.last_mut() {
            match piece.frame().await {
                Some(frame) => return frame.map(Some),
                None => pieces.pop(),
            };
        }
        Ok(None)
    });
}
