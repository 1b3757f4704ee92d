//! `tidegate run`

use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Error, bail, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::RwLock;
use tokio::sync::mpsc::unbounded_channel;

use tokio_util::task::TaskTracker;
use tracing::{error, info, warn};

use super::echo;
use super::flags::run::{LogFormat, RunFlags};
use crate::compile::{Compiler, PortSource, Publication, SharedCompiler};
use crate::proxy::Proxy;
use crate::sources::{Feed, Pump, cluster, files, geoip};
use crate::telemetry::Telemetry;
use crate::{compile, live, operator, panics, proxy, telemetry};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SOURCE_STOPPED: &str = "the source of objects has stopped";
/// How long the exit waits for the Leases to be given up.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(7);
/// A broken replica is restarted only once it exits, so it does not wait for long requests.
const BROKEN_DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub fn run(flags: &RunFlags) -> anyhow::Result<ExitCode> {
    if flags.version {
        super::print(&format!("tidegate {VERSION}\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let runtime = super::runtime()?;
    let result = runtime.block_on(serve(flags));
    // A look-up of a name that still blocks must not delay the exit.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

enum Source {
    Files(Feed),
    Cluster(kube::Client, Box<operator::Options>),
}

/// What the control plane shares with the shutdown.
struct Replica<'a> {
    flags: &'a RunFlags,
    proxy: Arc<Proxy>,
    telemetry: Arc<Telemetry>,
    readiness: Arc<Mutex<Result<(), String>>>,
    compiler: Arc<OnceLock<SharedCompiler>>,
    shutdown: operator::Shutdown,
    operator: TaskTracker,
}

async fn serve(flags: &RunFlags) -> anyhow::Result<()> {
    let telemetry = flags
        .telemetry
        .options(&flags.compile.controller_class)
        .map_err(Error::msg)?;
    let _log = telemetry::init_logging(&telemetry, flags.verbosity, flags.log_format == LogFormat::Json);
    panics::install_hook();
    panics::mark_control_plane();
    flags.unhonoured.report()?;
    let mut signals = Signals {
        terminate: signal(SignalKind::terminate())?,
        interrupt: signal(SignalKind::interrupt())?,
    };
    let mut options = flags.compile.options(!flags.files.is_empty())?;
    let source = Source::open(flags)?;
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        warn!("cannot raise the limit on open files: {error}");
    }

    let telemetry = Telemetry::new(telemetry)?;
    let workers = flags.workers.map_or_else(
        || std::thread::available_parallelism().map_or(1, NonZero::get),
        usize::from,
    );
    info!(version = VERSION, workers, "starting");
    let spill_dir = flags.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
    let beside = [
        flags.listen.admin()?,
        flags.listen.echo_listen.clone(),
        Vec::from_iter(source.webhook_address()),
    ];
    let reserved_ports: Vec<_> = beside.iter().flatten().map(SocketAddr::port).collect();
    let main = flags.listen.http().into_iter().chain(flags.listen.https());
    options.gateways.reserved_ports = main
        .map(|address| address.port())
        .chain(reserved_ports.clone())
        .collect();
    let listeners = proxy::Options {
        http: flags.listen.http(),
        https: flags.listen.https(),
        reserved_ports,
        workers,
        spill_dir,
    };
    let proxy = Proxy::bind(listeners, telemetry.clone())?;
    options.environment.https_port = proxy.https_port();
    let replica = Replica {
        flags,
        proxy: Arc::new(proxy),
        telemetry: telemetry.clone(),
        readiness: Arc::new(Mutex::new(Err("the first objects are still being read".into()))),
        compiler: Arc::default(),
        shutdown: operator::Shutdown::default(),
        operator: TaskTracker::new(),
    };
    for address in &flags.listen.echo_listen {
        tokio::spawn(echo::serve(listen("echo", *address)?));
    }
    for address in flags.listen.admin()? {
        let health_path = flags.compile.health_check_path.clone();
        let proxy = replica.proxy.clone();
        tokio::spawn(telemetry::admin::serve(
            listen("admin", address)?,
            telemetry.clone(),
            replica.probe(),
            replica.live_pages(),
            Arc::new(move |which| proxy.purge(which)),
            health_path,
        ));
    }

    // Routes follow their objects until the last request has finished.
    let control = async {
        match AssertUnwindSafe(replica.control(source, options)).catch_unwind().await {
            Ok(result) if !panics::is_broken() => result,
            // The workers go on with the routes that they have, while the replica shuts down.
            _ => std::future::pending().await,
        }
    };
    let result = tokio::select! {
        result = control => result,
        () = replica.shut_down(&mut signals) => Ok(()),
    };
    telemetry.shutdown();
    ensure!(!panics::is_broken(), "stopped because of a panic");
    result
}

impl Source {
    fn open(flags: &RunFlags) -> anyhow::Result<Self> {
        if flags.files.is_empty() {
            if !flags.compile.assume_class.is_empty() {
                warn!("--assume-class has no effect with a cluster, whose IngressClasses are read");
            }
            let client = flags.connection.connection().client()?;
            let operator = flags.operator.options(&flags.compile).map_err(Error::msg)?;
            return Ok(Self::Cluster(client, Box::new(operator)));
        }
        if flags.enable_topology_aware_routing {
            warn!("--enable-topology-aware-routing has no effect without a cluster");
        }
        files::watch(flags.files.clone()).map(Self::Files)
    }

    fn webhook_address(&self) -> Option<SocketAddr> {
        let Self::Cluster(_, operator) = self else { return None };
        operator.webhook.as_ref()?.listener.local_addr().ok()
    }
}

impl Replica<'_> {
    fn probe(&self) -> Arc<dyn Fn() -> Result<(), String> + Send + Sync> {
        let (readiness, stopping) = (self.readiness.clone(), self.shutdown.stopping.clone());
        Arc::new(move || {
            if stopping.is_cancelled() {
                Err("shutting down".into())
            } else {
                readiness.lock().clone()
            }
        })
    }

    fn live_pages(&self) -> telemetry::admin::LivePages {
        let source = live::Source {
            telemetry: self.telemetry.clone(),
            readiness: self.probe(),
            compiler: self.compiler.clone(),
        };
        Arc::new(move |target, out| source.write(target, out))
    }

    /// Returns only when it cannot go on.
    async fn control(&self, source: Source, mut options: compile::Options) -> anyhow::Result<()> {
        let (feed, cluster) = match source {
            Source::Files(feed) => {
                options.gateways.ports = PortSource::AsDeclared;
                (feed, None)
            }
            Source::Cluster(client, operator) => {
                if self.flags.enable_topology_aware_routing {
                    options.locality = cluster::own_locality(&client, &self.flags.compile.scope()).await;
                }
                options.remembers_claims = true;
                options.gateways.ports = PortSource::Ledger;
                let registries = Vec::from_iter(
                    [operator.registry(&client)]
                        .into_iter()
                        .chain(operator.gateway_registry(&client)),
                );
                let feed = cluster::watch(&client, &self.flags.compile.scope(), &registries);
                (feed, Some((client, operator)))
            }
        };
        let databases = geoip::watch(options.environment.geoip.clone())?;
        options.environment.waf.work_in_background()?;
        let compiler = Arc::new(RwLock::new(Compiler::new(options)));
        self.compiler.get_or_init(|| compiler.clone());
        let (changes, changed) = unbounded_channel();
        let pump = Pump::new(feed, changes, self.flags.verbosity, Box::new(self.publisher()));
        let mut progress = pump.spawn(compiler.clone(), self.flags.throttle_duration, databases)?;
        let started = progress
            .wait_for(Option::is_some)
            .await
            .context(SOURCE_STOPPED)?
            .clone();
        started.transpose().map_err(Error::msg)?;

        if let Some((client, options)) = cluster {
            let operator = self.operator.spawn(operator::run(
                client,
                *options,
                compiler,
                changed,
                operator::ProxyLink {
                    unbound: self.proxy.unbound_ports(),
                    store_state: self.proxy.store_state(),
                    replica_count: self.proxy.replica_count(),
                    shed: telemetry::budgets::shed,
                },
                self.shutdown.clone(),
            ));
            tokio::select! {
                result = operator => result??,
                _ = progress.changed() => bail!(SOURCE_STOPPED),
            }
        } else {
            drop(changed);
        }
        let _ = progress.changed().await;
        bail!(SOURCE_STOPPED)
    }

    /// Hands each publication to the proxy, the telemetry and the readiness probe. It runs on the compiler's thread.
    fn publisher(&self) -> impl FnMut(&Publication, &Compiler) + Send + use<> {
        let (proxy, telemetry, shown) = (self.proxy.clone(), self.telemetry.clone(), self.readiness.clone());
        move |publication, compiler| {
            if let Some(snapshot) = &publication.snapshot {
                proxy.publish(snapshot.clone());
            }
            telemetry.published(publication.snapshot.as_ref());
            let readiness = compiler.readiness();
            if std::mem::replace(&mut *shown.lock(), readiness.clone()) != readiness {
                match readiness {
                    Ok(()) => info!("ready"),
                    Err(reason) => warn!("not ready: {reason}"),
                }
            }
        }
    }

    async fn shut_down(&self, signals: &mut Signals) {
        let is_urgent = tokio::select! {
            is_urgent = signals.next() => is_urgent,
            () = panics::broken() => {
                error!("a part that the replica cannot do without has panicked; shutting down");
                false
            }
        };
        self.shutdown.stopping.cancel();
        // A replica that was never ready is in no Service, so no traffic is on its way.
        if !is_urgent && self.readiness.lock().is_ok() {
            let grace = self.flags.shutdown_grace_period;
            info!(
                "unready, and accepting connections for {} more",
                humantime::format_duration(grace)
            );
            let _ = tokio::time::timeout(grace, signals.interrupt.recv()).await;
        }
        info!("draining");
        self.shutdown.draining.cancel();
        self.operator.close();
        let handover = tokio::time::timeout(HANDOVER_TIMEOUT, self.operator.wait());
        tokio::select! {
            _ = futures::future::join(self.proxy.drain(), handover) => info!("stopped"),
            _ = signals.interrupt.recv() => warn!("stopped without waiting for requests to finish"),
            () = panics::broken().then(|()| tokio::time::sleep(BROKEN_DRAIN_TIMEOUT)) => {}
        }
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// Whether it was SIGINT.
    async fn next(&mut self) -> bool {
        tokio::select! {
            _ = self.terminate.recv() => false,
            _ = self.interrupt.recv() => true,
        }
    }
}

fn listen(name: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = proxy::listen(address).with_context(|| format!("--{name}-listen: cannot listen on {address}"))?;
    info!(listener = name, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
