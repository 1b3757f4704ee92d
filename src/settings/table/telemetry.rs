//! Logs and traces.

use std::net::Ipv6Addr;

use schemars::{Schema, json_schema};
use serde_json::Value as Json;
use tracing::Level;

use crate::base::pattern::TextMatcher;
use crate::model::observe::LogDestination;
use crate::script::template::Template;
use crate::settings::declaration::OnInvalid::Ignore;
use crate::settings::declaration::Risk::{Low, Medium};
use crate::settings::declaration::{Declaration, Kind, key, settings};
use crate::settings::kinds::{Bool, Count, List, TEMPLATE, TEXT, Text};

const DEFAULT_FORMAT: &str = "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \
    \"$http_referer\" \"$http_user_agent\" $request_length $request_time [$proxy_upstream_name] \
    [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time \
    $upstream_status $req_id";
const SYSLOG_DEFAULT_PORT: u64 = 514;

const PORT: Count = Count(1, 65535);
const FORMAT: Text<Template> = Text::new("text, in which $name is a variable", parse_format);
const URL_MATCHER: Text<TextMatcher> = Text::new("a path with its query, or ~ and a regex", TextMatcher::parse);
const HOST: Text<String> = Text::new("a host name or an IP address", parse_host).matching(r"^[\]\[A-Za-z0-9_.:-]*$");
pub(super) const DESTINATION: Text<Option<LogDestination>> =
    Text::new("an absolute path, or syslog:server=HOST:PORT", parse_destination);
const LEVEL: Text<Level> = Text::new("debug, info, notice, warn, error, crit, alert or emerg", parse_level)
    .matching("^(debug|info|notice|warn|error|crit|alert|emerg)$");
const SAMPLER: Text<SamplerName> = Text::new("AlwaysOn, AlwaysOff or TraceIdRatioBased", parse_sampler)
    .matching("^(AlwaysOn|AlwaysOff|TraceIdRatioBased)$");

