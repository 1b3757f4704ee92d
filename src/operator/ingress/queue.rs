//! A kube-runtime Controller fed by the compiler. Its store holds only the names of Ingresses with work to do.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{StreamExt, future};
use k8s_openapi::api::networking::v1::Ingress;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::reflector::store::Writer;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::compile::{Key, key_of};
use crate::operator::api::Error;
use crate::operator::metrics;
use crate::operator::pace::Pace;

const CONCURRENCY: u16 = 4;

type Name = PartialObjectMeta<Ingress>;

pub trait Reconciler: Send + Sync + 'static {
    const NAME: &str;

    /// Whether there is anything to write. It runs on every change, so it makes no call.
    fn is_due(&self, key: &Key) -> bool;

    fn reconcile(&self, key: &Key) -> impl Future<Output = Result<Action, Error>> + Send;
}

pub struct Queue<R> {
    pub reconciler: R,
    due: Mutex<Writer<Name>>,
    triggers: UnboundedSender<Name>,
}

impl<R: Reconciler> Queue<R> {
    pub fn start(reconciler: R, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let mut due = Writer::default();
        due.apply_watcher_event(&Event::InitDone);
        let (triggers, triggered) = unbounded();
        let controller = Controller::for_stream(triggered.map(Ok), due.as_reader());
        let queue = Arc::new(Self { reconciler, due: Mutex::new(due), triggers });

        let retry = |_, _: &Error, _| Action::requeue(Duration::from_millis(fastrand::u64(2_000..10_000)));
        let outcomes = controller.with_config(controller::Config::default().concurrency(CONCURRENCY));
        let complaints = Pace::new(1, 5);
        tasks.spawn(outcomes.run(Self::reconcile, retry, queue.clone()).for_each(move |outcome| {
            match outcome {
                // An earlier run has done this one's work.
                Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
                Err(error) if complaints.try_turn() => tracing::warn!(reconciler = R::NAME, %error, "retrying"),
                Err(error) => tracing::debug!(reconciler = R::NAME, %error, "retrying"),
            }
            future::ready(())
        }));
        queue
    }

    pub fn consider(&self, key: &Key) {
        if self.reconciler.is_due(key) {
            let (namespace, name) = (Some(key.namespace.clone()), Some(key.name.clone()));
            let name: Name = ObjectMeta { namespace, name, ..Default::default() }.into_request_partial();
            self.due.lock().apply_watcher_event(&Event::Apply(name.clone()));
            // The receiver goes only when the term ends.
            let _ = self.triggers.unbounded_send(name);
        }
    }

    async fn reconcile(name: Arc<Name>, queue: Arc<Self>) -> Result<Action, Error> {
        // Removed first, so that a change during this run puts it back.
        queue.due.lock().apply_watcher_event(&Event::Delete(Name::clone(&name)));
        let key = key_of(&*name);
        let outcome = metrics::reconcile(R::NAME, &key.to_string(), queue.reconciler.reconcile(&key)).await;
        if !outcome.as_ref().is_ok_and(|action| *action == Action::await_change()) {
            queue.due.lock().apply_watcher_event(&Event::Apply(Name::clone(&name)));
        }
        outcome
    }
}
