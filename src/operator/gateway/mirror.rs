//! Copies the replicas' own endpoints into the EndpointSlices of Gateways.
//!
//! Every replica does it, a follower only after a moment. Otherwise a leader that was killed would go on getting traffic
//! until its Lease had run out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use kube_runtime::reflector::store::{Store, Writer};
use kube_runtime::watcher::Config;
use serde_json::json;
use tokio::sync::{Notify, broadcast, watch};
use tokio_util::sync::CancellationToken;

use super::objects::{SERVICE_NAME_LABEL, SOURCE_VERSION, gateway_of};
use crate::base::key::Key;
use crate::compile::Registry;
use crate::operator::api::{Error, FIELD_MANAGER};
use crate::operator::{Context, api, metrics};
use crate::sources::cluster::Watch;

const FOLLOWER_DELAY: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);
const WRITES_AT_ONCE: usize = 8;
const NEWS_KEPT: usize = 256;

/// What every replica knows of the slices.
pub struct Slices {
    /// It names the ledger, and its label marks the Services and slices of Gateways.
    pub registry: Registry,
    /// `None` until they have been listed.
    pub replicas: watch::Sender<Option<Arc<Replicas>>>,
    /// The slices of Gateways.
    pub mirrored: Store<EndpointSlice>,
    /// The Gateway of each slice that changes. `None` stands for all.
    pub news: broadcast::Sender<Option<Key>>,
}

/// The endpoints of the replicas' own Service.
#[derive(Default)]
pub struct Replicas {
    /// By the `addressType` of their slices.
    pub families: BTreeMap<String, Vec<Endpoint>>,
    /// The latest `resourceVersion` of those. A replica whose watch lags never writes over a later state.
    pub version: u128,
}

impl Slices {
    pub fn new(registry: Registry) -> (Self, Writer<EndpointSlice>) {
        let writer = Writer::default();
        let slices = Self {
            registry,
            replicas: watch::Sender::default(),
            mirrored: writer.as_reader(),
            news: broadcast::Sender::new(NEWS_KEPT),
        };
        (slices, writer)
    }
}

/// Runs until the replica drains.
pub(in crate::operator) async fn mirror(
    context: Arc<Context>,
    store: Writer<EndpointSlice>,
    leading: watch::Receiver<bool>,
    draining: CancellationToken,
) {
    let Some((slices, options)) = context.slices.as_ref().zip(context.options.gateways.as_ref()) else {
        return;
    };
    let (client, changed) = (&context.client, Notify::new());
    let all = match &options.watch_namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let ours = Config::default().labels(&format!(
        "{},endpointslice.kubernetes.io/managed-by=tidegate.dev",
        slices.registry.selector()
    ));
    let mirrored = api::reflect(
        Watch::new("the EndpointSlices of Gateways", all, ours),
        store,
        |slice| {
            // Nobody listens on a follower.
            let _ = slices.news.send(slice.and_then(gateway_of));
            changed.notify_one();
        },
    );
    let work = futures::future::join3(
        mirrored,
        follow_replicas(&context, slices, &options.replicas_service, &changed),
        keep_current(&context, slices, &leading, &changed),
    );
    draining.run_until_cancelled(work).await;
    sign_off(&context, slices).await;
}

async fn follow_replicas(context: &Context, slices: &Slices, service: &str, changed: &Notify) {
    let (writer, mut version) = (Writer::<EndpointSlice>::default(), 0);
    let own = writer.as_reader();
    let api = Api::namespaced(context.client.clone(), &context.namespace);
    let watch = Watch::new(
        "the replicas' own EndpointSlices",
        api,
        Config::default().labels(&format!("{SERVICE_NAME_LABEL}={service}")),
    );
    api::reflect(watch, writer, |latest| {
        let (all, mut families) = (own.state(), BTreeMap::<_, Vec<_>>::new());
        for slice in &all {
            families
                .entry(slice.address_type.clone())
                .or_default()
                .extend(slice.endpoints.iter().cloned());
        }
        for endpoints in families.values_mut() {
            endpoints.sort_by(|a, b| a.addresses.cmp(&b.addresses));
        }
        let versions = all
            .iter()
            .map(|slice| &**slice)
            .chain(latest)
            .filter_map(|slice| slice.resource_version()?.parse().ok());
        version = versions.fold(version, u128::max);
        let before = slices
            .replicas
            .send_replace(Some(Arc::new(Replicas { families, version })));
        if before.is_none_or(|before| {
            !slices
                .replicas
                .borrow()
                .iter()
                .all(|now| now.families.keys().eq(before.families.keys()))
        }) {
            let _ = slices.news.send(None);
        }
        changed.notify_one();
    })
    .await;
}

