//! Sampling and batching. A field beats an `OTEL_*` variable, which beats the default.

use std::sync::Once;
use std::time::Duration;

use anyhow::bail;
use opentelemetry::trace::{SpanBuilder, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider, Span};
use percent_encoding::percent_decode_str;

use super::exporter::Exporter;
use crate::model::observe::{Sampling, TraceExport};

const DEFAULT_SERVICE_NAME: &str = "nginx";
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Pipeline {
    pub export: TraceExport,
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    /// Why spans go nowhere. It matters only once there is a span, so it is said then.
    problem: Option<String>,
    problem_logged: Once,
}

impl Pipeline {
    pub fn new(export: &TraceExport) -> Self {
        let mut provider = SdkTracerProvider::builder().with_resource(resource(export));
        if let Some(sampling) = export.sampling.or_else(sampling_of_variables) {
            provider = provider.with_sampler(sampler(sampling));
        }
        let (provider, problem) = match processor(export) {
            Ok(processor) => (provider.with_span_processor(processor).build(), None),
            Err(problem) => (provider.build(), Some(problem.to_string())),
        };
        let tracer = provider.tracer(env!("CARGO_PKG_NAME"));
        Self {
            export: export.clone(),
            provider,
            tracer,
            problem,
            problem_logged: Once::new(),
        }
    }

    pub fn start(&self, builder: SpanBuilder, parent: &Context) -> Span {
        if let Some(cause) = &self.problem {
            self.problem_logged
                .call_once(|| tracing::warn!(cause, "traces are passed on, but no spans are exported"));
        }
        self.tracer.build_with_context(builder, parent)
    }

    pub fn shutdown(&self) {
        if let Err(error) = self.provider.shutdown_with_timeout(SHUTDOWN_TIMEOUT) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The SDK reads the same variable, but leaves escapes such as `%2C` in it.
fn resource(export: &TraceExport) -> Resource {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let listed = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let pairs = listed.split(',').filter_map(|pair| pair.split_once('='));
    let name = export.service_name.clone().or_else(|| variable("OTEL_SERVICE_NAME"));
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name(DEFAULT_SERVICE_NAME)
        .with_attributes(pairs.map(|(key, value)| KeyValue::new(decode(key), decode(value))))
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// The SDK knows the samplers' names only in lower case.
fn sampling_of_variables() -> Option<Sampling> {
    let name = variable("OTEL_TRACES_SAMPLER")?.to_ascii_lowercase();
    let own = name.strip_prefix("parentbased_");
    let ratio = match own.unwrap_or(&name) {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => variable("OTEL_TRACES_SAMPLER_ARG")
            .and_then(|ratio| ratio.parse().ok())
            .unwrap_or(1.0),
        _ => return None,
    };
    Some(Sampling {
        ratio,
        parent_based: own.is_some(),
    })
}

fn sampler(Sampling { ratio, parent_based }: Sampling) -> Sampler {
    let own = Sampler::TraceIdRatioBased(ratio);
    if parent_based {
        Sampler::ParentBased(Box::new(own))
    } else {
        own
    }
}

fn processor(export: &TraceExport) -> anyhow::Result<BatchSpanProcessor> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        bail!("OTEL_SDK_DISABLED is true");
    }
    if let Some(exporter) =
        variable("OTEL_TRACES_EXPORTER").filter(|names| !names.to_ascii_lowercase().contains("otlp"))
    {
        bail!("OTEL_TRACES_EXPORTER is {exporter:?}, not otlp");
    }
    let exporter = Exporter::new(export.collector.clone(), resource(export))?;

    let mut batches = BatchConfigBuilder::default();
    if let Some(size) = export.queue_size {
        batches = batches.with_max_queue_size(size);
    }
    if let Some(size) = export.batch_size {
        batches = batches.with_max_export_batch_size(size);
    }
    if let Some(delay) = export.delay {
        batches = batches.with_scheduled_delay(delay);
    }
    Ok(BatchSpanProcessor::builder(exporter)
        .with_batch_config(batches.build())
        .build())
}
