//! Tells the cluster what the compiler decided: conditions, Ingress addresses, Events and admission.
//!
//! Every replica reports what it serves in a Lease and answers the webhook. Only the leader reconciles.

mod address;
mod api;
mod config;
mod ingress;
mod leases;
mod metrics;
mod options;
mod pace;
mod text;
mod webhook;

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use options::{AddressSource, Certificate, Election, Options, Webhook};

use crate::compile::{Change, SharedCompiler};

/// What the tasks of one replica share.
struct Context {
    client: kube::Client,
    options: Options,
    /// Where the install keeps its Leases and its webhook's Secret.
    namespace: String,
    compiler: SharedCompiler,
    /// Read when a change is announced, since between announcements the compiler may be ahead of the proxy.
    serving: watch::Sender<leases::Serving>,
    /// Why this replica cannot listen on some ports of TCP and UDP services.
    unbound: watch::Receiver<Vec<String>>,
    departures: ingress::Departures,
}

/// Runs until `stop`, then gives up its Leases. The webhook goes on answering while the runtime lives.
pub async fn run(
    client: kube::Client,
    options: Options,
    compiler: SharedCompiler,
    mut changes: UnboundedReceiver<Change>,
    unbound: watch::Receiver<Vec<String>>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let context = Arc::new(Context {
        namespace: options.pod_namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned()),
        client,
        options,
        compiler,
        serving: watch::Sender::default(),
        unbound,
        departures: ingress::Departures::default(),
    });
    metrics::register()?;
    webhook::start(&context)?;
    if !context.options.election.enabled {
        tracing::warn!("--disable-leader-election: this replica writes no status and no Events");
        changes.close();
        stop.cancelled().await;
        return Ok(());
    }

    // Tasks of their own, so that no backlog of reconciles delays a renewal.
    let (elected, leading) = watch::channel(false);
    leases::note_serving(&context);
    let mut leases = JoinSet::new();
    leases.spawn(leases::campaign(context.clone(), elected, stop.clone()));
    leases.spawn(leases::heartbeat(context.clone(), stop.clone()));
    stop.run_until_cancelled(dispatch(&context, changes, leading)).await;
    leases.join_all().await;
    Ok(())
}

/// The reconcilers of one spell as leader. Dropping it stops them.
struct Term {
    configs: config::Triggers,
    ingresses: ingress::Reconcilers,
    _tasks: JoinSet<()>,
}

impl Term {
    fn begin(context: &Arc<Context>) -> Self {
        let mut tasks = JoinSet::new();
        let configs = config::start(context, &mut tasks);
        let ingresses = ingress::Reconcilers::start(context, &mut tasks);
        Self { configs, ingresses, _tasks: tasks }
    }
}

async fn dispatch(context: &Arc<Context>, mut changes: UnboundedReceiver<Change>, mut leading: watch::Receiver<bool>) {
    let mut term: Option<Term> = None;
    // A departure matters to a follower only if the leader has died and this replica is about to replace it.
    let handover = context.options.election.ttl * 2;
    let mut forget = tokio::time::interval(handover);
    loop {
        tokio::select! {
            Some(change) = changes.recv() => {
                let ingress = match change {
                    Change::Ingress(key) => Some(key),
                    Change::IngressLeft(ingress) => Some(context.departures.record(ingress)),
                    Change::Config(_) => {
                        leases::note_serving(context);
                        None
                    }
                };
                match (&term, ingress) {
                    (Some(term), Some(key)) => {
                        term.configs.for_ingress.fire();
                        term.ingresses.changed(&key);
                    }
                    (Some(term), None) => term.configs.for_config.fire(),
                    (None, _) => {}
                }
            }
            Ok(()) = leading.changed() => {
                term = leading.borrow_and_update().then(|| Term::begin(context));
            }
            _ = forget.tick(), if term.is_none() => context.departures.forget_older(handover),
            else => return,
        }
    }
}
