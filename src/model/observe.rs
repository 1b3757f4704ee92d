//! What is logged, counted and traced.

use std::any::Any;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::pattern::TextMatcher;
use crate::script::template::Template;

/// The names of the variables that a traced request has.
pub const TRACE_ID: &str = "opentelemetry_trace_id";
pub const SPAN_ID: &str = "opentelemetry_span_id";
pub const TRACEPARENT: &str = "opentelemetry_context_traceparent";

/// The settings of logs and traces that hold for the whole proxy.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub access_log: Option<AccessLog>,
    pub error_log: ErrorLog,
    pub trace_export: TraceExport,
    pub trace_reconciles: bool,
    /// Whether the access log or a span's name reads the response's headers.
    pub reads_response: bool,
}

/// The settings of the log of requests.
#[derive(Clone, Debug)]
pub struct AccessLog {
    pub format: Template,
    pub escape: Escape,
    /// The targets that are not logged. They are compared with the target as the client typed it.
    pub skipped: Vec<TextMatcher>,
    pub subrequests: bool,
    pub destination: LogDestination,
}

/// How a variable's value is written into a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Escape {
    Hex,
    Json,
    /// nginx's `escape=none`, except that a value still cannot start a line of its own.
    LineBreaks,
}

/// The settings of the log in which workers report on requests and connections.
#[derive(Clone, Debug, Default)]
pub struct ErrorLog {
    /// The least severe level that is logged. Without one, `--v` decides.
    pub level: Option<tracing::Level>,
    pub destination: LogDestination,
}

/// Where a log's lines are written.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum LogDestination {
    Stdout,
    #[default]
    Stderr,
    File(PathBuf),
    /// A syslog server over UDP, as `host:port`.
    Syslog(String),
}

/// How spans are exported. What is not set here is left to the `OTEL_*` variables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceExport {
    /// The collector's `host:port`.
    pub collector: Option<String>,
    pub service_name: Option<String>,
    pub sampling: Option<Sampling>,
    pub queue_size: Option<usize>,
    pub batch_size: Option<usize>,
    pub delay: Option<Duration>,
}

/// Which traces are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The share of traces that is kept, from 0 to 1.
    pub ratio: f64,
    /// Whether the client's decision, if it sent one, overrides the ratio.
    pub parent_based: bool,
}

/// The settings of logs and traces for one route. By default it is logged and not traced.
#[derive(Clone, Debug, Default)]
pub struct RouteObservation {
    pub unlogged: bool,
    pub log_rewrites: bool,
    pub tracing: Option<RouteTracing>,
}

impl RouteObservation {
    pub fn without_access_log(&mut self) {
        self.unlogged = true;
    }
}

/// The settings of a route that is traced.
#[derive(Clone, Debug)]
pub struct RouteTracing {
    pub span_name: Option<Template>,
    /// Whether the trace that the client names is continued.
    pub trusts_client: bool,
}

/// What telemetry notes on a request while it runs.
#[derive(Default)]
pub struct Notes {
    /// The open spans. Their type is telemetry's own.
    pub trace: Option<Box<dyn Any>>,
}
