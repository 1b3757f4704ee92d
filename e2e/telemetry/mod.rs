//! Metrics, logs, traces and the dump.

mod access_log;
mod alerts;
mod collector;
mod destinations;
mod dump;
mod error_log;
mod metrics;
mod monitoring;
mod otlp;
mod reasons;
mod traces;
