//! Traces. Reconciles come through `tracing`; requests use the tracer itself, since their spans get their times from
//! the exchange. Both go through one pipeline, which is replaced when its settings change.

mod exporter;
mod pipeline;
mod propagation;
mod spans;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;
use opentelemetry::Context;
use opentelemetry::trace::{SpanBuilder, Tracer, TracerProvider};
use opentelemetry_sdk::trace::{SdkTracerProvider, Span};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::registry::LookupSpan;

pub use exporter::lost_spans;
pub use spans::{finish, start_request, start_subrequest, start_try};

use crate::model::observe::Observation;
use pipeline::Pipeline;

static PIPELINE: ArcSwapOption<Pipeline> = ArcSwapOption::const_empty();
static TRACE_RECONCILES: AtomicBool = AtomicBool::new(false);

pub fn configure(observation: &Observation) {
    if PIPELINE
        .load()
        .as_ref()
        .is_none_or(|pipeline| pipeline.export != observation.trace_export)
    {
        let before = PIPELINE.swap(Some(Arc::new(Pipeline::new(&observation.trace_export))));
        if let Some(before) = before {
            // Its last export may wait for a dead collector, so it gets a thread of its own.
            let _ = std::thread::Builder::new().spawn(move || before.shutdown());
        }
    }
    TRACE_RECONCILES.store(observation.trace_reconciles, Ordering::Relaxed);
}

pub fn shutdown() {
    if let Some(pipeline) = PIPELINE.load_full() {
        pipeline.shutdown();
    }
}

pub fn reconcile_layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let is_reconcile = |metadata: &Metadata<'_>| metadata.is_span() && metadata.name() == "reconcile";
    let filter =
        dynamic_filter_fn(move |metadata, _| is_reconcile(metadata) && TRACE_RECONCILES.load(Ordering::Relaxed))
            .with_callsite_filter(move |metadata| {
                if is_reconcile(metadata) {
                    Interest::sometimes()
                } else {
                    Interest::never()
                }
            })
            .with_max_level_hint(LevelFilter::INFO);
    tracing_opentelemetry::layer()
        .with_tracer(CurrentTracer)
        .with_location(false)
        .with_threads(false)
        .with_filter(filter)
}

struct CurrentTracer;

impl Tracer for CurrentTracer {
    type Span = Span;

    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> Span {
        match &*PIPELINE.load() {
            Some(pipeline) => pipeline.start(builder, parent),
            None => SdkTracerProvider::default()
                .tracer("")
                .build_with_context(builder, parent),
        }
    }
}
