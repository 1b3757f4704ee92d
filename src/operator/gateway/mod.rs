//! Gives each Gateway its ports, its Service and its endpoints, and writes the status of every kind of Gateway API.
//!
//! A Gateway's Service has no selector. Its EndpointSlices list the replicas, each at the ports that the ledger has for
//! that Gateway, so the socket that accepts a connection tells whose it is.

mod ledger;
mod mirror;
mod objects;
mod provider;
mod reach;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use mirror::{Slices, mirror};
use provider::Provider;
use status::StatusWriter;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;

use super::Context;
use super::queue::Queue;
use super::rate_limiter::RateLimiter;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::Compiler;
use crate::gateway::api::KINDS;

const WRITES_PER_SECOND: u32 = 200;

/// The reconcilers of one spell as leader.
pub struct Reconcilers {
    /// Each kind has a queue, so that a backlog of routes never delays a Gateway.
    status: HashMap<Kind, Arc<Queue<StatusWriter>>>,
    provider: Arc<Queue<Provider>>,
    ports_changed: Arc<Notify>,
}

impl Reconcilers {
    /// `None` without `--gateway-api`.
    pub(super) fn start(context: &Arc<Context>, compiler: &Compiler, tasks: &mut JoinSet<()>) -> Option<Self> {
        context.slices.as_ref()?;
        let (provided, news) = unbounded_channel();
        let provider = provider::start(context, provided, tasks);
        let rate_limiter = Arc::new(RateLimiter::new(WRITES_PER_SECOND, WRITES_PER_SECOND));
        let mut status = HashMap::new();
        for writer in KINDS
            .iter()
            .filter_map(|kind| StatusWriter::new(context, *kind, &provider, &rate_limiter))
        {
            status.insert(writer.kind, Queue::start(writer, tasks));
        }
        let [gateways, sets] = [Kind::Gateway, Kind::ListenerSet].map(|kind| status.get(&kind).cloned());
        tasks.spawn(report_provided(context.clone(), gateways?, sets?, news));
        let ports_changed = Arc::new(Notify::new());
        tasks.spawn(ledger::keep(context.clone(), ports_changed.clone()));
        let reconcilers = Self {
            status,
            provider,
            ports_changed,
        };
        for object in compiler.gateway_objects() {
            reconcilers.changed(&object, compiler);
        }
        Some(reconcilers)
    }

    pub fn changed(&self, object: &ObjectRef, compiler: &Compiler) {
        if object.kind == Kind::Gateway {
            self.provider.consider(&object.key, compiler);
        }
        if let Some(queue) = self.status.get(&object.kind) {
            queue.consider(&object.key, compiler);
        }
    }

    pub fn ports_changed(&self) {
        self.ports_changed.notify_one();
    }
}

/// Has the status of a Gateway and of its ListenerSets looked at each time that its Service has been.
async fn report_provided(
    context: Arc<Context>,
    gateways: Arc<Queue<StatusWriter>>,
    sets: Arc<Queue<StatusWriter>>,
    mut news: UnboundedReceiver<Key>,
) {
    while let Some(key) = news.recv().await {
        let compiler = context.compiler.read().await;
        gateways.consider(&key, &compiler);
        for set in compiler.sets_of_gateway(&key) {
            sets.consider(set, &compiler);
        }
    }
}
