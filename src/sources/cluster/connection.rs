//! Choosing the way to the API server.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use http::Uri;
use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::{egress, kubeconfig, retry_after};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub host: Option<String>,
    /// The token itself, or a file that holds it.
    pub token: Option<String>,
    pub authority: Option<PathBuf>,
    /// Where nothing else leads to a cluster, `~/.kube/config` does, as for kubectl.
    pub is_for_user: bool,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let mut config = self.config()?;
        // A proxy that a pod is given is for the way out of its cluster.
        let is_own_cluster = self.kubeconfig.is_none() && self.host.is_none() && is_in_pod();
        if config.proxy_url.is_none() && !is_own_cluster {
            config.proxy_url = egress::from_environment(&config.cluster_url, |name| env::var(name).ok())?;
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube's own retries back off for minutes, which would delay catching up after an outage.
        config.default_retry = false;
        Client::try_from(config)
            .map(retry_after::obeying)
            .context("cannot make a client for the API server")
    }

    /// What people call the cluster: the context of the kubeconfig, or else the server's host.
    pub fn cluster_name(&self) -> String {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path).ok(),
            None if is_in_pod() || (self.host.is_some() && !is_set("KUBECONFIG")) => None,
            None => Kubeconfig::read().ok(),
        };
        let context = file.and_then(|file| self.context.clone().or(file.current_context));
        let host = || Some(self.config().ok()?.cluster_url.host()?.to_owned());
        context.or_else(host).unwrap_or_default()
    }

    fn config(&self) -> anyhow::Result<Config> {
        let host = self.host.as_deref().map(parse_host).transpose()?;
        let in_context = |file: Result<_, KubeconfigError>| kubeconfig::config(file?, self.context.as_deref());
        let mut config = if let Some(path) = &self.kubeconfig {
            let config = in_context(Kubeconfig::read_from(path));
            config.with_context(|| format!("cannot use the kubeconfig {}", path.display()))?
        } else if is_in_pod() {
            Config::incluster_env().context("cannot use the pod's service account")?
        } else if is_set("KUBECONFIG") {
            return in_context(Kubeconfig::read()).context("cannot use the file that KUBECONFIG names");
        } else if let Some(host) = host {
            return self.direct(host);
        } else if self.is_for_user {
            let config = in_context(Kubeconfig::read());
            return config.context("no files are given, and there is no way to a cluster: give --kubeconfig");
        } else {
            bail!("there is no way to a cluster: give --kubeconfig, set KUBECONFIG or give --apiserver-host");
        };
        if let Some(host) = host {
            config.cluster_url = host;
        }
        Ok(config)
    }

    fn direct(&self, host: Uri) -> anyhow::Result<Config> {
        let mut config = Config::new(host);
        match &self.token {
            Some(file) if Path::new(file).is_file() => config.auth_info.token_file = Some(file.clone()),
            token => config.auth_info.token = token.clone().map(Into::into),
        }
        if let Some(path) = &self.authority {
            let certificates = std::fs::read(path)
                .map_err(Into::into)
                .and_then(|pem| kubeconfig::authorities(&pem));
            config.root_cert =
                Some(certificates.with_context(|| format!("--certificate-authority={}", path.display()))?);
        }
        Ok(config)
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn is_in_pod() -> bool {
    is_set("KUBERNETES_SERVICE_HOST") && is_set("KUBERNETES_SERVICE_PORT")
}

fn parse_host(text: &str) -> anyhow::Result<Uri> {
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("https://{text}").parse::<Uri>()
    };
    url.with_context(|| format!("--apiserver-host: {text:?} is not a URL"))
}
