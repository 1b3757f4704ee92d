//! Writes the install's records, so that a replica that starts later decides as the running ones do.
//!
//! The leader keeps all of them current. Any replica writes the version before a refused edit, since the leader may
//! have started after that edit.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::api::{Error, FIELD_MANAGER};
use super::{Context, api, metrics, text};
use crate::compile::{RecordChange, RecordId};

/// A burst of changes costs one write of each record in this time, and in a second more for each megabyte.
const COALESCE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(2);

/// The records to look at.
#[derive(Default)]
pub struct Due {
    ids: Mutex<BTreeSet<RecordId>>,
    added: Notify,
}

impl Due {
    pub fn add(&self, ids: impl IntoIterator<Item = RecordId>) {
        self.ids.lock().extend(ids);
        self.added.notify_one();
    }
}

struct Writer {
    context: Arc<Context>,
    leading: watch::Receiver<bool>,
    /// A digest of what this replica wrote as a follower. It does so once, so that it never contends with the leader.
    offered: HashMap<RecordId, String>,
    /// The last one that could not be written, while writes fail.
    failing: Option<RecordId>,
}

pub(super) async fn write(context: Arc<Context>, leading: watch::Receiver<bool>) {
    let mut writer = Writer {
        context: context.clone(),
        leading,
        offered: HashMap::new(),
        failing: None,
    };
    loop {
        context.due_records.added.notified().await;
        let due = std::mem::take(&mut *context.due_records.ids.lock());
        let pause = writer.write_all(due).await;
        tokio::time::sleep(pause).await;
    }
}

impl Writer {
    /// Writes the records that have changed. Returns how long to wait before the next round.
    async fn write_all(&mut self, due: BTreeSet<RecordId>) -> Duration {
        // It goes on behind the last failure, so that one record which a quota refuses does not starve the rest.
        let (later, earlier): (Vec<_>, Vec<_>) = due.into_iter().partition(|id| Some(id) > self.failing.as_ref());
        let mut due = later.into_iter().chain(earlier);
        let mut pause = COALESCE;
        while let Some(id) = due.next() {
            let Some(change) = self.change(&id).await else { continue };
            pause += Duration::from_micros(size(&change) as u64);
            match metrics::reconcile("records", &format!("{id:?}"), self.send(&change)).await {
                Ok(()) => self.failing = None,
                // The fault is this record's, so it must not hold up the others.
                Err(error) if matches!(error.code(), Some(400 | 413 | 422)) => {
                    tracing::warn!(record = ?id, %error, "a record cannot be stored; a replica that starts later lacks it");
                }
                Err(error) => {
                    self.log_failure(&id, &error);
                    self.offered.remove(&id);
                    self.context.due_records.add(due.chain([id]));
                    return RETRY;
                }
            }
        }
        pause
    }

    /// What this replica should do to a record, if anything.
    async fn change(&mut self, id: &RecordId) -> Option<RecordChange> {
        let is_leader = *self.leading.borrow();
        if !is_leader && matches!(id, RecordId::Claims(_)) {
            return None;
        }
        let change = self
            .context
            .compiler
            .read()
            .await
            .record_change(id, &self.context.registry);
        if is_leader {
            return change;
        }
        match &change {
            Some(RecordChange::Write(map)) => {
                let digest = text::digest(&values(map).collect::<Vec<_>>());
                let is_new = self.offered.insert(id.clone(), digest.clone()) != Some(digest);
                if is_new { change } else { None }
            }
            Some(RecordChange::Delete(_)) => {
                self.offered.remove(id);
                None
            }
            None => None,
        }
    }

    async fn send(&self, change: &RecordChange) -> Result<(), Error> {
        let maps = Api::<ConfigMap>::namespaced(self.context.client.clone(), &self.context.registry.namespace);
        match change {
            RecordChange::Write(map) => {
                let (name, parameters) = (map.metadata.name.as_deref(), PatchParams::apply(FIELD_MANAGER).force());
                api::call(maps.patch_metadata(name.unwrap_or_default(), &parameters, &Patch::Apply(map)))
                    .await
                    .map(drop)
            }
            RecordChange::Delete(name) => match api::call(maps.delete(name, &DeleteParams::default())).await {
                Err(error) if error.code() != Some(404) => Err(error),
                _ => Ok(()),
            },
        }
    }

    /// Records a failure, and logs the first of a run.
    fn log_failure(&mut self, id: &RecordId, error: &Error) {
        if self.failing.replace(id.clone()).is_none() {
            tracing::warn!(
                %error,
                "cannot record claims on hosts or the version before a refused edit, so a replica that starts later may \
                 decide otherwise; retrying"
            );
        }
    }
}

fn values(map: &ConfigMap) -> impl Iterator<Item = &str> {
    map.data.iter().flat_map(|data| data.values()).map(String::as_str)
}

fn size(change: &RecordChange) -> usize {
    match change {
        RecordChange::Write(map) => values(map).map(str::len).sum(),
        RecordChange::Delete(_) => 0,
    }
}
