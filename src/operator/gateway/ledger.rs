//! Keeps the ledger of ports. It is one ConfigMap, whose `resourceVersion` makes each change atomic.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use tokio::sync::Notify;

use super::mirror::Slices;
use super::objects;
use crate::compile::{Record, RecordId};
use crate::gateway::ports::{Demand, Ledger};
use crate::operator::api::Error;
use crate::operator::{Context, api, metrics};

const RETRY: Duration = Duration::from_secs(1);
/// How often the ledger is looked at without a change, so that a port is given out once it has rested.
const LOOK_EVERY: Duration = Duration::from_secs(60);

pub(super) async fn keep(context: Arc<Context>, changed: Arc<Notify>) {
    let mut is_failing = false;
    loop {
        let outcome = settle(&context).await;
        if let Err(error) = &outcome
            && !is_failing
        {
            tracing::warn!(%error, "cannot record the ports of Gateways, so new ones get none; retrying");
        }
        is_failing = outcome.is_err();
        let _ = tokio::time::timeout(if is_failing { RETRY } else { LOOK_EVERY }, changed.notified()).await;
    }
}

async fn settle(context: &Context) -> Result<(), Error> {
    let compiler = context.compiler.read().await;
    let (served, demand, is_stored) = (
        compiler.port_ledger().clone(),
        compiler.port_demand(),
        compiler.has_record(&RecordId::Ports),
    );
    drop(compiler);
    let mut settled = served.clone();
    settled.settle(&demand, Timestamp::now());
    if settled == served && (is_stored || served == Ledger::default()) {
        return Ok(());
    }
    metrics::reconcile("gateway_ports", "ledger", write(context, served, &demand)).await
}

/// Settles the stored ledger, of which the one that is served may be an older copy.
async fn write(context: &Context, served: Ledger, demand: &Demand) -> Result<(), Error> {
    let Some(slices) = &context.slices else { return Ok(()) };
    let maps = Api::<ConfigMap>::namespaced(context.client.clone(), &context.namespace);
    let name = slices.registry.name(&RecordId::Ports);
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let stored = api::call(maps.list(&named)).await?.items.pop();
    let before = match stored.as_ref().and_then(Record::read) {
        Some(Record::Ports(ledger)) => Some(ledger),
        _ => None,
    };
    let mut ledger = match &before {
        Some(ledger) => ledger.clone(),
        None => restored(context, slices, served).await?,
    };
    ledger.settle(demand, Timestamp::now());
    if before.as_ref() == Some(&ledger) {
        return Ok(());
    }
    let mut map = slices
        .registry
        .config_map(&RecordId::Ports, [("ports".into(), ledger.to_string())].into());
    let Some(stored) = stored else {
        return api::call(maps.create(&PostParams::default(), &map)).await.map(drop);
    };
    map.metadata.resource_version = stored.metadata.resource_version;
    api::call(maps.patch(&name, &PatchParams::default(), &Patch::Merge(map)))
        .await
        .map(drop)
}

/// A ledger that is lost, from what this replica remembers and from where the slices lead.
async fn restored(context: &Context, slices: &Slices, mut ledger: Ledger) -> Result<Ledger, Error> {
    // It fails only when the replica stops.
    let _ = slices.mirrored.wait_until_ready().await;
    // These have a selector and no slice of ours. No tenant can edit them.
    let services = Api::<Service>::namespaced(context.client.clone(), &context.namespace);
    let services = api::call(services.list(&ListParams::default().labels(&slices.registry.selector()))).await?;
    let mirrored = slices.mirrored.state();
    let of_slices = mirrored.iter().flat_map(|slice| objects::ports_of_slice(slice));
    for (number, holder) in of_slices.chain(services.iter().flat_map(objects::ports_of_service)) {
        ledger.restore(number, holder);
    }
    Ok(ledger)
}