settings! {
    /// Turns the access log off.
    DISABLE_ACCESS_LOG: Bool = Bool, key("disable-access-log").default("false").field("disableAccessLog");
    /// Turns the access log of HTTP requests off.
    DISABLE_HTTP_ACCESS_LOG: Bool = Bool, key("disable-http-access-log").default("false").field("disableHTTPAccessLog");
    /// With false, the Ingress's requests are not logged. It cannot undo disableAccessLog.
    ENABLE_ACCESS_LOG: Bool = Bool, key("enable-access-log").default("true").annotation(Low, Ignore);
    /// Logs the requests that match no Ingress.
    ENABLE_ACCESS_LOG_FOR_DEFAULT_BACKEND: Bool = Bool,
        key("enable-access-log-for-default-backend").default("false").field("enableAccessLogForDefaultBackend");
    /// Logs the requests to an authentication service.
    ENABLE_AUTH_ACCESS_LOG: Bool = Bool, key("enable-auth-access-log").default("false").field("enableAuthAccessLog");
    /// The line that the access log has for each request.
    LOG_FORMAT_UPSTREAM: Text<Template> = FORMAT,
        key("log-format-upstream").default(DEFAULT_FORMAT).field("logFormatUpstream");
    /// Escapes the values in the access log for use in JSON strings.
    LOG_FORMAT_ESCAPE_JSON: Bool = Bool, key("log-format-escape-json").default("false").field("logFormatEscapeJSON");
    /// Escapes only line breaks in the access log. It overrules logFormatEscapeJSON.
    LOG_FORMAT_ESCAPE_NONE: Bool = Bool, key("log-format-escape-none").default("false").field("logFormatEscapeNone");
    /// Requests for these are not logged.
    SKIP_ACCESS_LOG_URLS: List<Text<TextMatcher>> = List(URL_MATCHER),
        key("skip-access-log-urls").field("skipAccessLogURLs");
    /// Where the access log goes.
    ACCESS_LOG_PATH: Text<Option<LogDestination>> = DESTINATION,
        key("access-log-path").default("/dev/stdout").field("accessLogPath");
    /// Where the access log of HTTP requests goes, in place of accessLogPath.
    HTTP_ACCESS_LOG_PATH: Text<Option<LogDestination>> = DESTINATION,
        key("http-access-log-path").field("httpAccessLogPath");
    /// Where messages about requests and connections go.
    ERROR_LOG_PATH: Text<Option<LogDestination>> = DESTINATION,
        key("error-log-path").default("/dev/stderr").field("errorLogPath");
    /// The least severe messages about requests and connections that are logged. Unset, it is notice, or debug with --v=5.
    ERROR_LOG_LEVEL: Text<Level> = LEVEL, key("error-log-level").field("errorLogLevel");
    /// Logs each rewrite of the Ingress's requests to the error log.
    ENABLE_REWRITE_LOG: Bool = Bool, key("enable-rewrite-log").default("false").annotation(Low, Ignore);
    /// Sends the access log and the error log to syslogHost over UDP.
    ENABLE_SYSLOG: Bool = Bool, key("enable-syslog").default("false").field("enableSyslog");
    /// The syslog server.
    SYSLOG_HOST: Text<String> = HOST, key("syslog-host").field("syslogHost");
    /// The syslog server's UDP port.
    SYSLOG_PORT: Count = PORT, key("syslog-port").default("514").field("syslogPort");

    /// Traces requests. The field also traces reconciles.
    ENABLE_OPENTELEMETRY: Bool = Bool,
        key("enable-opentelemetry").default("false").annotation(Low, Ignore).route_field("enableOpentelemetry");
    /// The older name of the switch for traces. They go out by OTLP all the same.
    ENABLE_OPENTRACING: Bool = Bool,
        key("enable-opentracing").default("false").annotation(Low, Ignore).not_in_policy().route_field("enableOpentracing");
    /// The name of a request's span. The annotation takes no variables, and counts only beside enable-opentelemetry: "true".
    OPENTELEMETRY_OPERATION_NAME: Text<Template> = TEMPLATE,
        key("opentelemetry-operation-name").annotation(Medium, Ignore).field("opentelemetryOperationName");
    /// Continues the trace in a client's traceparent header. The annotation counts only beside enable-opentelemetry: "true".
    OPENTELEMETRY_TRUST_INCOMING_SPAN: Bool = Bool,
        key("opentelemetry-trust-incoming-span").default("true").annotation(Low, Ignore).route_field("opentelemetryTrustIncomingSpan");
    /// The collector that takes OTLP over gRPC. Unset, OTEL_EXPORTER_OTLP_ENDPOINT names it.
    OTLP_COLLECTOR_HOST: Text<String> = HOST, key("otlp-collector-host").field("otlpCollectorHost");
    /// The port of otlpCollectorHost.
    OTLP_COLLECTOR_PORT: Count = PORT, key("otlp-collector-port").default("4317").field("otlpCollectorPort");
    /// The service.name of spans.
    OTEL_SERVICE_NAME: Text<String> = TEXT, key("otel-service-name").default("nginx").field("otelServiceName");
    /// Which traces are kept.
    OTEL_SAMPLER: Text<SamplerName> = SAMPLER, key("otel-sampler").default("AlwaysOn").field("otelSampler");
    /// The share of traces that TraceIdRatioBased keeps.
    OTEL_SAMPLER_RATIO: Ratio = Ratio, key("otel-sampler-ratio").default("0.01").field("otelSamplerRatio");
    /// Lets the sampling decision in a client's traceparent overrule otelSampler.
    OTEL_SAMPLER_PARENT_BASED: Bool = Bool,
        key("otel-sampler-parent-based").default("true").field("otelSamplerParentBased");
    /// How many spans may wait to be sent. More are dropped.
    OTEL_MAX_QUEUE_SIZE: Count = Count(1, 1_000_000), key("otel-max-queuesize").default("2048").field("otelMaxQueueSize");
    /// How many spans are sent at once.
    OTEL_MAX_EXPORT_BATCH_SIZE: Count = Count(1, 1_000_000),
        key("otel-max-export-batch-size").default("512").field("otelMaxExportBatchSize");
    /// How many milliseconds a span may wait for its batch to fill.
    OTEL_SCHEDULE_DELAY_MILLIS: Count = Count(1, 3_600_000),
        key("otel-schedule-delay-millis").default("5000").field("otelScheduleDelayMillis");
}

