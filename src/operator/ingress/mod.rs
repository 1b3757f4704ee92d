//! Reconciles Ingresses. Addresses and Events have a Controller each, so that a backlog of one never delays the other.

mod departures;
mod events;
mod notices;
mod status;

use std::sync::Arc;

pub use departures::Departures;
use events::Events;
use status::Status;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::queue::Queue;
use super::{Context, address};
use crate::base::key::Key;
use crate::compile::Compiler;

pub struct Reconcilers {
    status: Arc<Queue<Status>>,
    events: Arc<Queue<Events>>,
}

impl Reconcilers {
    pub(super) fn start(context: &Arc<Context>, compiler: &Compiler, tasks: &mut JoinSet<()>) -> Self {
        let events = Queue::start(Events::new(context.clone()), tasks);
        for key in compiler.ingresses() {
            events.reconciler.inherit(key, compiler);
            events.consider(key, compiler);
        }

        let status = Queue::start(Status::new(context.clone()), tasks);
        let addresses_changed = Arc::new(Notify::new());
        tasks.spawn(reconsider_all(
            context.clone(),
            status.clone(),
            addresses_changed.clone(),
        ));
        tasks.spawn(address::watch(context.clone(), {
            let status = status.clone();
            move |addresses| {
                if status.reconciler.publish(addresses) {
                    addresses_changed.notify_one();
                }
            }
        }));
        Self { status, events }
    }

    pub fn changed(&self, key: &Key, compiler: &Compiler) {
        self.status.consider(key, compiler);
        self.events.consider(key, compiler);
    }
}

/// Looks at the status of every Ingress each time that the addresses change.
async fn reconsider_all(context: Arc<Context>, status: Arc<Queue<Status>>, addresses_changed: Arc<Notify>) {
    loop {
        addresses_changed.notified().await;
        let compiler = context.compiler.read().await;
        for key in compiler.ingresses().chain(&context.departures.keys()) {
            status.consider(key, &compiler);
        }
    }
}
