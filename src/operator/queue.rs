//! A kube-runtime Controller fed by the compiler. Its store holds only the names of objects with work to do.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{StreamExt, future};
use kube::Resource;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use kube_runtime::controller;
use kube_runtime::controller::{Action, Controller};
use kube_runtime::reflector::store::Writer;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::api::Error;
use super::metrics;
use super::rate_limiter::RateLimiter;
use crate::base::key::Key;
use crate::compile::Compiler;
use crate::references::key_of;

const CONCURRENCY: u16 = 4;

type Name<R> = PartialObjectMeta<<R as Reconciler>::Object>;

pub trait Reconciler: Send + Sync + 'static {
    type Object: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + Sync;
    const NAME: &str;

    /// Whether there is anything to write. It runs on every change, so it makes no call.
    fn is_due(&self, key: &Key, compiler: &Compiler) -> bool;

    fn reconcile(&self, key: &Key) -> impl Future<Output = Result<Action, Error>> + Send;
}

pub struct Queue<R: Reconciler> {
    pub reconciler: R,
    due: Mutex<Writer<Name<R>>>,
    triggers: UnboundedSender<Name<R>>,
}

impl<R: Reconciler> Queue<R> {
    pub fn start(reconciler: R, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let mut due = Writer::default();
        due.apply_watcher_event(&Event::InitDone);
        let (triggers, triggered) = unbounded();
        let controller = Controller::for_stream(triggered.map(Ok), due.as_reader());
        let queue = Arc::new(Self {
            reconciler,
            due: Mutex::new(due),
            triggers,
        });

        let retry = |_, _: &Error, _| Action::requeue(Duration::from_millis(fastrand::u64(2_000..10_000)));
        let outcomes = controller.with_config(controller::Config::default().concurrency(CONCURRENCY));
        let warnings = RateLimiter::new(1, 5);
        tasks.spawn(
            outcomes
                .run(Self::reconcile, retry, queue.clone())
                .for_each(move |outcome| {
                    match outcome {
                        // An earlier run has done this one's work.
                        Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
                        Err(error) if warnings.try_turn() => tracing::warn!(reconciler = R::NAME, %error, "retrying"),
                        Err(error) => tracing::debug!(reconciler = R::NAME, %error, "retrying"),
                    }
                    future::ready(())
                }),
        );
        queue
    }

    /// Queues the object if the reconciler has work on it.
    pub fn consider(&self, key: &Key, compiler: &Compiler) {
        if self.reconciler.is_due(key, compiler) {
            let (namespace, name) = (Some(key.namespace.clone()), Some(key.name.clone()));
            let name: Name<R> = ObjectMeta {
                namespace,
                name,
                ..Default::default()
            }
            .into_request_partial();
            self.due.lock().apply_watcher_event(&Event::Apply(name.clone()));
            // The receiver goes only when the term ends.
            let _ = self.triggers.unbounded_send(name);
        }
    }

    async fn reconcile(name: Arc<Name<R>>, queue: Arc<Self>) -> Result<Action, Error> {
        // Removed first, so that a change during this run puts it back.
        queue.due.lock().apply_watcher_event(&Event::Delete((*name).clone()));
        let key = key_of(&*name);
        let outcome = metrics::reconcile(R::NAME, &key.to_string(), queue.reconciler.reconcile(&key)).await;
        if !outcome.as_ref().is_ok_and(|action| *action == Action::await_change()) {
            queue.due.lock().apply_watcher_event(&Event::Apply((*name).clone()));
        }
        outcome
    }
}
