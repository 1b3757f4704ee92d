//! Writes the published addresses into Ingresses, and takes them out of those that leave our class.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::networking::v1::{Ingress, IngressLoadBalancerIngress as Address};
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube_runtime::controller::Action;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::base::diagnostic::Verdict;
use crate::base::key::Key;
use crate::compile::Compiler;
use crate::operator::api::{Error, FIELD_MANAGER};
use crate::operator::queue::Reconciler;
use crate::operator::rate_limiter::RateLimiter;
use crate::operator::{Context, api};

const WRITES_PER_SECOND: u32 = 100;
const CONFLICT_RETRY: Duration = Duration::from_secs(1);

pub struct Status {
    context: Arc<Context>,
    /// Empty until an address is known.
    addresses: Mutex<Arc<[Address]>>,
    written: Mutex<HashMap<Key, Written>>,
    rate_limiter: RateLimiter,
}

/// The last write of the present addresses to an Ingress.
struct Written {
    uid: Option<String>,
    /// The version that it replaced. The compiler shows that one until its watch catches up.
    replaced: Option<String>,
    /// When, if it undid someone else's write.
    repaired: Option<Instant>,
}

enum Work {
    Publish(Arc<Ingress>),
    Withdraw(Arc<Ingress>),
}

impl Status {
    pub(in crate::operator) fn new(context: Arc<Context>) -> Self {
        let rate_limiter = RateLimiter::new(WRITES_PER_SECOND, WRITES_PER_SECOND);
        Self {
            context,
            addresses: Mutex::default(),
            written: Mutex::default(),
            rate_limiter,
        }
    }

    /// Sets the addresses, and returns whether they changed. None at all is no change: a blank status would take DNS
    /// records with it.
    pub fn publish(&self, addresses: Vec<Address>) -> bool {
        let mut published = self.addresses.lock();
        let changed = !addresses.is_empty() && **published != *addresses;
        if changed {
            tracing::info!(addresses = %json!(addresses), "publishing");
            *published = addresses.into();
            self.written.lock().clear();
        }
        changed
    }

    /// What there is to write to an Ingress, if anything.
    fn work(&self, key: &Key, compiler: &Compiler, addresses: &[Address]) -> Option<Work> {
        let departures = &self.context.departures;
        let Some(report) = compiler.ingress(key) else {
            self.written.lock().remove(key);
            let departed = departures.get(key)?;
            if shown(&departed).iter().any(|address| addresses.contains(address)) {
                return Some(Work::Withdraw(departed));
            }
            // It is looked at again once the addresses are known, if they ever will be.
            if !addresses.is_empty() || self.context.options.address.is_none() || shown(&departed).is_empty() {
                departures.forget(key);
            }
            return None;
        };
        departures.forget(key);

        let shown = shown(&report.object);
        let is_current = shown.len() == addresses.len() && addresses.iter().all(|address| shown.contains(address));
        // As in ingress-nginx, an Ingress that was never loaded gets no address, and so no DNS record.
        let never_served = report.verdict == Verdict::Refused && !report.serving_previous && shown.is_empty();
        let version = &report.object.metadata.resource_version;
        let just_written = self
            .written
            .lock()
            .get(key)
            .is_some_and(|written| written.replaced == *version);
        if addresses.is_empty() || is_current || never_served || just_written {
            return None;
        }
        Some(Work::Publish(report.object))
    }

    async fn write(&self, key: &Key, ingress: &Ingress, addresses: &Arc<[Address]>) -> Result<Action, Error> {
        let uid = &ingress.metadata.uid;
        let earlier = self
            .written
            .lock()
            .get(key)
            .filter(|written| written.uid == *uid)
            .map(|written| written.repaired);
        // Two controllers that both claim an Ingress would otherwise overwrite each other without pause.
        let interval = self.context.options.status_interval;
        if let Some(wait) = earlier
            .flatten()
            .and_then(|repaired| interval.checked_sub(repaired.elapsed()))
        {
            tracing::warn!(ingress = %key, "another controller keeps changing this Ingress's address");
            return Ok(Action::requeue(wait));
        }

        let replaced = ingress.metadata.resource_version.clone();
        let patch = json!({
            "metadata": {"resourceVersion": replaced},
            "status": {"loadBalancer": {"ingress": **addresses}},
        });
        match self.patch(key, Patch::Merge(patch)).await {
            Err(error) if error.code() == Some(409) => return Ok(Action::requeue(CONFLICT_RETRY)),
            Err(error) if error.code() != Some(404) => return Err(error),
            Ok(()) if *self.addresses.lock() == *addresses => {
                let written = Written {
                    uid: uid.clone(),
                    replaced,
                    repaired: earlier.map(|_| Instant::now()),
                };
                self.written.lock().insert(key.clone(), written);
            }
            _ => {}
        }
        Ok(Action::await_change())
    }

    /// Takes our addresses out of an Ingress. The tests in the patch fail once its new controller has written its own.
    async fn withdraw(&self, key: &Key, ingress: &Ingress, addresses: &[Address]) -> Result<Action, Error> {
        let kept: Vec<_> = shown(ingress)
            .iter()
            .filter(|address| !addresses.contains(address))
            .collect();
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": ingress.metadata.uid},
            {"op": "test", "path": "/status/loadBalancer/ingress", "value": shown(ingress)},
            {"op": "replace", "path": "/status/loadBalancer/ingress", "value": kept},
        ]);
        match self.patch(key, Patch::Json(serde_json::from_value(patch)?)).await {
            Err(error) if !matches!(error.code(), Some(404 | 422)) => return Err(error),
            _ => self.context.departures.forget(key),
        }
        Ok(Action::await_change())
    }

    async fn patch(&self, key: &Key, patch: Patch<Value>) -> Result<(), Error> {
        let ingresses = Api::<Ingress>::namespaced(self.context.client.clone(), &key.namespace);
        let parameters = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..Default::default()
        };
        api::call(ingresses.patch_status(&key.name, &parameters, &patch))
            .await
            .map(drop)
    }
}

impl Reconciler for Status {
    type Object = Ingress;
    const NAME: &str = "ingress_status";

    fn is_due(&self, key: &Key, compiler: &Compiler) -> bool {
        let addresses = self.addresses.lock().clone();
        self.work(key, compiler, &addresses).is_some()
    }

    async fn reconcile(&self, key: &Key) -> Result<Action, Error> {
        self.rate_limiter.turn().await;
        let compiler = self.context.compiler.read().await;
        let addresses = self.addresses.lock().clone();
        let work = self.work(key, &compiler, &addresses);
        drop(compiler);
        match work {
            Some(Work::Publish(ingress)) => self.write(key, &ingress, &addresses).await,
            Some(Work::Withdraw(ingress)) => self.withdraw(key, &ingress, &addresses).await,
            None => Ok(Action::await_change()),
        }
    }
}

fn shown(ingress: &Ingress) -> &[Address] {
    let balancer = ingress.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    balancer
        .and_then(|balancer| balancer.ingress.as_deref())
        .unwrap_or_default()
}
