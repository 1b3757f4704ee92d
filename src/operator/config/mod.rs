//! The Controller of ProxyConfigs. It reads them untyped, so that one bad object cannot fail the list.

mod conditions;
mod last_replica;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, ResourceExt};
use kube_runtime::controller::{Action, Controller};
use kube_runtime::{controller, watcher};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::api::Error;
use super::leases::LeaseObservation;
use super::rate_limiter::RateLimiter;
use super::{Context, api, leases, metrics};
use crate::compile::Compiler;
use crate::settings::status::ProxyConfigStatus;
pub(super) use last_replica::sign_off;

const RETRY: Duration = Duration::from_secs(2);
/// A burst of changes costs one reconcile in this time.
const COALESCE: Duration = Duration::from_millis(200);
/// The time for changes of Ingresses, which come far more often, while no rollout waits for their counts.
const COALESCE_INGRESSES: Duration = Duration::from_secs(1);

/// Asks for every ProxyConfig to be reconciled.
#[derive(Clone, Default)]
pub struct Trigger(Arc<Notify>);

impl Trigger {
    pub fn fire(&self) {
        self.0.notify_one();
    }

    fn firings(self, pause: Duration) -> impl Stream<Item = ()> {
        stream::unfold(self, move |trigger| async move {
            tokio::time::sleep(pause).await;
            trigger.0.notified().await;
            Some(((), trigger))
        })
    }
}

pub struct Triggers {
    pub for_config: Trigger,
    pub for_ingress: Trigger,
}

struct Reconciler {
    context: Arc<Context>,
    configs: Api<DynamicObject>,
    install: String,

    /// The election Leases of other installs that have written a status.
    others: Mutex<HashMap<String, LeaseObservation>>,
    rate_limiter: RateLimiter,
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("tidegate.dev", "v1", "ProxyConfig"))
}

fn configs(context: &Context) -> Api<DynamicObject> {
    Api::all_with(context.client.clone(), &resource())
}

/// This install's name in `status.controller`.
fn install_name(context: &Context) -> String {
    format!("{}/{}", context.namespace, context.options.election.id)
}

pub(super) fn start(context: &Arc<Context>, tasks: &mut JoinSet<()>) -> Triggers {
    context.roster.lock().clear();
    let reconciler = Arc::new(Reconciler {
        context: context.clone(),
        configs: configs(context),
        install: install_name(context),

        others: Mutex::default(),
        rate_limiter: RateLimiter::new(1, 10),
    });
    let (for_config, for_ingress) = (Trigger::default(), Trigger::default());
    tasks.spawn(leases::watch_roster(context.clone(), {
        let (reconciler, trigger) = (reconciler.clone(), for_config.clone());
        move |roster| {
            *reconciler.context.roster.lock() = roster;
            trigger.fire();
        }
    }));

    let reconcile = |object: Arc<DynamicObject>, reconciler: Arc<Reconciler>| async move {
        metrics::reconcile("proxyconfig", &object.name_any(), reconciler.reconcile(&object)).await
    };
    let outcomes = Controller::new_with(reconciler.configs.clone(), watcher::Config::default(), resource())
        .with_config(controller::Config::default().concurrency(1))
        .reconcile_all_on(for_config.clone().firings(COALESCE))
        .reconcile_all_on(for_ingress.clone().firings(COALESCE_INGRESSES))
        .run(reconcile, |_, _, _| Action::requeue(RETRY), reconciler);
    tasks.spawn(outcomes.for_each(|outcome| async {
        match outcome {
            Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
            Err(error) => tracing::warn!(%error, "cannot reconcile ProxyConfigs; retrying"),
        }
    }));
    Triggers {
        for_config,
        for_ingress,
    }
}

impl Reconciler {
    async fn reconcile(&self, object: &DynamicObject) -> Result<Action, Error> {
        let stored = ProxyConfigStatus::deserialize(&object.data["status"]).unwrap_or_default();
        let status = self.status_for(object, &stored, &*self.context.compiler.read().await);
        let Some(status) = status.filter(|status| *status != stored) else {
            return Ok(Action::await_change());
        };
        if let Some(other) = stored.controller.as_ref().filter(|install| **install != self.install)
            && self.is_alive(other).await?
        {
            tracing::debug!(other, "another install writes this status");
            return Ok(Action::requeue(self.context.options.election.ttl / 3));
        }

        let mut updated = object.clone();
        updated.data["status"] = serde_json::to_value(status)?;
        let written = api::call(
            self.configs
                .replace_status(&object.name_any(), &PostParams::default(), &updated),
        )
        .await;
        // Waiting after the write, not before it, keeps what is written fresh.
        self.rate_limiter.turn().await;
        match written {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            // After a conflict the watch brings the newer version.
            _ => Ok(Action::await_change()),
        }
    }

    /// The status that the object should have. `None` when there is nothing to say yet; whatever changes that also
    /// triggers a reconcile.
    fn status_for(
        &self,
        object: &DynamicObject,
        stored: &ProxyConfigStatus,
        compiler: &Compiler,
    ) -> Option<ProxyConfigStatus> {
        let generation = object.metadata.generation?;
        let Some(report) = compiler.config(&object.name_any()) else {
            let was_ours = stored.controller.as_ref() == Some(&self.install);
            return if was_ours {
                Some(conditions::unused(stored, generation))
            } else {
                None
            };
        };
        // A new spec is compiled before its references are fetched, and until then none looks unresolved.
        let is_published = self.context.serving.borrow().get(&report.uid) == Some(&generation);
        if report.problems.is_empty() && !is_published && compiler.waiting() {
            return None;
        }
        let roster = self.context.roster.lock();
        let is_current = object.metadata.uid.as_ref() == Some(&report.uid) && generation == report.generation;
        // A roster without the leader itself is incomplete.
        if !is_current || !roster.contains_key(&self.context.options.election.identity) {
            return None;
        }
        Some(ProxyConfigStatus {
            controller: Some(self.install.clone()),
            ..conditions::in_use(stored, &report, &roster, compiler)
        })
    }

    /// Whether another install's election Lease is still being renewed.
    async fn is_alive(&self, install: &str) -> Result<bool, Error> {
        let Some((namespace, election)) = install.split_once('/') else {
            return Ok(false);
        };
        let lease =
            api::call(Api::<Lease>::namespaced(self.context.client.clone(), namespace).get_opt(election)).await?;
        let mut others = self.others.lock();
        let previous = others.remove(install);
        let Some(lease) = lease else { return Ok(false) };
        let observed = LeaseObservation::new(&lease, previous.as_ref());
        let is_alive = observed.holds();
        others.insert(install.to_owned(), observed);
        Ok(is_alive)
    }
}
