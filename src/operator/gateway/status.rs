//! Writes the status of the objects of one kind, whenever it differs from what is stored.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube_runtime::controller::Action;
use parking_lot::Mutex;
use serde_json::json;

use super::provider::Provider;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::Compiler;
use crate::gateway::api::status::Status;
use crate::gateway::api::{Gateway, resource};
use crate::gateway::merge::Merger;
use crate::operator::api::{Error, FIELD_MANAGER};
use crate::operator::queue::{Queue, Reconciler};
use crate::operator::rate_limiter::RateLimiter;
use crate::operator::{Context, api};

pub struct StatusWriter {
    pub kind: Kind,
    resource: ApiResource,
    context: Arc<Context>,
    provider: Arc<Queue<Provider>>,
    rate_limiter: Arc<RateLimiter>,
    /// The last write to each object, until the object shows it.
    written: Mutex<HashMap<Key, Written>>,
}

struct Write {
    /// The `resourceVersion` that it is for.
    version: Option<String>,
    ours: Status,
    whole: Status,
}

struct Written {
    ours: Status,
    replaced: Option<String>,
    /// The version that it made, unless it came too late.
    made: Option<String>,
}

impl StatusWriter {
    pub(in crate::operator) fn new(
        context: &Arc<Context>,
        kind: Kind,
        provider: &Arc<Queue<Provider>>,
        rate_limiter: &Arc<RateLimiter>,
    ) -> Option<Self> {
        Some(Self {
            kind,
            resource: resource(kind)?,
            context: context.clone(),
            provider: provider.clone(),
            rate_limiter: rate_limiter.clone(),
            written: Mutex::default(),
        })
    }

    fn work(&self, key: &Key, compiler: &Compiler) -> Option<Write> {
        let mut written = self.written.lock();
        let last = written.remove(key);
        let write = self.difference(key, compiler)?;
        let Some(last) = last else { return Some(write) };
        // The compiler shows the replaced version until its watch catches up.
        let is_outdated = last.replaced == write.version && last.made != write.version;
        // An older CRD drops the fields that it does not know, so the difference stays.
        let is_in_vain = last.made == write.version && last.ours == write.ours;
        written.insert(key.clone(), last);
        (!is_outdated && !is_in_vain).then_some(write)
    }

    fn difference(&self, key: &Key, compiler: &Compiler) -> Option<Write> {
        let report = compiler.gateway_report(&ObjectRef::new(self.kind, key))?;
        let mut ours = report.status;
        let provider = &self.provider.reconciler;
        match self.kind {
            Kind::Gateway => provider.reach(key, compiler)?.add_to(&mut ours),
            Kind::ListenerSet => provider
                .reach(&compiler.gateway_of_set(key)?, compiler)?
                .pass_on_to_set(&mut ours),
            _ => {}
        }
        let merger = Merger {
            controller: compiler.gateway_controller(),
            now: &format!("{:.0}", Timestamp::now()),
        };
        let whole = merger.status(report.stored, &ours);
        (whole != *report.stored).then(|| Write {
            version: report.metadata.resource_version.clone(),
            ours,
            whole,
        })
    }
}

impl Reconciler for StatusWriter {
    /// The queue holds only names, so any kind will do.
    type Object = Gateway;
    const NAME: &str = "gateway_status";

    fn is_due(&self, key: &Key, compiler: &Compiler) -> bool {
        self.work(key, compiler).is_some()
    }

    async fn reconcile(&self, key: &Key) -> Result<Action, Error> {
        self.rate_limiter.turn().await;
        let Some(Write { version, ours, whole }) = self.work(key, &*self.context.compiler.read().await) else {
            return Ok(Action::await_change());
        };
        let client = self.context.client.clone();
        let objects = match key.namespace.as_str() {
            "" => Api::<DynamicObject>::all_with(client, &self.resource),
            namespace => Api::namespaced_with(client, namespace, &self.resource),
        };
        let parameters = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        // With the version, nothing that another controller has written meanwhile is lost.
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": whole}));
        let made = match api::call(objects.patch_status(&key.name, &parameters, &patch)).await {
            Ok(object) => object.metadata.resource_version,
            // The watch brings the newer version, or the deletion.
            Err(error) if matches!(error.code(), Some(404 | 409)) => None,
            Err(error) => return Err(error),
        };
        self.written.lock().insert(
            key.clone(),
            Written {
                ours,
                replaced: version,
                made,
            },
        );
        // The watch may have been quicker, and then nothing else would drop that entry.
        self.work(key, &*self.context.compiler.read().await);
        Ok(Action::await_change())
    }
}
