//! Every kind of overload at once, each from a namespace of its own, beside one well-behaved bystander.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::cgroup::Cgroup;
use crate::meter::{Core, quantile};
use crate::peers;
use crate::stage::{Stage, service};
use crate::support::bulk::MIB;
use crate::support::*;
use crate::table::Table;

const LIMIT: u64 = 512 << 20;
const DURATION: Duration = Duration::from_secs(60);
/// The pause between two requests of each of the bystander's two clients.
const PACE: Duration = Duration::from_millis(20);
const STATUS_PATHS: usize = 100;
const DOWNLOADS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(198, 18, 1, 2)), 8080);

pub fn run(stage: &Stage) -> Table {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let cgroup = Cgroup::with_limit(LIMIT);
    let pods = behind_the_bystander(pods);
    let site = pods.iter().fold(ingresses(), |site, (name, pod)| {
        site.service(&format!("{name}/web"), &[pod])
    });
    let mut downloads = download_server(stage);
    let _downloads = behind_the_bystander(|| Process::spawn(&mut downloads));
    let site = site.service("downloads/web", &[]).with(objects::slice_at(
        "downloads/web",
        0,
        DOWNLOADS,
        json!({"ready": true}),
    ));
    let mut site = cgroup.holding(|| Core::Proxy.pin(|| site.start()));
    let end = Instant::now() + DURATION;
    let bystander = site.request("http://bystander.example.com/small");
    let (loads, scrape, health) = (loads(&site), site.admin("/metrics"), site.admin("/healthz"));

    let (mut latencies, mut failures) = (Vec::new(), 0);
    thread::scope(|scope| {
        let clients = Core::Load.pin(|| {
            [
                (&bystander, true, PACE),
                (&bystander, false, PACE),
                (&health, false, 50 * PACE),
            ]
            .map(|(request, keeps_alive, pace)| scope.spawn(move || measure(request, keeps_alive, pace, end)))
        });
        behind_the_bystander(|| {
            for mut load in loads {
                scope.spawn(move || {
                    while Instant::now() < end {
                        load()
                    }
                });
            }
        });
        change_until(&mut site, end);
        for outcome in clients.into_iter().flat_map(|client| client.join().unwrap()) {
            match outcome {
                Some(latency) => latencies.push(latency),
                None => failures += 1,
            }
        }
    });
    assert_eq!(site.exit_status(), None, "the replica has died");

    let title = format!(
        "Every overload at once for {} s, in a cgroup of {} MiB",
        DURATION.as_secs(),
        LIMIT >> 20
    );
    let mut table = Table::new(&title, &["What", "Figure", "Target"]);
    let mut row = |what: &str, figure: f64, target: Option<f64>| {
        let target = target.map(|target| table.at_most(target, figure));
        table.row([what.into(), format!("{figure:.0}"), target.unwrap_or_default()]);
    };
    row(
        "The bystander's requests and health checks",
        latencies.len() as f64,
        None,
    );
    row("Those that failed", failures.into(), Some(0.0));
    row("Median, ms", quantile(0.5, latencies.clone()), None);
    row("p99, ms", quantile(0.99, latencies.clone()), Some(50.0));
    row("Slowest, ms", latencies.into_iter().fold(0.0, f64::max), None);
    row(
        "Peak memory of the process, MiB",
        (site.peak_memory() >> 20) as f64,
        None,
    );
    row(
        "Of the cgroup, with the page cache, MiB",
        (cgroup.peak() >> 20) as f64,
        None,
    );
    row("A scrape, MiB", (scrape.send().body.len() / MIB) as f64, None);
    for budget in ["memory", "disk", "connections"] {
        let count = site
            .metric("tidegate_over_share_total", &[&format!("budget=\"{budget}\"")])
            .abs();
        row(
            &format!("Times that a holder was over its share of {budget}"),
            count,
            None,
        );
    }
    table
}

/// The threads that `start` starts share the bystander's core, and must not be what delays it.
fn behind_the_bystander<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    let start = || {
        rustix::process::setpriority_process(None, 19).unwrap();
        Core::Load.pin(start)
    };
    thread::scope(|scope| scope.spawn(start).join().unwrap())
}

/// By namespace.
fn pods() -> Vec<(&'static str, Backend)> {
    let mut random = fastrand::Rng::with_seed(1);
    let words = Vec::from_iter((0..5000).map(|_| format!("{:x} ", random.u32(..))));
    let page: String = (0..2_800_000)
        .map(|_| words[random.usize(..words.len())].as_str())
        .collect();
    let echo_status = |wire: &mut Wire| loop {
        let request = wire.read_request()?;
        let status = request.target().rsplit('/').next().unwrap().parse().unwrap();
        Reply::status(status).send(&request, wire)?;
    };
    vec![
        ("uploads", Backend::unreachable()),
        ("hung", Backend::unreachable()),
        (
            "compressed",
            Backend::always(Reply::ok(page).header("Content-Type", "text/html")),
        ),
        ("statuses", Backend::scripted(echo_status)),
        ("chat", Backend::named("chat")),
    ]
}

