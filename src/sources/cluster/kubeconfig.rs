//! One context of a kubeconfig as a client's configuration.
//!
//! kube's own conversion also picks a proxy from the environment, by other rules than kubectl's, and fails on a
//! `NO_PROXY` that kubectl takes, such as one with a comma at its end.

use anyhow::{Context, anyhow};
use kube::Config;
use kube::config::{ExecAuthCluster, Kubeconfig};

use super::egress;
use crate::pki::certificate;

/// Without a `context`, the file's current one.
pub fn config(file: Kubeconfig, context: Option<&str>) -> anyhow::Result<Config> {
    let name = context
        .or(file.current_context.as_deref())
        .context("it has no current context")?;
    let context = file
        .contexts
        .into_iter()
        .find(|each| each.name == name)
        .and_then(|each| each.context);
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file
        .clusters
        .into_iter()
        .find(|each| each.name == context.cluster)
        .and_then(|each| each.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file
        .auth_infos
        .into_iter()
        .find(|each| Some(&each.name) == context.user.as_ref());

    // This form has the certificate authority read from its file or decoded.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    let server = cluster.server.context("its cluster has no server")?;
    let mut config = Config::new(
        server
            .parse()
            .with_context(|| format!("the server {server:?} is not a URL"))?,
    );
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.root_cert = loaded
        .certificate_authority_data
        .as_deref()
        .filter(|pem| !pem.is_empty())
        .map(authorities)
        .transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    let proxy = cluster.proxy_url.filter(|url| !url.is_empty());
    config.proxy_url = proxy.as_deref().map(egress::parse).transpose().context("proxy-url")?;
    config.auth_info = user.and_then(|user| user.auth_info).unwrap_or_default();
    if let Some(plugin) = config
        .auth_info
        .exec
        .as_mut()
        .filter(|plugin| plugin.provide_cluster_info)
    {
        plugin.cluster = Some(loaded);
    }
    Ok(config)
}

pub fn authorities(pem: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    let certificates = certificate::read_certificates(pem).map_err(|it| anyhow!("the certificate authority {it}"))?;
    Ok(certificates.iter().map(|certificate| certificate.to_vec()).collect())
}
