//! Reads a running controller's workload, ConfigMaps and Ingresses.

use anyhow::{Context, Error};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::Client;
use serde_json::json;

use super::Choice;
use super::nginx::{named_config_maps, streams};
use super::workload::Workload;
use crate::sources::cluster::{Failure, Reader};
use crate::sources::manifest::Document;

pub async fn fetch(client: &Client, choice: &Choice) -> anyhow::Result<Vec<Document>> {
    // A controller that is named can be found with rights to its namespace alone.
    let namespace = choice
        .workload
        .as_ref()
        .or(choice.config_map.as_ref())
        .map(|key| key.namespace.as_str());
    let mut documents = Reader::of::<Deployment>(client).list(namespace, None).await?;
    documents.extend(Reader::of::<DaemonSet>(client).list(namespace, None).await?);
    let workload = Workload::choose(&documents, choice).map_err(Error::msg)?;
    let config_maps = Reader::of::<ConfigMap>(client);
    for key in workload
        .iter()
        .flat_map(|workload| streams::named_by(&workload.arguments))
    {
        documents.extend(config_maps.get(&key).await?);
    }
    let Some(key) = choice.config_map.clone().or_else(|| workload.as_ref()?.config_map()) else {
        return workload
            .map(|_| documents)
            .context("no Deployment or DaemonSet runs ingress-nginx or Traefik's provider");
    };

    match config_maps.get(&key).await? {
        Some(controller) => {
            for key in named_config_maps(&controller) {
                documents.extend(config_maps.get(&key).await?);
            }
            documents.push(controller);
        }
        // ingress-nginx then runs on its defaults.
        None if choice.config_map.is_none() => {
            let empty = json!({"kind": "ConfigMap", "metadata": {"namespace": key.namespace, "name": key.name}});
            documents.push(Document::without_lines("", empty));
        }
        None => anyhow::bail!("the cluster has no ConfigMap {key}"),
    }
    Ok(documents)
}

/// Every Ingress and IngressClass. `None` when they may not be listed.
pub async fn fetch_ingresses(client: &Client) -> anyhow::Result<Option<Vec<Document>>> {
    let mut documents = Vec::new();
    for reader in [Reader::of::<IngressClass>(client), Reader::of::<Ingress>(client)] {
        match reader.list(None, None).await {
            Ok(listed) => documents.extend(listed),
            Err(Failure { status: Some(403), .. }) => return Ok(None),
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(Some(documents))
}
