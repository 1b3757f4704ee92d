//! Which filters a response's body goes through, and what that does to its headers.

use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Version, header};

use crate::base::headers::{entries, header_value, number};
use crate::engine::exchange::Exchange;
use crate::model::route::body_filters::Compression;
use crate::proxy::bodies::compress::Coding;
use crate::proxy::bodies::filtered::{self, Filter};
use crate::proxy::bodies::response::Payload;
use crate::proxy::bodies::substitute::Substitute;
use crate::proxy::budgets::Hold;
use crate::proxy::downstream::request::ActiveRequest;
use crate::telemetry::budgets::{Remedy, Resource};

/// Applies the route's `sub_filter`, if the response has a body of one of its types.
pub(super) fn substitute(active: &ActiveRequest, head: &mut Parts, payload: Payload) -> Payload {
    let exchange = &*active.exchange;
    let Some(substitution) = &exchange.route.filters.substitution else {
        return payload;
    };
    let is_empty =
        number(&head.headers, &header::CONTENT_LENGTH) == Some(0) || matches!(exchange.status, 101 | 204 | 304);
    if is_empty || substitution.pairs.is_empty() || !substitution.types.cover(&head.headers) {
        return payload;
    }
    if !substitution.keep_last_modified {
        head.headers.remove(header::LAST_MODIFIED);
        head.headers.remove(header::ETAG);
    }
    let pairs = substitution
        .pairs
        .iter()
        .map(|(find, put)| (find.render(exchange).into(), put.render(exchange).into()));
    let filter = Substitute::new(pairs.collect(), substitution.every_time);
    let mut hold = Hold::new(&active.claim);
    hold.set(filter.cost());
    apply_filter(active, &mut head.headers, payload, Box::new(filter), hold)
}

/// Compresses the body, if the route, the response and the client allow that. Brotli comes before gzip, and
/// without memory to spare for either the body goes as it is.
pub(super) fn compress(active: &ActiveRequest, head: &mut Parts, payload: Payload) -> Payload {
    let exchange = &*active.exchange;
    let (filters, headers) = (&exchange.route.filters, &mut head.headers);
    let is_encoded = |headers: &HeaderMap| {
        headers
            .get(header::CONTENT_ENCODING)
            .is_some_and(|coding| !coding.is_empty())
    };
    if (filters.brotli.is_none() && filters.gzip.is_none())
        || !matches!(exchange.status, 200 | 403 | 404)
        || exchange.method == Method::HEAD
        || is_encoded(headers)
    {
        return payload;
    }
    let length = number(headers, &header::CONTENT_LENGTH);
    let suits = |each: &&Compression| {
        each.enabled && length.is_none_or(|length| length >= each.min_length) && each.types.cover(headers)
    };
    let (brotli, gzip) = (
        filters.brotli.as_deref().filter(suits),
        filters.gzip.as_deref().filter(suits),
    );
    if brotli.iter().chain(&gzip).any(|each| each.vary) {
        headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    }
    let agent = exchange
        .headers
        .get(header::USER_AGENT)
        .map_or(&[][..], HeaderValue::as_bytes);
    let is_fit = |gzip: &Compression| {
        exchange.version != Version::HTTP_10
            && gzip
                .unfit_agents
                .as_ref()
                .is_none_or(|unfit| unfit.is_match(agent, &exchange.match_budget) == Ok(false))
    };
    let codings = [
        brotli
            .filter(|_| accepts(exchange, "br"))
            .map(|brotli| Coding::Brotli(brotli.level)),
        gzip.filter(|gzip| accepts(exchange, "gzip") && is_fit(gzip))
            .map(|gzip| Coding::Gzip(gzip.level)),
    ];
    let mut hold = Hold::new(&active.claim);
    for coding in codings.into_iter().flatten() {
        if hold.try_set(coding.cost()) {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
            return apply_filter(active, headers, payload, coding.encoder(), hold);
        }
    }
    if codings.iter().any(Option::is_some) {
        active.claim.accounts.report(Resource::Memory, Remedy::Uncompressed);
    }
    payload
}

fn accepts(exchange: &Exchange, coding: &str) -> bool {
    entries(&exchange.headers, header::ACCEPT_ENCODING).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
        let weight = weight
            .trim()
            .strip_prefix(['q', 'Q'])
            .and_then(|rest| rest.strip_prefix('=')?.parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case(coding) && weight.is_some_and(|weight| weight > 0.0)
    })
}

/// Passes the body through a filter, and removes or weakens the headers that describe its exact bytes.
fn apply_filter(
    active: &ActiveRequest,
    headers: &mut HeaderMap,
    payload: Payload,
    filter: Box<dyn Filter>,
    hold: Hold,
) -> Payload {
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::ACCEPT_RANGES);
    if let Some(tag) = headers.remove(header::ETAG) {
        if tag.as_bytes().starts_with(b"W/") {
            headers.insert(header::ETAG, tag);
        } else if tag.as_bytes().starts_with(b"\"") {
            headers.insert(header::ETAG, header_value([b"W/", tag.as_bytes()].concat()));
        }
    }
    filtered::through(payload, filter, active.downstream.worker.clone(), hold)
}
