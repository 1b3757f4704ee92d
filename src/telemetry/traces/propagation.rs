//! The headers of W3C Trace Context.

use std::collections::HashMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
const RANDOM_FLAG: u8 = 0x02;

/// Marks a context whose trace id the client says is random. Whoever keeps the id must keep that flag, but the SDK
/// clears it.
struct IsRandom;

/// The context of the span that the client names. It is empty unless the headers name a valid one.
pub fn parent(headers: &HeaderMap) -> Context {
    let lines = |name| headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    let Some(traceparent) = lines(TRACEPARENT).next() else {
        return Context::new();
    };
    let tracestate = lines(TRACESTATE).collect::<Vec<_>>().join(",");
    let fields: HashMap<String, String> = [
        (TRACEPARENT.into(), traceparent.into()),
        (TRACESTATE.into(), tracestate),
    ]
    .into();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &fields);
    let flags = traceparent
        .split('-')
        .nth(3)
        .and_then(|flags| u8::from_str_radix(flags, 16).ok())
        .unwrap_or(0);
    if context.has_active_span() && flags & RANDOM_FLAG != 0 {
        context.with_value(IsRandom)
    } else {
        context
    }
}

/// The value of the `traceparent` header for the context's span.
pub fn traceparent(context: &Context) -> String {
    let span = context.span();
    let ids = span.span_context();
    let mut flags = ids.trace_flags().to_u8();
    if context.get::<IsRandom>().is_some() {
        flags |= RANDOM_FLAG;
    }
    format!("00-{}-{}-{flags:02x}", ids.trace_id(), ids.span_id())
}

/// The headers that make a backend's span a child of the context's.
pub fn headers(context: &Context) -> HeaderMap {
    let span = context.span();
    let ids = span.span_context();
    let fields = [
        (TRACEPARENT, traceparent(context)),
        (TRACESTATE, ids.trace_state().header()),
    ];
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        if ids.is_valid()
            && !value.is_empty()
            && let Ok(value) = HeaderValue::try_from(value)
        {
            headers.append(HeaderName::from_static(name), value);
        }
    }
    headers
}