/// A pod that asks for its large response to be buffered. A thread for each of its connections would crowd the core.
fn download_server(stage: &Stage) -> Command {
    File::create(stage.folder.path().join("huge"))
        .unwrap()
        .set_len(128 << 20)
        .unwrap();
    let server = format!(
        "server {{ listen {DOWNLOADS}; location = /huge {{ alias huge; add_header X-Accel-Buffering yes; }} }}"
    );
    peers::nginx_with(stage, "downloads", &server)
}

fn with_paths(name: &str, paths: impl Iterator<Item = String>) -> Ingress {
    let paths = Vec::from_iter(paths);
    let rules = Vec::from_iter(
        paths
            .iter()
            .map(|path| (path.as_str(), "ImplementationSpecific", "web")),
    );
    Ingress::new(&format!("{name}/{name}")).paths(&rules)
}

fn ingresses() -> SiteBuilder {
    let plain =
        ["uploads", "hung", "downloads", "compressed", "chat"].map(|name| Ingress::new(&format!("{name}/{name}")));
    let others = [
        Ingress::new("bystander").to("bystander"),
        with_paths("statuses", (0..STATUS_PATHS).map(|n| format!("/{n}"))),
        with_paths("lookahead", (0..20).map(|n| format!("/(?:(?=.*b$).)*x{n}"))).annotation("use-regex", "true"),
    ];
    let site = Site::builder().spec(json!({"enableBrotli": true})).flag("--workers=1");
    let site = service("bystander").into_iter().fold(site, SiteBuilder::with);
    plain.into_iter().chain(others).fold(site, SiteBuilder::with)
}

/// One step of a load, which is repeated until the end.
type Load = Box<dyn FnMut() + Send>;

/// Opens a connection after each pause, and keeps the last `count`.
fn holding<T: Send + 'static>(count: usize, pause_ms: u64, open: impl Fn() -> T + Send + 'static) -> Load {
    let mut held = VecDeque::new();
    Box::new(move || {
        held.push_front(open());
        held.truncate(count);
        sleep(Duration::from_millis(pause_ms));
    })
}

fn loads(site: &Site) -> Vec<Load> {
    let to = |name: &str, path: &str| site.request(&format!("https://{name}.example.com/{path}"));
    let (uploads, hung, downloads) = (to("uploads", ""), to("hung", ""), to("downloads", "huge"));
    let (lookahead, heads) = (to("lookahead", &"ab".repeat(3500)), site.request(APP));
    let compressed = to("compressed", "").header("Accept-Encoding", "br");
    let scrape = site.admin("/metrics");
    vec![
        holding(100, 30, move || hogs::uploads(&uploads, 8, 16 << 10)),
        holding(200, 50, move || hogs::requests(&hung)),
        holding(4, 5000, move || hogs::requests(&downloads)),
        holding(4, 2000, move || hogs::requests(&lookahead)),
        holding(1000, 10, move || hogs::unfinished_head(&heads)),
        holding(1, 0, move || compressed.try_send().map(drop)),
        holding(1, 5000, move || scrape.try_send().map(drop)),
        every_status(site.request("http://statuses.example.com/")),
    ]
}

/// Asks for ever new combinations of path, method and status.
fn every_status(mut request: Request) -> Load {
    let mut random = fastrand::Rng::with_seed(1);
    Box::new(move || {
        let Ok(mut wire) = request.connect() else { return };
        for _ in 0..100 {
            request.target = format!("/{}/{}", random.usize(..STATUS_PATHS), random.u16(405..1000));
            request.method = ["GET", "PUT", "DELETE", "OPTIONS"][random.usize(..4)].into();
            let _ = request.send_on(&mut wire);
        }
    })
}

/// Keeps editing an Ingress of huge regexes, and opens a WebSocket under each configuration.
fn change_until(site: &mut Site, end: Instant) {
    let chat = site.request("http://chat.example.com/");
    let chat = chat.header("Connection", "Upgrade").header("Upgrade", "websocket");
    let mut tunnels = Vec::new();
    while Instant::now() < end {
        let paths = (0..1000).map(|n| format!("/{}-{n}([a-z]{{1,100}}x){{1,90}}", tunnels.len()));
        site.write_only(Change::Apply(
            with_paths("regexes", paths).annotation("rewrite-target", "/").into(),
        ));
        sleep(Duration::from_secs(2));
        tunnels.push(chat.begin());
    }
}

/// The milliseconds from when each request was due to the end of its response, or `None` for one that failed.
fn measure(request: &Request, keeps_alive: bool, pace: Duration, end: Instant) -> Vec<Option<f64>> {
    let (mut kept, mut due, mut outcomes) = (None, Instant::now(), Vec::new());
    while due < end {
        sleep(due.saturating_duration_since(Instant::now()));
        let mut send = || -> io::Result<u16> {
            let mut wire = kept.take().map_or_else(|| request.connect(), Ok)?;
            let response = request.send_on(&mut wire)?;
            kept = (keeps_alive && !response.header_has("connection", "close")).then_some(wire);
            Ok(response.status())
        };
        let is_served = send().is_ok_and(|status| status == 200);
        outcomes.push(is_served.then(|| due.elapsed().as_secs_f64() * 1e3));
        due += pace;
    }
    outcomes
}