const COLLECTOR: &str = "Traces go out by OTLP only: use otlpCollectorHost and otlpCollectorPort";
const SERVICE: &str = "Traces go out by OTLP only: use otelServiceName";
const SAMPLING: &str = "Traces go out by OTLP only: use otelSampler, otelSamplerRatio and otelSamplerParentBased";
const SPAN_NAME: &str = "Traces go out by OTLP only: use opentelemetryOperationName";
const PROPAGATION: &str = "Traces go out by OTLP only, to otlpCollectorHost, and are passed on in W3C's traceparent";

pub static UNSUPPORTED: &[Declaration] = &[
    key("access-log-params")
        .config_map()
        .unsupported("Lines are always buffered, and never compressed"),
    key("opentracing-trust-incoming-span")
        .annotation(Low, Ignore)
        .config_map()
        .unsupported("Use opentelemetry-trust-incoming-span, or the field opentelemetryTrustIncomingSpan"),
    key("opentracing-operation-name").config_map().unsupported(SPAN_NAME),
    key("opentracing-location-operation-name")
        .config_map()
        .unsupported(SPAN_NAME),
    key("zipkin-collector-host").config_map().unsupported(COLLECTOR),
    key("zipkin-collector-port").config_map().unsupported(COLLECTOR),
    key("zipkin-service-name").config_map().unsupported(SERVICE),
    key("zipkin-sample-rate").config_map().unsupported(SAMPLING),
    key("jaeger-collector-host").config_map().unsupported(COLLECTOR),
    key("jaeger-collector-port").config_map().unsupported(COLLECTOR),
    key("jaeger-endpoint").config_map().unsupported(COLLECTOR),
    key("jaeger-service-name").config_map().unsupported(SERVICE),
    key("jaeger-sampler-type").config_map().unsupported(SAMPLING),
    key("jaeger-sampler-param").config_map().unsupported(SAMPLING),
    key("jaeger-sampler-host").config_map().unsupported(SAMPLING),
    key("jaeger-sampler-port").config_map().unsupported(SAMPLING),
    key("jaeger-propagation-format").config_map().unsupported(PROPAGATION),
    key("jaeger-trace-context-header-name")
        .config_map()
        .unsupported(PROPAGATION),
    key("jaeger-debug-header").config_map().unsupported(PROPAGATION),
    key("jaeger-baggage-header").config_map().unsupported(PROPAGATION),
    key("jaeger-trace-baggage-header-prefix")
        .config_map()
        .unsupported(PROPAGATION),
    key("datadog-collector-host").config_map().unsupported(COLLECTOR),
    key("datadog-collector-port").config_map().unsupported(COLLECTOR),
    key("datadog-service-name").config_map().unsupported(SERVICE),
    key("datadog-environment")
        .config_map()
        .unsupported("Traces go out by OTLP only: put deployment.environment.name in OTEL_RESOURCE_ATTRIBUTES"),
    key("datadog-operation-name-override")
        .config_map()
        .unsupported(SPAN_NAME),
    key("datadog-priority-sampling").config_map().unsupported(SAMPLING),
    key("datadog-sample-rate").config_map().unsupported(SAMPLING),
];

/// ingress-nginx puts the format between single quotes in nginx's configuration, so nginx's escapes work in it.
pub(super) fn unescape_format(text: &str) -> String {
    let unescape = |piece: &str| {
        let escapes = [
            ("\\\"", "\""),
            ("\\'", "'"),
            ("\\t", "\t"),
            ("\\r", "\r"),
            ("\\n", "\n"),
        ];
        escapes.iter().fold(piece.to_owned(), |piece, (escape, meaning)| {
            piece.replace(escape, meaning)
        })
    };
    text.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\")
}

