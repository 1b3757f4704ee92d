//! The validating webhook. It asks the compiler that serves traffic, and runs and fetches nothing.

mod certificate;
mod managed;
mod review;
mod server;

use std::sync::Arc;

use anyhow::Context as _;
use rustls::ServerConfig;
use tokio::net::TcpListener;

use super::{Certificate, Context};

pub(super) fn start(context: &Arc<Context>) -> anyhow::Result<()> {
    let Some(webhook) = &context.options.webhook else {
        return Ok(());
    };
    let current = Arc::new(certificate::Current::default());
    match webhook.certificate.clone() {
        Certificate::Files { certificate, key } => {
            current
                .load(&certificate, &key)
                .context("--validating-webhook-certificate and -key")?;
            tokio::spawn(current.clone().reload(certificate, key));
        }
        Certificate::Managed { secret, configuration } => {
            tokio::spawn(managed::maintain(
                context.clone(),
                secret,
                configuration,
                current.clone(),
            ));
        }
    }
    let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(current);
    webhook.listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(webhook.listener.try_clone()?)?;
    tracing::info!(listener = "webhook", address = %listener.local_addr()?, "listening");
    tokio::spawn(server::serve(listener, Arc::new(tls).into(), context.compiler.clone()));
    Ok(())
}
