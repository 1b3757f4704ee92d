//! Many Ingresses in a real API server. Each has its own host and Service, and one in ten has a certificate; or all
//! share one host.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::meter::{cpu_seconds, median, memory_mib};
use crate::stage::{listening, service};
use crate::support::pki::Order;
use crate::support::{Cluster, Ingress, PATIENCE, Process, Request, objects};
use crate::table::Table;

pub const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 3, 1));
const WRITERS: usize = 8;
pub const SETTLING: Duration = Duration::from_secs(3);
pub const BETWEEN_CHANGES: Duration = Duration::from_millis(300);
const IDLING: Duration = Duration::from_secs(10);

pub fn run(count: usize, rounds: usize) -> Table {
    let cluster = Cluster::start();
    let has_certificate = |n: usize| n.is_multiple_of(10);
    let site = |n| {
        let secret = has_certificate(n).then(|| secret(n));
        service(&format!("s{n}"))
            .into_iter()
            .chain(secret)
            .chain([ingress(n, has_certificate(n))])
            .collect()
    };
    let fewer = count / 10;
    fill(&cluster, 0..fewer, site);
    let small = Replica::start(&cluster).measure(rounds);
    fill(&cluster, fewer..count, site);
    let replica = Replica::start(&cluster);
    let large = replica.measure(rounds);
    let idle_writes = replica.idle_writes();
    drop(replica);

    let for_the_rest = |make: fn(usize) -> Value| {
        fill(&cluster, 0..count, |n| {
            Vec::from_iter((!has_certificate(n)).then(|| make(n)))
        });
        Replica::start(&cluster).measure(rounds)
    };
    let unrelated = for_the_rest(secret);
    let certified = for_the_rest(|n| ingress(n, true));

    let mut table = Table::new(
        "Scale",
        &["Figure", &format!("{fewer} Ingresses"), &count.to_string(), "Target"],
    );
    let mut row = |name: &str, small: Option<f64>, large: f64, target: Option<f64>| {
        let target = target.map(|target| table.at_most(target, large)).unwrap_or_default();
        let show = |figure: f64| format!("{figure:.1}");
        table.row([name.into(), small.map(show).unwrap_or_default(), show(large), target]);
    };
    // The targets are for 10,000, and grow in proportion.
    let size = (count as f64 / 10_000.0).max(1.0);
    row(
        "From start to serving, s",
        Some(small.start),
        large.start,
        Some(2.0 * size),
    );
    row("Memory, MiB", Some(small.memory), large.memory, Some(70.0 * size));
    row(
        "One more Ingress is served after, ms",
        Some(small.delay),
        large.delay,
        Some(5.0),
    );
    row("Its CPU, ms", Some(small.cpu), large.cpu, Some(5.0));
    row("The same, as a ratio", Some(1.0), large.cpu / small.cpu, Some(2.0));
    row(
        "Writes while idle, other than Leases",
        None,
        idle_writes as f64,
        Some(0.0),
    );
    let name = format!("Memory added by {} unrelated Secrets, MiB", count - count.div_ceil(10));
    row(&name, None, unrelated.memory - large.memory, Some(5.0));
    row(
        "With a certificate each: start, s",
        None,
        certified.start,
        Some(15.0 * size),
    );
    row("With a certificate each: memory, MiB", None, certified.memory, None);
    table
}

/// The cost of a change on a host that all Ingresses share, each with a path of its own.
pub fn crowded(count: usize, rounds: usize) -> Table {
    let cluster = Cluster::start();
    let on_the_host = |name: &str| {
        let paths = [(&*format!("/{name}"), "Prefix", "s0")];
        Ingress::new(name).host("i0.example.com").paths(&paths)
    };
    cluster.create_all(service("s0"));
    // `Replica::start` asks for this path.
    cluster.apply(on_the_host("small"));
    fill(&cluster, 1..count, |n| vec![on_the_host(&format!("i{n}")).into()]);
    let replica = Replica::start(&cluster);
    let mut table = Table::new(
        &format!("One more Ingress on a host with {count}"),
        &["Host", "Served after, ms", "Target"],
    );
    let mut measure = |kind: &str, stem: &str| {
        replica.wait_until_at_rest();
        let add = |n| {
            let name = format!("{stem}-{n}-new");
            cluster.apply(on_the_host(&name));
            let stored = Instant::now();
            wait_until_found(&format!("http://i0.example.com/{name}/small"));
            let delay = stored.elapsed();
            sleep(BETWEEN_CHANGES);
            delay.as_secs_f64() * 1e3
        };
        let delay = median((0..rounds).map(add));
        let target = table.at_most(20.0, delay);
        table.row([kind.into(), format!("{delay:.1}"), target]);
    };
    measure("Prefixes", "plain");
    // Snippets are off, so this is refused, and a snippet is a guard.
    cluster.apply(on_the_host("refused").annotation("configuration-snippet", "deny all;"));
    measure("With a fence", "fenced");
    cluster.apply(on_the_host("regex").annotation("use-regex", "true"));
    measure("With a regex too, of which all others are warned", "warned");
    table
}

