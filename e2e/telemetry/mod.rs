//! Metrics, logs, traces and the dump.

mod access_log;
mod collector;
mod destinations;
mod dump;
mod error_log;
mod metrics;
mod monitoring;
mod traces;
