//! The spans of a request: its own, one for each try, and one for each auth subrequest.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue, header};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::CurrentTracer;
use crate::model::exchange::{Exchange, Try};
use crate::model::observe::{SPAN_ID, TRACE_ID, TRACEPARENT};
use crate::model::route::Route;
use crate::model::variable::{Builtin, Variable};

/// Clients choose what is in some attributes.
const LONGEST_ATTRIBUTE: usize = 1024;

struct Trace {
    own: Context,
    tries: Vec<Context>,
    /// The route that asked for the trace; an error page may have replaced it since. A subrequest has none.
    route: Option<Arc<Route>>,
}

pub fn start_request(exchange: &mut Exchange) {
    let Some(tracing) = &exchange.route.observation.tracing else { return };
    let mut parent = Context::new();
    if tracing.trusts_client {
        parent = TraceContextPropagator::new().extract_with_context(&parent, &Incoming(&exchange.headers));
    }
    let builder = SpanBuilder::from_name("").with_kind(SpanKind::Server).with_start_time(wall_time(exchange.started));
    let own = start(builder, &parent);

    let ids = own.span().span_context().clone();
    let (trace, span) = (ids.trace_id(), ids.span_id());
    let traceparent = format!("00-{trace}-{span}-{:02x}", ids.trace_flags());
    for (name, value) in [(TRACE_ID, trace.to_string()), (SPAN_ID, span.to_string()), (TRACEPARENT, traceparent)] {
        exchange.assign(&Variable::Custom(name.into()), value.into_bytes());
    }
    exchange.notes.trace = Some(Box::new(Trace { own, tries: Vec::new(), route: Some(exchange.route.clone()) }));
}

pub fn start_subrequest(parent: &mut Exchange, child: &mut Exchange) {
    if let Some(trace) = noted(parent) {
        let own = start(SpanBuilder::from_name("auth"), &trace.own);
        child.notes.trace = Some(Box::new(Trace { own, tries: Vec::new(), route: None }));
    }
}

pub fn start_try(exchange: &mut Exchange) -> Option<Box<HeaderMap>> {
    let builder = SpanBuilder::from_name("upstream").with_kind(SpanKind::Client);
    let trace = noted(exchange)?;
    let (context, mut headers) = (start(builder, &trace.own), Box::default());
    TraceContextPropagator::new().inject_context(&context, &mut Outgoing(&mut headers));
    trace.tries.push(context);
    Some(headers)
}

pub fn finish(exchange: &mut Exchange) {
    let Some(Ok(trace)) = exchange.notes.trace.take().map(|noted| noted.downcast::<Trace>()) else { return };
    let span = trace.own.span();
    if !span.is_recording() {
        return;
    }
    for (context, attempt) in trace.tries.iter().zip(&exchange.tries) {
        finish_try(context, attempt);
    }
    if let Some(route) = &trace.route {
        let name = route.observation.tracing.as_ref().and_then(|tracing| tracing.span_name.as_ref());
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
        Try { head_received: None, .. } => span.set_status(Status::error("no response")),
        Try { status: 500.., .. } => span.set_status(Status::error("")),
        _ => {}
    }
    span.end_with_timestamp(attempt.finished.map_or_else(SystemTime::now, |took| wall_time(attempt.started + took)));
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
    ];
    let agent = exchange.headers.get(header::USER_AGENT).map_or(&[][..], HeaderValue::as_bytes);
    (variables.into_iter().map(|(key, variable)| (key, text(&exchange.builtin(variable)))))
        .chain([("url.path", text(exchange.target.path().as_bytes())), ("user_agent.original", text(agent))])
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| KeyValue::new(key, value))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_ATTRIBUTE)]).into_owned()
}

fn start(builder: SpanBuilder, parent: &Context) -> Context {
    parent.with_span(CurrentTracer.build_with_context(builder, parent))
}

fn noted(exchange: &mut Exchange) -> Option<&mut Trace> {
    exchange.notes.trace.as_mut()?.downcast_mut()
}

fn wall_time(instant: Instant) -> SystemTime {
    SystemTime::now() - instant.elapsed()
}

struct Incoming<'a>(&'a HeaderMap);

impl Extractor for Incoming<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}

struct Outgoing<'a>(&'a mut HeaderMap);

impl Injector for Outgoing<'_> {
    fn set(&mut self, name: &str, value: String) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            && !value.is_empty()
        {
            self.0.insert(name, value);
        }
    }
}