fn ingress(n: usize, is_secure: bool) -> Value {
    let name = format!("i{n}");
    let ingress = Ingress::new(&name)
        .to(&format!("s{n}"))
        .annotation("ssl-redirect", "false");
    if is_secure { ingress.tls(&name) } else { ingress }.into()
}

fn secret(n: usize) -> Value {
    let name = format!("i{n}");
    let order = Order {
        name: &name,
        hosts: &[&format!("{name}.example.com")],
        rsa: true,
        ..Order::default()
    };
    objects::tls_secret(&name, &order.issue())
}

pub fn fill(cluster: &Cluster, numbers: Range<usize>, objects: impl Fn(usize) -> Vec<Value> + Sync) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let share = numbers.clone().skip(writer).step_by(WRITERS);
            scope.spawn(|| cluster.create_all(share.flat_map(&objects)));
        }
    });
}

struct Replica<'a> {
    cluster: &'a Cluster,
    process: Process,
    start: Duration,
}

struct Figures {
    start: f64,
    memory: f64,
    delay: f64,
    cpu: f64,
}

impl<'a> Replica<'a> {
    /// The first snapshot is whole, so one host stands for all.
    fn start(cluster: &'a Cluster) -> Self {
        // The API server is still digesting the writes.
        sleep(SETTLING);
        let began = Instant::now();
        let process = listening(cluster.launch(), ADDRESS).process();
        wait_until_served("i0");
        Self {
            cluster,
            process,
            start: began.elapsed(),
        }
    }

    fn measure(&self, rounds: usize) -> Figures {
        sleep(SETTLING);
        let add = |n| {
            let (name, before) = (format!("new{n}"), cpu_seconds(&self.process));
            self.cluster.apply(Ingress::new(&name).to("s0"));
            let stored = Instant::now();
            wait_until_served(&name);
            let delay = stored.elapsed();
            sleep(BETWEEN_CHANGES);
            (delay.as_secs_f64() * 1e3, (cpu_seconds(&self.process) - before) * 1e3)
        };
        let (delays, costs): (Vec<_>, Vec<_>) = (0..rounds).map(add).unzip();
        let memory = memory_mib(&self.process);
        for n in 0..rounds {
            self.cluster.delete(Ingress::new(&format!("new{n}")));
        }
        let cpu = costs.iter().sum::<f64>() / rounds as f64;
        Figures {
            start: self.start.as_secs_f64(),
            memory,
            delay: median(delays),
            cpu,
        }
    }

    /// The leader writes status and Events for a while after many Ingresses have changed.
    fn wait_until_at_rest(&self) {
        loop {
            let before = self.cluster.writes();
            sleep(SETTLING);
            if self.cluster.writes() - before < 100 {
                return;
            }
        }
    }

    fn idle_writes(&self) -> u64 {
        sleep(SETTLING);
        let before = self.cluster.writes();
        sleep(IDLING);
        self.cluster.writes() - before
    }
}

/// It gives up its Lease, so that the next one leads at once.
impl Drop for Replica<'_> {
    fn drop(&mut self) {
        self.process.signal(Signal::INT);
        self.process.wait_for_exit();
    }
}

pub fn wait_until_served(name: &str) {
    wait_until_found(&format!("http://{name}.example.com/small"));
}

fn wait_until_found(url: &str) {
    wait_for_success(&Request::new((ADDRESS, 80).into(), url));
}

pub fn wait_for_success(request: &Request) {
    let began = Instant::now();
    while request.status() != 200 {
        assert!(
            began.elapsed() < 5 * PATIENCE,
            "{}{} is not served",
            request.host,
            request.target
        );
        sleep((began.elapsed() / 50).max(Duration::from_millis(1)));
    }
}
