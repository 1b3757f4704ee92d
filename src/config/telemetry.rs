//! The settings of logs and traces.

use std::time::Duration;

use super::snippets::GlobalSnippets;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::model::observe::{
    AccessLog, ErrorLog, Escape, LogDestination, Observation, RouteObservation, RouteTracing, Sampling, TraceExport,
};
use crate::script::map::Map;
use crate::script::variable::Variable;
use crate::settings::table::telemetry::*;
use crate::settings::{Settings, Values};

/// Reads the settings of logs and traces that hold for the whole proxy.
pub fn global(settings: &Settings, snippets: &GlobalSnippets, diagnostics: &mut Vec<Diagnostic>) -> Observation {
    let syslog = syslog(settings, diagnostics);
    let access_log = access_log(settings, syslog.clone());
    let templates = access_log
        .iter()
        .map(|log| &log.format)
        .chain(settings.get(&OPENTELEMETRY_OPERATION_NAME));
    let maps_read_response = snippets.definitions.maps.values().any(Map::reads_response);
    let reads_response = templates
        .flat_map(|template| template.variables())
        .any(|variable| variable.reads_response() || (maps_read_response && matches!(variable, Variable::Custom(_))));
    Observation {
        reads_response,
        access_log,
        error_log: ErrorLog {
            level: settings.get(&ERROR_LOG_LEVEL).copied(),
            destination: syslog
                .or(settings.value(&ERROR_LOG_PATH))
                .unwrap_or(LogDestination::Stderr),
        },
        trace_export: trace_export(settings),
        trace_reconciles: traced_by_fields(settings),
    }
}

/// Reads whether and how one route is logged and traced.
pub fn route(settings: &Settings, is_default_backend: bool) -> RouteObservation {
    let logged = if is_default_backend {
        &ENABLE_ACCESS_LOG_FOR_DEFAULT_BACKEND
    } else {
        &ENABLE_ACCESS_LOG
    };
    RouteObservation {
        unlogged: !settings.value(logged),
        log_rewrites: settings.value(&ENABLE_REWRITE_LOG),
        tracing: route_tracing(settings),
    }
}

fn syslog(settings: &Settings, diagnostics: &mut Vec<Diagnostic>) -> Option<LogDestination> {
    if !settings.value(&ENABLE_SYSLOG) {
        return None;
    }
    let host = settings.value(&SYSLOG_HOST);
    if host.is_empty() {
        let cause = "there is no syslogHost, so the logs stay where they were";
        diagnostics.push(Diagnostic::warning(
            Code::Incomplete,
            "spec.enableSyslog",
            cause,
            "set syslogHost",
        ));
        return None;
    }
    Some(LogDestination::Syslog(format!(
        "{host}:{}",
        settings.value(&SYSLOG_PORT)
    )))
}

fn access_log(settings: &Settings, syslog: Option<LogDestination>) -> Option<AccessLog> {
    if settings.value(&DISABLE_ACCESS_LOG) || settings.value(&DISABLE_HTTP_ACCESS_LOG) {
        return None;
    }
    let path = settings
        .value(&HTTP_ACCESS_LOG_PATH)
        .or(settings.value(&ACCESS_LOG_PATH));
    Some(AccessLog {
        format: settings.value(&LOG_FORMAT_UPSTREAM),
        escape: match (
            settings.value(&LOG_FORMAT_ESCAPE_NONE),
            settings.value(&LOG_FORMAT_ESCAPE_JSON),
        ) {
            (true, _) => Escape::LineBreaks,
            (_, true) => Escape::Json,
            _ => Escape::Hex,
        },
        skipped: settings.value(&SKIP_ACCESS_LOG_URLS),
        subrequests: settings.value(&ENABLE_AUTH_ACCESS_LOG),
        destination: syslog.or(path).unwrap_or(LogDestination::Stdout),
    })
}

/// Reads where and how spans are exported. It leaves out the fields' defaults, which rank below the `OTEL_*` variables.
fn trace_export(settings: &Settings) -> TraceExport {
    let fields = settings.fields;
    let host = fields.get(&OTLP_COLLECTOR_HOST).filter(|host| !host.is_empty());
    let chooses_sampler = fields.get(&OTEL_SAMPLER).is_some() || fields.get(&OTEL_SAMPLER_PARENT_BASED).is_some();
    TraceExport {
        collector: host.map(|host| format!("{host}:{}", settings.value(&OTLP_COLLECTOR_PORT))),
        service_name: fields.get(&OTEL_SERVICE_NAME).filter(|name| !name.is_empty()).cloned(),
        sampling: if chooses_sampler {
            Some(Sampling {
                ratio: match settings.value(&OTEL_SAMPLER) {
                    SamplerName::AlwaysOn => 1.0,
                    SamplerName::AlwaysOff => 0.0,
                    SamplerName::TraceIdRatioBased => settings.value(&OTEL_SAMPLER_RATIO),
                },
                parent_based: settings.value(&OTEL_SAMPLER_PARENT_BASED),
            })
        } else {
            None
        },
        queue_size: fields.get(&OTEL_MAX_QUEUE_SIZE).map(|size| *size as usize),
        batch_size: fields.get(&OTEL_MAX_EXPORT_BATCH_SIZE).map(|size| *size as usize),
        delay: fields
            .get(&OTEL_SCHEDULE_DELAY_MILLIS)
            .copied()
            .map(Duration::from_millis),
    }
}

fn traced_by_fields(settings: &Settings) -> bool {
    [&ENABLE_OPENTELEMETRY, &ENABLE_OPENTRACING]
        .into_iter()
        .any(|switch| settings.fields.get(switch) == Some(&true))
}

/// Whether the annotations turn tracing on or off. It is `None` if they say nothing.
pub fn annotated_switch(annotations: &Values) -> Option<bool> {
    annotations
        .get(&ENABLE_OPENTELEMETRY)
        .or(annotations.get(&ENABLE_OPENTRACING))
        .copied()
}

fn route_tracing(settings: &Settings) -> Option<RouteTracing> {
    // The other two annotations are read only when the Ingress itself asks for traces (`opentelemetry/main.go`).
    let settings = match annotated_switch(settings.annotations) {
        Some(true) => *settings,
        None if traced_by_fields(settings) => Settings::global(settings.fields),
        _ => return None,
    };
    Some(RouteTracing {
        span_name: settings
            .get(&OPENTELEMETRY_OPERATION_NAME)
            .filter(|name| !name.parts().is_empty())
            .cloned(),
        trusts_client: settings.value(&OPENTELEMETRY_TRUST_INCOMING_SPAN),
    })
}
