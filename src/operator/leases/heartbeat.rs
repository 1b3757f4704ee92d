//! A replica's own Lease, which says that it is alive and which generations it serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{RELEASE_DEADLINE, RETRY, note_failure};
use crate::compile::Compiler;
use crate::model::limit_store::StoreState;
use crate::operator::api::{Error, FIELD_MANAGER};
use crate::operator::{Context, Election, metrics, text};

/// Its value is a digest of the election id, which may be too long for a label.
pub const ELECTION_LABEL: &str = "tidegate.dev/election";
pub const SERVING_ANNOTATION: &str = "tidegate.dev/serving";
pub const UNBOUND_ANNOTATION: &str = "tidegate.dev/unbound";
pub const STORE_ANNOTATION: &str = "tidegate.dev/limit-store";
/// A Lease names no more ports than a condition has room for.
const MAX_UNBOUND: usize = 10;

/// The generation of each ProxyConfig, by uid, that a replica serves.
pub type Serving = BTreeMap<String, i64>;

/// Renews the Lease until `stop`, then deletes it.
pub async fn heartbeat(context: Arc<Context>, stop: CancellationToken) {
    let election = &context.options.election;
    let leases = Api::<Lease>::namespaced(context.client.clone(), &context.namespace);
    let name = text::derived_name(&election.id, &[&election.identity]);
    let period = election.ttl / 3;
    let mut failing = false;
    let (mut serving, mut unbound) = (context.serving.subscribe(), context.proxy.unbound.clone());
    let mut store = context.proxy.store_state.clone();
    while !stop.is_cancelled() {
        let reported = serving.borrow_and_update().clone();
        let ports: Vec<_> = unbound.borrow_and_update().iter().take(MAX_UNBOUND).cloned().collect();
        let store_state = store.borrow_and_update().clone();
        let renewal = timeout(period, renew(&leases, &name, election, &reported, &ports, &store_state));
        // A renewal in flight is given time to land, or it could bring the Lease back after the deletion.
        let abandon = async {
            stop.cancelled().await;
            tokio::time::sleep(RELEASE_DEADLINE).await;
        };
        tokio::select! {
            result = renewal => {
                note_failure(&mut failing, &name, &result.unwrap_or_else(|late| Err(late.into())));
                metrics::heartbeat(!failing);
            }
            () = abandon => return,
        }
        let news = async {
            tokio::select! {
                _ = serving.changed() => {}
                Ok(()) = unbound.changed() => {}
                Ok(()) = store.changed() => {}
            }
        };
        stop.run_until_cancelled(timeout(if failing { RETRY.min(period) } else { period }, news))
            .await;
    }
    if let Ok(Err(error)) = timeout(RELEASE_DEADLINE, leases.delete(&name, &DeleteParams::default())).await {
        tracing::warn!(%error, "cannot delete this replica's Lease; it will expire");
    }
}

/// Makes the Lease say at once what the replica now serves.
pub fn note_serving(context: &Context, compiler: &Compiler) {
    let now = serving(compiler);
    context.serving.send_if_modified(|before| {
        let has_changed = *before != now;
        *before = now;
        has_changed
    });
}

fn serving(compiler: &Compiler) -> Serving {
    if compiler.readiness().is_err() {
        return Serving::new();
    }
    let reports = compiler.configs().into_iter().filter_map(|name| compiler.config(&name));
    reports
        .filter(|report| report.problems.is_empty())
        .map(|report| (report.uid, report.generation))
        .collect()
}

async fn renew(
    leases: &Api<Lease>,
    name: &str,
    election: &Election,
    serving: &Serving,
    unbound: &[String],
    store: &StoreState,
) -> Result<(), Error> {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name,
            "labels": {ELECTION_LABEL: text::digest(&[&election.id])},
            "annotations": {
                SERVING_ANNOTATION: serde_json::to_string(serving)?,
                UNBOUND_ANNOTATION: serde_json::to_string(unbound)?,
                STORE_ANNOTATION: serde_json::to_string(store)?,
            },
        },
        "spec": {
            "holderIdentity": election.identity,
            "leaseDurationSeconds": election.ttl.as_secs(),
            "renewTime": MicroTime(Timestamp::now()),
        },
    });
    leases
        .patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(lease))
        .await?;
    Ok(())
}
