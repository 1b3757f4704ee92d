//! Tells the cluster what the compiler decided: conditions, addresses, the Services of Gateways, Events and admission.
//!
//! Every replica reports what it serves in a Lease and answers the webhook. Only the leader reconciles.

mod address;
mod alarms;
mod api;
mod config;
mod event;
mod gateway;
mod ingress;
mod leases;
mod metrics;
mod options;
mod queue;
mod rate_limiter;
mod records;
mod text;
mod webhook;

use std::sync::Arc;

pub use options::{AddressSource, Certificate, Election, Gateways, Options, Webhook};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::compile::{Change, Compiler, RecordId, Registry, SharedCompiler};
use crate::model::limit_store::StoreState;

/// How many changes are taken for one wait for the compiler, which may be busy most of the time.
const CHANGES_AT_ONCE: usize = 256;

/// What the tasks of one replica share.
struct Context {
    client: kube::Client,
    options: Options,
    /// Where the install keeps its Leases and its webhook's Secret.
    namespace: String,
    registry: Registry,
    due_records: records::Due,
    compiler: SharedCompiler,
    /// The generation of each `ProxyConfig` that is served. The heartbeat reads it here, and never waits for the compiler.
    serving: watch::Sender<leases::Serving>,
    proxy: ProxyLink,
    departures: ingress::Departures,
    /// `None` without `--gateway-api`.
    slices: Option<gateway::Slices>,
    /// The live replicas. Only the leader keeps it up.
    roster: parking_lot::Mutex<leases::Roster>,
}

/// What the operator and the replica's proxy tell each other.
pub struct ProxyLink {
    /// Why this replica cannot listen on some ports of TCP and UDP services.
    pub unbound: watch::Receiver<Vec<String>>,
    pub store_state: watch::Receiver<StoreState>,
    pub replica_count: watch::Sender<usize>,
    /// How many requests it has shed so far.
    pub shed: fn() -> u64,
}

/// The two steps of a replica's shutdown.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// It is unready, and still accepts connections.
    pub stopping: CancellationToken,
    pub draining: CancellationToken,
}

/// Runs until the replica stops, then gives up its Leases. The endpoints of Gateways are kept current until it drains,
/// and the webhook goes on answering while the runtime lives.
pub async fn run(
    client: kube::Client,
    options: Options,
    compiler: SharedCompiler,
    mut changes: UnboundedReceiver<Change>,
    proxy: ProxyLink,
    shutdown: Shutdown,
) -> anyhow::Result<()> {
    let Shutdown {
        stopping: stop,
        draining,
    } = shutdown;
    let registry = options.registry(&client);
    let (slices, slice_watches) = options.gateway_registry(&client).map(gateway::Slices::new).unzip();
    let context = Arc::new(Context {
        namespace: registry.namespace.clone(),
        registry,
        due_records: records::Due::default(),
        client,
        options,
        compiler,
        serving: watch::Sender::default(),
        proxy,
        departures: ingress::Departures::default(),
        slices,
        roster: Default::default(),
    });
    metrics::register()?;
    webhook::start(&context)?;
    if !context.options.election.enabled {
        tracing::warn!(
            "--disable-leader-election: this replica writes no status, no Events and no record of who owns a host"
        );
        changes.close();
        stop.cancelled().await;
        return Ok(());
    }

    // Tasks of their own, so that no backlog of reconciles delays a renewal.
    let (elected, leading) = watch::channel(false);
    leases::note_serving(&context, &*context.compiler.read().await);
    let mut leases = JoinSet::new();
    leases.spawn(leases::campaign(context.clone(), elected, stop.clone()));
    leases.spawn(leases::heartbeat(context.clone(), stop.clone()));
    let mirror =
        slice_watches.map(|watches| tokio::spawn(gateway::mirror(context.clone(), watches, leading.clone(), draining)));
    let work = futures::future::join4(
        leases::count_replicas(&context),
        alarms::watch(&context, leading.clone(), context.proxy.shed),
        records::write(context.clone(), leading.clone()),
        dispatch(&context, changes, leading),
    );
    stop.run_until_cancelled(work).await;
    leases.join_all().await;
    config::sign_off(&context).await;
    if let Some(mirror) = mirror {
        mirror.await?;
    }
    Ok(())
}

/// The reconcilers of one spell as leader. Dropping it stops them.
struct Term {
    configs: config::Triggers,
    ingresses: ingress::Reconcilers,
    gateways: Option<gateway::Reconcilers>,
    _tasks: JoinSet<()>,
}

impl Term {
    fn begin(context: &Arc<Context>, compiler: &Compiler) -> Self {
        let mut tasks = JoinSet::new();
        let configs = config::start(context, &mut tasks);
        let ingresses = ingress::Reconcilers::start(context, compiler, &mut tasks);
        let gateways = gateway::Reconcilers::start(context, compiler, &mut tasks);
        context.due_records.add(compiler.record_ids());
        Self {
            configs,
            ingresses,
            gateways,
            _tasks: tasks,
        }
    }
}

async fn dispatch(context: &Arc<Context>, mut changes: UnboundedReceiver<Change>, mut leading: watch::Receiver<bool>) {
    let mut term: Option<Term> = None;
    // A departure matters to a follower only if the leader has died and this replica is about to replace it.
    let handover = context.options.election.ttl * 2;
    let mut forget = tokio::time::interval(handover);
    loop {
        tokio::select! {
            Some(first) = changes.recv() => {
                let compiler = context.compiler.read().await;
                let waiting = std::iter::from_fn(|| changes.try_recv().ok()).take(CHANGES_AT_ONCE);
                for change in std::iter::once(first).chain(waiting) {
                    take_change(context, &compiler, term.as_ref(), change);
                }
            }
            Ok(()) = leading.changed() => {
                term = None;
                let compiler = context.compiler.read().await;
                if *leading.borrow_and_update() {
                    term = Some(Term::begin(context, &compiler));
                }
            }
            _ = forget.tick(), if term.is_none() => context.departures.forget_older(handover),
            else => return,
        }
    }
}

/// Takes note of one change, and on the leader has it reconciled.
fn take_change(context: &Context, compiler: &Compiler, term: Option<&Term>, change: Change) {
    let gateways = term.and_then(|term| term.gateways.as_ref());
    let ingress = match change {
        Change::GatewayApi(object) => return gateways.into_iter().for_each(|each| each.changed(&object, compiler)),
        Change::Record(RecordId::Ports) => return gateways.into_iter().for_each(gateway::Reconcilers::ports_changed),
        Change::Ingress(key) => key,
        Change::IngressLeft(ingress) => context.departures.record(ingress),
        Change::Record(id) => return context.due_records.add([id]),
        Change::Config(_) => {
            leases::note_serving(context, compiler);
            if let Some(term) = term {
                term.configs.for_config.fire();
            }
            return;
        }
    };
    if let Some(term) = term {
        term.configs.for_ingress.fire();
        term.ingresses.changed(&ingress, compiler);
    }
}
