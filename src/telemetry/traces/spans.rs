//! The spans of a request: its own, one for each try, and one for each auth subrequest.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use http::{HeaderMap, HeaderValue, header};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};

use super::{CurrentTracer, propagation};
use crate::engine::exchange::{Exchange, Try};
use crate::model::observe::{SPAN_ID, TRACE_ID, TRACEPARENT};
use crate::model::route::Route;
use crate::script::variable::{Builtin, Variable};

/// Clients choose what is in some attributes.
const MAX_ATTRIBUTE_LENGTH: usize = 1024;

struct Trace {
    own: Context,
    tries: Vec<Context>,
    /// The route that asked for the trace; an error page may have replaced it since. A subrequest has none.
    route: Option<Arc<Route>>,
}

pub fn start_request(exchange: &mut Exchange) {
    let Some(tracing) = &exchange.route.observation.tracing else {
        return;
    };
    let parent = if tracing.trusts_client {
        propagation::parent(&exchange.headers)
    } else {
        Context::new()
    };
    let builder = SpanBuilder::from_name("")
        .with_kind(SpanKind::Server)
        .with_start_time(wall_time(exchange.started));
    let own = start(builder, &parent);

    let ids = own.span().span_context().clone();
    let (trace, span) = (ids.trace_id(), ids.span_id());
    let traceparent = propagation::traceparent(&own);
    for (name, value) in [
        (TRACE_ID, trace.to_string()),
        (SPAN_ID, span.to_string()),
        (TRACEPARENT, traceparent),
    ] {
        exchange.assign(&Variable::Custom(name.into()), value.into_bytes());
    }
    exchange.notes.trace = Some(Box::new(Trace {
        own,
        tries: Vec::new(),
        route: Some(exchange.route.shared().clone()),
    }));
}

pub fn start_subrequest(parent: &mut Exchange, child: &mut Exchange) {
    if let Some(trace) = trace_of(parent) {
        let own = start(SpanBuilder::from_name("auth"), &trace.own);
        child.notes.trace = Some(Box::new(Trace {
            own,
            tries: Vec::new(),
            route: None,
        }));
    }
}

pub fn start_try(exchange: &mut Exchange) -> Option<Box<HeaderMap>> {
    let builder = SpanBuilder::from_name("upstream").with_kind(SpanKind::Client);
    let trace = trace_of(exchange)?;
    let context = start(builder, &trace.own);
    let headers = Box::new(propagation::headers(&context));
    trace.tries.push(context);
    Some(headers)
}

pub fn finish(exchange: &mut Exchange) {
    let Some(Ok(trace)) = exchange.notes.trace.take().map(|trace| trace.downcast::<Trace>()) else {
        return;
    };
    let span = trace.own.span();
    if !span.is_recording() {
        return;
    }
    for (context, attempt) in trace.tries.iter().zip(&exchange.tries) {
        finish_try(context, attempt);
    }
    if let Some(route) = &trace.route {
        let name = route
            .observation
            .tracing
            .as_ref()
            .and_then(|tracing| tracing.span_name.as_ref());
        span.update_name(name.map_or_else(|| default_name(exchange), |name| text(&name.render(exchange))));
        span.set_attributes(request_attributes(exchange));
    }
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(exchange.status)));
    if exchange.status >= 500 {
        span.set_status(Status::error(""));
    }
    span.end();
}

fn finish_try(context: &Context, attempt: &Try) {
    let span = context.span();
    span.set_attributes([
        KeyValue::new("server.address", attempt.address.ip().to_string()),
        KeyValue::new("server.port", i64::from(attempt.address.port())),
    ]);
    if attempt.head_received.is_some() {
        span.set_attribute(KeyValue::new("http.response.status_code", i64::from(attempt.status)));
    }
    match attempt {
        Try { connected: None, .. } => span.set_status(Status::error("no connection")),
        Try {
            head_received: None, ..
        } => span.set_status(Status::error("no response")),
        Try { status: 500.., .. } => span.set_status(Status::error("")),
        _ => {}
    }
    span.end_with_timestamp(
        attempt
            .finished
            .map_or_else(SystemTime::now, |took| wall_time(attempt.started + took)),
    );
}

fn default_name(exchange: &Exchange) -> String {
    let path = exchange.origin.as_ref().map_or("", |origin| &origin.path);
    text(format!("{} {path}", exchange.method).trim_end().as_bytes())
}

/// The query is left out, since it often holds tokens.
fn request_attributes(exchange: &Exchange) -> impl Iterator<Item = KeyValue> {
    let variables = [
        ("http.request.method", Builtin::RequestMethod),
        ("http.route", Builtin::LocationPath),
        ("url.scheme", Builtin::Scheme),
        ("server.address", Builtin::Host),
        ("client.address", Builtin::RemoteAddr),
        ("tidegate.namespace", Builtin::Namespace),
        ("tidegate.ingress", Builtin::IngressName),
        ("tidegate.service", Builtin::ServiceName),
        ("tidegate.request_id", Builtin::ReqId),
        ("tidegate.reason", Builtin::TidegateReason),
    ];
    let agent = exchange
        .headers
        .get(header::USER_AGENT)
        .map_or(&[][..], HeaderValue::as_bytes);
    (variables
        .into_iter()
        .map(|(key, variable)| (key, text(&exchange.builtin(variable)))))
    .chain([
        ("url.path", text(exchange.target.path().as_bytes())),
        ("user_agent.original", text(agent)),
    ])
    .filter(|(_, value)| !value.is_empty())
    .map(|(key, value)| KeyValue::new(key, value))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_ATTRIBUTE_LENGTH)]).into_owned()
}

fn start(builder: SpanBuilder, parent: &Context) -> Context {
    parent.with_span(CurrentTracer.build_with_context(builder, parent))
}

fn trace_of(exchange: &mut Exchange) -> Option<&mut Trace> {
    exchange.notes.trace.as_mut()?.downcast_mut()
}

fn wall_time(instant: Instant) -> SystemTime {
    SystemTime::now() - instant.elapsed()
}