async fn keep_current(context: &Context, slices: &Slices, leading: &watch::Receiver<bool>, changed: &Notify) {
    let mut is_failing = false;
    loop {
        changed.notified().await;
        if !*leading.borrow() {
            tokio::time::sleep(FOLLOWER_DELAY).await;
        }
        let Some(replicas) = slices.replicas.borrow().clone() else {
            continue;
        };
        // Without its own slices, a replica knows nothing better than what is there.
        if replicas.families.is_empty() {
            continue;
        }
        let outcome = copy(context, slices, &replicas).await;
        if let Err(error) = &outcome {
            if !is_failing {
                tracing::warn!(%error, "cannot update the endpoints of a Gateway; retrying");
            }
            tokio::time::sleep(RETRY).await;
            changed.notify_one();
        }
        is_failing = outcome.is_err();
    }
}

/// Updates each slice that differs. One that fails holds up no other.
async fn copy(context: &Context, slices: &Slices, replicas: &Replicas) -> Result<(), Error> {
    let mut writes = Vec::new();
    for slice in slices.mirrored.state() {
        let endpoints = replicas
            .families
            .get(&slice.address_type)
            .map_or(&[][..], Vec::as_slice);
        let source = slice
            .annotations()
            .get(SOURCE_VERSION)
            .and_then(|text| text.parse().ok());
        if slice.endpoints != endpoints && source <= Some(replicas.version) {
            writes.push(write(context, slice, endpoints, replicas.version));
        }
    }
    let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
    outcomes.into_iter().collect()
}

async fn write(
    context: &Context,
    slice: Arc<EndpointSlice>,
    endpoints: &[Endpoint],
    version: u128,
) -> Result<(), Error> {
    let api = Api::<EndpointSlice>::namespaced(context.client.clone(), &slice.namespace().unwrap_or_default());
    let metadata =
        json!({"resourceVersion": slice.resource_version(), "annotations": {SOURCE_VERSION: version.to_string()}});
    let patch = Patch::Merge(json!({"metadata": metadata, "endpoints": endpoints}));
    let parameters = PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    };
    let name = slice.name_any();
    let call = async {
        match api::call(api.patch(&name, &parameters, &patch)).await {
            // Another replica was quicker, and the watch brings what it wrote.
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    };
    metrics::reconcile("gateway_endpoints", &name, call).await
}

/// The last replica empties the slices. Otherwise they would keep addresses that other pods may get.
async fn sign_off(context: &Context, slices: &Slices) {
    let Some(replicas) = slices.replicas.borrow().clone() else {
        return;
    };
    let is_other = |endpoint: &&Endpoint| {
        endpoint
            .target_ref
            .as_ref()
            .is_none_or(|pod| pod.name != context.options.pod_name)
    };
    let is_ready = |endpoint: &Endpoint| {
        endpoint
            .conditions
            .as_ref()
            .is_none_or(|each| each.ready != Some(false))
    };
    if !replicas.families.values().flatten().filter(is_other).any(is_ready) {
        let nobody = Replicas {
            version: replicas.version,
            ..Replicas::default()
        };
        if let Err(error) = copy(context, slices, &nobody).await {
            tracing::warn!(%error, "cannot take the last replica out of the EndpointSlices of Gateways");
        }
    }
}
