//! Reads a running controller's workload, what belongs to it, its ConfigMaps, and the Ingresses.

use anyhow::{Error, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass, NetworkPolicy};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::json;

use super::nginx::{named_config_maps, streams};
use super::workload::Workload;
use super::{Choice, Loss, Note};
use crate::sources::cluster::{Failure, Reader};
use crate::sources::manifest::Document;

pub async fn fetch_controller(client: &Client, choice: &Choice) -> anyhow::Result<Vec<Document>> {
    // A controller that is named can be found with rights to its namespace alone.
    let namespace = choice
        .workload
        .as_ref()
        .or(choice.config_map.as_ref())
        .map(|key| key.namespace.as_str());
    let mut documents = Reader::of::<Deployment>(client).list(namespace, None).await?;
    documents.extend(Reader::of::<DaemonSet>(client).list(namespace, None).await?);
    let workload = Workload::choose(&documents, choice).map_err(Error::msg)?;
    let of_streams: Vec<_> = workload
        .iter()
        .flat_map(|workload| streams::named_by(&workload.arguments))
        .collect();
    let (is_found, of_workload) = (workload.is_some(), workload.and_then(|workload| workload.config_map()));
    let config_maps = Reader::of::<ConfigMap>(client);
    for key in of_streams {
        documents.extend(config_maps.get(&key).await?);
    }
    let Some(key) = choice.config_map.clone().or(of_workload) else {
        ensure!(
            is_found,
            "no Deployment or DaemonSet runs ingress-nginx or Traefik's provider"
        );
        return Ok(documents);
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

/// Adds the objects around the controller's workload. Returns a note for each kind that may not be listed.
pub async fn fetch_install(
    client: &Client,
    choice: &Choice,
    documents: &mut Vec<Document>,
) -> anyhow::Result<Vec<Note>> {
    let Some(workload) = Workload::choose(documents, choice).map_err(Error::msg)? else {
        return Ok(Vec::new());
    };
    let namespace = workload.key.namespace.clone();
    let monitors = Reader {
        client: client.clone(),
        resource: ApiResource::from_gvk(&GroupVersionKind::gvk("monitoring.coreos.com", "v1", "ServiceMonitor")),
    };
    let mut notes = Vec::new();
    for (reader, namespace, loss) in [
        (Reader::of::<Service>(client), Some(&*namespace), Loss::Guard),
        (Reader::of::<NetworkPolicy>(client), Some(&namespace), Loss::Setting),
        (Reader::of::<ServiceAccount>(client), Some(&namespace), Loss::Setting),
        (
            Reader::of::<HorizontalPodAutoscaler>(client),
            Some(&namespace),
            Loss::Setting,
        ),
        (
            Reader::of::<PodDisruptionBudget>(client),
            Some(&namespace),
            Loss::Setting,
        ),
        (monitors, Some(&namespace), Loss::Setting),
        (Reader::of::<IngressClass>(client), None, Loss::Setting),
    ] {
        match reader.list(namespace, None).await {
            Ok(listed) => documents.extend(listed),
            Err(Failure { status: Some(404), .. }) => {}
            Err(Failure { status: Some(403), .. }) => {
                notes.push(Note::new(loss, &reader.resource.plural, "you may not list them"))
            }
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(notes)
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
