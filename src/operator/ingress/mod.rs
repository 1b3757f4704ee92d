//! Reconciles Ingresses. Addresses and Events have a Controller each, so that a backlog of one never delays the other.

mod departures;
mod events;
mod notices;
mod queue;
mod status;

use std::sync::Arc;

use tokio::task::JoinSet;

pub use departures::Departures;
use events::Events;
use queue::Queue;
use status::Status;

use super::{Context, address};
use crate::compile::Key;

pub struct Reconcilers {
    status: Arc<Queue<Status>>,
    events: Arc<Queue<Events>>,
}

impl Reconcilers {
    pub(super) fn start(context: &Arc<Context>, tasks: &mut JoinSet<()>) -> Self {
        let events = Queue::start(Events::new(context.clone()), tasks);
        for key in all_keys(context) {
            events.reconciler.inherit(&key);
            events.consider(&key);
        }

        let status = Queue::start(Status::new(context.clone()), tasks);
        tasks.spawn(address::watch(context.clone(), {
            let (context, status) = (context.clone(), status.clone());
            move |addresses| {
                if status.reconciler.publish(addresses) {
                    all_keys(&context).iter().chain(&context.departures.keys()).for_each(|key| status.consider(key));
                }
            }
        }));
        Self { status, events }
    }

    pub fn changed(&self, key: &Key) {
        self.status.consider(key);
        self.events.consider(key);
    }
}

fn all_keys(context: &Context) -> Vec<Key> {
    context.compiler.read().ingresses().cloned().collect()
}
