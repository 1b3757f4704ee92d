//! The reconcilers and the webhook against a real API server, with the rights that the manifests grant.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

#[path = "../test-support/mod.rs"]
mod support;

mod addresses;
mod alarms;
mod chart;
mod flags;
mod gateways;
mod install;
mod manifests;
mod proxy_config;
mod records;
mod relay;
mod replicas;
mod shared_limits;
mod upgrade;
mod verdicts;
mod webhook;
