//! Finding an install's replicas, and asking their admin ports through the API server.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, Client};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::base::key::Key;
use crate::settings::crd::ProxyConfig;
use crate::sources::cluster::{Failure, Reader};
use crate::sources::manifest::{Document, items};

const SELECTOR: &str = "app.kubernetes.io/name=tidegate";
const USUAL_NAMESPACE: &str = "tidegate";
const USUAL_PORT: u16 = 10254;
const TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes of an answer, before and after it is decompressed.
const MAX_ANSWER_SIZE: usize = 512 << 20;

/// The replicas to ask.
pub enum Install {
    Pods {
        client: Client,
        /// The name of the cluster.
        cluster: String,
        /// `NAMESPACE` or `NAMESPACE/RELEASE`, where the cluster has several installs.
        choice: Option<String>,
    },
    Addresses(Vec<SocketAddr>),
}

#[derive(Clone)]
pub enum Replica {
    Pod { client: Client, key: Key, port: u16 },
    Address(SocketAddr),
}

impl Install {
    pub fn name(&self) -> String {
        match self {
            Self::Pods { cluster, .. } => format!("Cluster {cluster}"),
            Self::Addresses(all) => Vec::from_iter(all.iter().map(ToString::to_string)).join(", "),
        }
    }

    pub async fn replicas(&self) -> anyhow::Result<Vec<Replica>> {
        match self {
            Self::Addresses(all) => Ok(all.iter().copied().map(Replica::Address).collect()),
            Self::Pods { client, choice, .. } => find_pods(client, choice.as_deref()).await,
        }
    }

    /// The conditions of a `ProxyConfig`. There are none without a cluster, or without the right to read it.
    pub async fn conditions(&self, config: &str) -> Vec<Condition> {
        let Self::Pods { client, .. } = self else {
            return Vec::new();
        };
        let stored = tokio::time::timeout(TIMEOUT, Api::<ProxyConfig>::all(client.clone()).get(config)).await;
        let Ok(Ok(stored)) = stored else { return Vec::new() };
        Deserialize::deserialize(&stored.status["conditions"]).unwrap_or_default()
    }
}

async fn find_pods(client: &Client, choice: Option<&str>) -> anyhow::Result<Vec<Replica>> {
    let (namespace, release) = match choice.map(|choice| choice.split_once('/').ok_or(choice)) {
        Some(Ok((namespace, release))) => (Some(namespace), Some(release)),
        Some(Err(namespace)) => (Some(namespace), None),
        None => (None, None),
    };
    let reader = Reader::of::<Pod>(client);
    let pods = match reader.list(namespace, Some(SELECTOR)).await {
        Err(Failure { status: Some(403), .. }) if namespace.is_none() => {
            reader.list(Some(USUAL_NAMESPACE), Some(SELECTOR)).await
        }
        listed => listed,
    }?;
    let mut installs = BTreeMap::<String, Vec<Replica>>::new();
    for pod in pods.iter().filter(|pod| pod.json["status"]["phase"] == "Running") {
        let its_release = pod.json["metadata"]["labels"]["app.kubernetes.io/instance"]
            .as_str()
            .unwrap_or("tidegate");
        if release.is_none_or(|release| release == its_release) {
            let (key, port) = (pod.key(), admin_port(pod));
            let install = installs.entry(format!("{}/{its_release}", key.namespace)).or_default();
            install.push(Replica::Pod {
                client: client.clone(),
                key,
                port,
            });
        }
    }
    if installs.len() > 1 {
        bail!(
            "there are several installs; give one of them to --controller: {}",
            Vec::from_iter(installs.into_keys()).join(", ")
        );
    }
    let place = choice.map(|choice| format!(" in {choice}")).unwrap_or_default();
    installs
        .into_values()
        .next()
        .with_context(|| format!("no running pod{place} has the label {SELECTOR}"))
}

fn admin_port(pod: &Document) -> u16 {
    let containers = items(&pod.json["spec"]["containers"]).iter();
    let admin = containers
        .flat_map(|container| items(&container["ports"]))
        .find(|port| port["name"] == "admin");
    admin
        .and_then(|port| port["containerPort"].as_u64()?.try_into().ok())
        .unwrap_or(USUAL_PORT)
}

impl Replica {
    pub fn name(&self) -> String {
        match self {
            Self::Pod { key, .. } => key.name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, target: &str) -> anyhow::Result<T> {
        serde_json::from_slice(&self.get(target).await?)
            .context("its answer is not what this version of tidegate expects")
    }

    pub async fn get(&self, target: &str) -> anyhow::Result<Vec<u8>> {
        self.ask(Method::GET, target).await
    }

    pub async fn ask(&self, method: Method, target: &str) -> anyhow::Result<Vec<u8>> {
        let exchange = async {
            match self {
                Self::Address(address) => fetch(TcpStream::connect(address).await?, method, target).await,
                Self::Pod { client, key, port } => fetch_from_pod(client, key, *port, method, target).await,
            }
        };
        tokio::time::timeout(TIMEOUT, exchange)
            .await
            .context("it did not answer in time")?
    }
}

async fn fetch_from_pod(
    client: &Client,
    pod: &Key,
    port: u16,
    method: Method,
    target: &str,
) -> anyhow::Result<Vec<u8>> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    let forwarder = pods
        .portforward(&pod.name, &[port])
        .await
        .map_err(Failure::from)
        .context("cannot port-forward")?;
    let mut forwarder = scopeguard::guard(forwarder, |forwarder| forwarder.abort());
    fetch(
        forwarder.take_stream(port).context("the port was not forwarded")?,
        method,
        target,
    )
    .await
}

async fn fetch(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    method: Method,
    target: &str,
) -> anyhow::Result<Vec<u8>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder()
        .method(method)
        .uri(target)
        .header(header::HOST, "localhost")
        .header(header::ACCEPT_ENCODING, "gzip");
    let (head, body) = sender
        .send_request(request.body(Empty::<Bytes>::new())?)
        .await?
        .into_parts();
    let body = Limited::new(body, MAX_ANSWER_SIZE)
        .collect()
        .await
        .map_err(|error| anyhow!(error))?
        .to_bytes();
    ensure!(
        !matches!(head.status.as_u16(), 404 | 405),
        "it is older than this command; upgrade it"
    );
    ensure!(
        head.status.is_success(),
        "{}: {}",
        head.status,
        String::from_utf8_lossy(&body).trim()
    );
    if !head.headers.contains_key(header::CONTENT_ENCODING) {
        return Ok(body.into());
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&*body)
        .take(MAX_ANSWER_SIZE as u64)
        .read_to_end(&mut plain)?;
    Ok(plain)
}
