//! Reads a running controller's workload and ConfigMaps.

use anyhow::{Context, Error};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use serde_json::json;

use super::Choice;
use super::nginx::{named_config_maps, streams};
use super::workload::Workload;
use crate::sources::cluster::Reader;
use crate::sources::manifest::Document;

pub async fn fetch(client: &Client, choice: &Choice) -> anyhow::Result<Vec<Document>> {
    // A controller that is named can be found with rights to its namespace alone.
    let namespace = choice.workload.as_ref().or(choice.config_map.as_ref()).map(|key| key.namespace.as_str());
    let mut documents = Reader::of::<Deployment>(client).list(namespace, None).await?;
    documents.extend(Reader::of::<DaemonSet>(client).list(namespace, None).await?);
    let workload = Workload::choose(&documents, choice).map_err(Error::msg)?;
    let config_maps = Reader::of::<ConfigMap>(client);
    for key in workload.iter().flat_map(|workload| streams::named_by(&workload.arguments)) {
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
