//! Publishes each notice about an Ingress once.
//!
//! An Event is named after what it says, so a new leader finds its predecessor's and a recurrence is counted on the
//! first. kube's Recorder would instead repeat an old note in place of a new one with the same reason.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use kube_runtime::controller::Action;
use parking_lot::Mutex;
use serde_json::json;

use super::notices::{Notice, notices};
use super::queue::Reconciler;
use crate::compile::Key;
use crate::operator::api::{self, Error};
use crate::operator::pace::Pace;
use crate::operator::{Context, text};

const LONGEST_INSTANCE: usize = 128;

pub struct Events {
    context: Arc<Context>,
    told: Mutex<HashMap<Key, Told>>,
    pace: Pace,
    /// Routine Sync Events past this rate are dropped, so that a mass edit cannot bury a warning.
    routine: Pace,
}

#[derive(Default)]
struct Told {
    ids: Vec<u64>,
    /// The last leader may have published what is still to be told.
    inherited: bool,
    troubled: bool,
}

impl Events {
    pub(in crate::operator) fn new(context: Arc<Context>) -> Self {
        Self { context, told: Mutex::default(), pace: Pace::new(20, 100), routine: Pace::new(2, 50) }
    }

    /// Takes over an Ingress at the start of a term. It gets a Sync Event only if it may be new since the last.
    pub fn inherit(&self, key: &Key) {
        let Some((ingress, notices)) = self.notices(key) else { return };
        let handover = self.context.options.election.ttl.as_secs() as i64 * 2;
        let new_since = Timestamp::now().as_second() - handover;
        let is_old = ingress.creation_timestamp().is_some_and(|created| created.0.as_second() < new_since);
        let ids = notices.iter().filter(|notice| is_old && notice.is_sync()).map(|notice| notice.id).collect();
        self.told.lock().insert(key.clone(), Told { ids, inherited: true, troubled: false });
    }

    fn notices(&self, key: &Key) -> Option<(Arc<Ingress>, Vec<Notice>)> {
        let report = self.context.compiler.read().ingress(key)?;
        let notices = notices(&report, self.context.options.sync_events);
        Some((report.object, notices))
    }

    async fn publish(&self, key: &Key, ingress: &Ingress, notice: &Notice, inherited: bool) -> Result<(), Error> {
        let events = Api::<Event>::namespaced(self.context.client.clone(), &key.namespace);
        let name = text::derived_name(&key.name, &[&ingress.uid().unwrap_or_default(), notice.reason, &notice.note]);
        self.pace.turn().await;
        if inherited && api::call(events.get_opt(&name)).await?.is_some() {
            return Ok(());
        }
        let now = MicroTime(Timestamp::now());
        let event = Event {
            metadata: ObjectMeta { name: Some(name.clone()), ..Default::default() },
            regarding: Some(ingress.object_ref(&())),
            type_: Some(if notice.is_sync() { "Normal" } else { "Warning" }.into()),
            reason: Some(notice.reason.into()),
            note: Some(notice.note.clone()),
            action: Some("Compile".into()),
            event_time: Some(now.clone()),
            reporting_controller: Some("tidegate.dev/controller".into()),
            reporting_instance: Some(self.instance()),
            ..Default::default()
        };
        match api::call(events.create(&PostParams::default(), &event)).await {
            Err(error) if error.code() == Some(409) => {
                let first = api::call(events.get(&name)).await?;
                let count = first.series.map_or(1, |series| series.count).saturating_add(1);
                let patch = Patch::Merge(json!({"series": EventSeries { count, last_observed_time: now }}));
                api::call(events.patch(&name, &PatchParams::default(), &patch)).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    fn instance(&self) -> String {
        self.context.options.election.identity.chars().take(LONGEST_INSTANCE).collect()
    }
}

impl Reconciler for Events {
    const NAME: &str = "ingress_events";

    fn is_due(&self, key: &Key) -> bool {
        let notices = self.notices(key);
        let mut all_told = self.told.lock();
        let Some((_, notices)) = notices else {
            all_told.remove(key);
            return false;
        };
        let told = all_told.entry(key.clone()).or_default();
        // A problem that went away is news again when it returns.
        told.ids.retain(|id| notices.iter().any(|notice| notice.id == *id));
        let was_troubled = std::mem::replace(&mut told.troubled, notices.iter().any(|notice| !notice.is_sync()));
        if let [sync] = &*notices
            && !(was_troubled || told.troubled || told.ids.contains(&sync.id) || self.routine.try_turn())
        {
            told.ids.push(sync.id);
        }
        let is_due = notices.iter().any(|notice| !told.ids.contains(&notice.id));
        told.inherited &= is_due;
        is_due
    }

    async fn reconcile(&self, key: &Key) -> Result<Action, Error> {
        let Some((ingress, notices)) = self.notices(key) else { return Ok(Action::await_change()) };
        for notice in notices {
            // Marked before the call, so that a change during it can unmark it.
            let Some(inherited) = self.told.lock().get_mut(key).and_then(|told| told.mark(notice.id)) else { continue };
            if let Err(error) = self.publish(key, &ingress, &notice, inherited).await {
                self.told.lock().entry(key.clone()).and_modify(|told| told.ids.retain(|id| *id != notice.id));
                return Err(error);
            }
        }
        self.told.lock().entry(key.clone()).and_modify(|told| told.inherited = false);
        Ok(Action::await_change())
    }
}

impl Told {
    /// `None` if it has been told; otherwise whether it is inherited.
    fn mark(&mut self, id: u64) -> Option<bool> {
        (!self.ids.contains(&id)).then(|| {
            self.ids.push(id);
            self.inherited
        })
    }
}