/// Parses a log format. It may use the variables of the global snippets, which is checked once the whole spec is read.
fn parse_format(text: &str) -> Result<Template, String> {
    Template::parse_with(&unescape_format(text), &|_| true)
}

/// Parses a host name or address. An IPv6 address gains brackets, so that a port can follow.
fn parse_host(text: &str) -> Result<String, String> {
    if let Ok(address) = text.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        return Ok(format!("[{address}]"));
    }
    let is_name = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
    if is_name {
        Ok(text.into())
    } else {
        Err(format!("{text:?} is not a host without a scheme or a port"))
    }
}

/// Parses where a log goes. Empty text leaves the default.
fn parse_destination(text: &str) -> Result<Option<LogDestination>, String> {
    if let Some(server) = text.strip_prefix("syslog:server=") {
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if !server.ends_with(']') => (host, PORT.parse(port)?),
            _ => (server, SYSLOG_DEFAULT_PORT),
        };
        return Ok(Some(LogDestination::Syslog(format!("{}:{port}", parse_host(host)?))));
    }
    // ingress-nginx's image links its two log files to the standard streams.
    Ok(Some(match text {
        "" => return Ok(None),
        "/dev/stdout" | "/proc/self/fd/1" | "/var/log/nginx/access.log" => LogDestination::Stdout,
        "stderr" | "/dev/stderr" | "/proc/self/fd/2" | "/var/log/nginx/error.log" => LogDestination::Stderr,
        path if path.starts_with('/') => LogDestination::File(path.into()),
        _ => return Err(format!("{text:?} is not an absolute path")),
    }))
}

fn parse_level(text: &str) -> Result<Level, String> {
    match text {
        "debug" => Ok(Level::DEBUG),
        "info" | "notice" => Ok(Level::INFO),
        "warn" => Ok(Level::WARN),
        "error" | "crit" | "alert" | "emerg" => Ok(Level::ERROR),
        _ => Err(format!("{text:?} is not a log level")),
    }
}

#[derive(Clone, Copy, Default)]
pub enum SamplerName {
    #[default]
    AlwaysOn,
    AlwaysOff,
    TraceIdRatioBased,
}

fn parse_sampler(text: &str) -> Result<SamplerName, String> {
    match text {
        "AlwaysOn" => Ok(SamplerName::AlwaysOn),
        "AlwaysOff" => Ok(SamplerName::AlwaysOff),
        "TraceIdRatioBased" => Ok(SamplerName::TraceIdRatioBased),
        _ => Err(format!("{text:?} is not a sampler")),
    }
}

pub struct Ratio;

impl Kind for Ratio {
    type Value = f64;

    fn expects(&self) -> String {
        "a number from 0 to 1".into()
    }

    fn parse(&self, text: &str) -> Result<f64, String> {
        let ratio = text.trim().parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        ratio.ok_or_else(|| format!("{text:?} is not {}", self.expects()))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "number", "minimum": 0, "maximum": 1})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_has_nginx_escapes() {
        assert_eq!(parse_format(r#"\"a\"\tb\\n"#), Ok(Template::literal("\"a\"\tb\\n")));
        assert!(parse_format("$opentelemetry_trace_id $namespace").is_ok());
    }

    #[test]
    fn destinations_are_spelled_as_in_nginx() {
        let syslog = |address: &str| Ok(Some(LogDestination::Syslog(address.into())));
        assert_eq!(parse_destination("syslog:server=logs"), syslog("logs:514"));
        assert_eq!(parse_destination("syslog:server=[::1]"), syslog("[::1]:514"));
        assert_eq!(parse_destination("syslog:server=[::1]:5140"), syslog("[::1]:5140"));
        assert_eq!(
            parse_destination("/var/log/nginx/access.log"),
            Ok(Some(LogDestination::Stdout))
        );
        assert!(parse_destination("access.log").is_err());
        assert!(parse_destination("syslog:server=logs,tag=web").is_err());
    }
}
