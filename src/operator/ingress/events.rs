//! Publishes each notice about an Ingress once.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use k8s_openapi::api::networking::v1::Ingress;

use kube::{Resource, ResourceExt};
use kube_runtime::controller::Action;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::notices::{Notice, notices};
use crate::base::key::Key;
use crate::compile::Compiler;
use crate::operator::Context;
use crate::operator::api::Error;
use crate::operator::event::Draft;
use crate::operator::queue::Reconciler;
use crate::operator::rate_limiter::RateLimiter;

pub struct Events {
    context: Arc<Context>,
    published: Mutex<HashMap<Key, Published>>,
    rate_limiter: RateLimiter,
    /// Routine Sync Events past this rate are dropped, so that a mass edit cannot bury a warning.
    routine: RateLimiter,
}

/// What has been published about one Ingress.
#[derive(Default)]
struct Published {
    ids: SmallVec<[u64; 2]>,
    /// The last leader may have published what is still to be told.
    inherited: bool,
    /// Its last notices had a warning.
    troubled: bool,
}

impl Events {
    pub(in crate::operator) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            published: Mutex::default(),
            rate_limiter: RateLimiter::new(20, 100),
            routine: RateLimiter::new(2, 50),
        }
    }

    /// Takes over an Ingress at the start of a term. It gets a Sync Event only if it may be new since the last.
    pub fn inherit(&self, key: &Key, compiler: &Compiler) {
        let Some((ingress, notices)) = self.notices(key, compiler) else {
            return;
        };
        let handover = self.context.options.election.ttl.as_secs() as i64 * 2;
        let new_since = Timestamp::now().as_second() - handover;
        let is_old = ingress
            .creation_timestamp()
            .is_some_and(|created| created.0.as_second() < new_since);
        let ids = notices
            .iter()
            .filter(|notice| is_old && notice.is_sync())
            .map(|notice| notice.id)
            .collect();
        self.published.lock().insert(
            key.clone(),
            Published {
                ids,
                inherited: true,
                troubled: false,
            },
        );
    }

    fn notices(&self, key: &Key, compiler: &Compiler) -> Option<(Arc<Ingress>, Vec<Notice>)> {
        let report = compiler.ingress(key)?;
        let notices = notices(&report, self.context.options.sync_events);
        Some((report.object, notices))
    }

    async fn publish(&self, ingress: &Ingress, notice: &Notice, inherited: bool) -> Result<(), Error> {
        self.rate_limiter.turn().await;
        let draft = Draft {
            regarding: ingress.object_ref(&()),
            reason: notice.reason,
            note: &notice.note,
            may_be_known: inherited,
        };
        draft.publish(&self.context).await
    }

    /// Marks a notice as published. `None` if it already was; otherwise whether the last leader may have published it.
    fn mark(&self, key: &Key, id: u64) -> Option<bool> {
        let mut all_published = self.published.lock();
        let published = all_published.get_mut(key)?;
        if published.ids.contains(&id) {
            return None;
        }
        published.ids.push(id);
        Some(published.inherited)
    }
}

impl Reconciler for Events {
    type Object = Ingress;
    const NAME: &str = "ingress_events";

    fn is_due(&self, key: &Key, compiler: &Compiler) -> bool {
        let notices = self.notices(key, compiler);
        let mut all_published = self.published.lock();
        let Some((_, notices)) = notices else {
            all_published.remove(key);
            return false;
        };
        let published = all_published.entry(key.clone()).or_default();
        // A problem that went away is news again when it returns.
        published.ids.retain(|id| notices.iter().any(|notice| notice.id == *id));
        let was_troubled = published.troubled;
        published.troubled = notices.iter().any(|notice| !notice.is_sync());
        let is_routine = !was_troubled && !published.troubled;
        if let [sync] = &*notices
            && is_routine
            && !published.ids.contains(&sync.id)
            && !self.routine.try_turn()
        {
            // It is dropped, by counting as published.
            published.ids.push(sync.id);
        }
        let is_due = notices.iter().any(|notice| !published.ids.contains(&notice.id));
        published.inherited &= is_due;
        is_due
    }

    async fn reconcile(&self, key: &Key) -> Result<Action, Error> {
        let notices = self.notices(key, &*self.context.compiler.read().await);
        let Some((ingress, notices)) = notices else {
            return Ok(Action::await_change());
        };
        for notice in notices {
            // Marked before the call, so that a change during it can unmark it.
            let Some(inherited) = self.mark(key, notice.id) else {
                continue;
            };
            if let Err(error) = self.publish(&ingress, &notice, inherited).await {
                if let Some(published) = self.published.lock().get_mut(key) {
                    published.ids.retain(|id| *id != notice.id);
                }
                return Err(error);
            }
        }
        if let Some(published) = self.published.lock().get_mut(key) {
            published.inherited = false;
        }
        Ok(Action::await_change())
    }
}
