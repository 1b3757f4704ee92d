//! Many HTTPRoutes in a real API server, each with its own host and Service, and the cost of a request through one.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bursts::{H2, HTTP, HTTPS};
use crate::meter::{Core, median, memory_mib};
use crate::scale::{ADDRESS, BETWEEN_CHANGES, SETTLING, fill, wait_for_success};
use crate::stage::{Setup, Stage, listening, service};
use crate::support::gateways::*;
use crate::support::{Cluster, Request, objects};
use crate::table::Table;

const NAMESPACES: usize = 50;
/// The first of `gatewayPortRange`, which the only listener gets.
const PORT: u16 = 20000;

pub fn scale(count: usize, rounds: usize) -> Table {
    let cluster = Cluster::start();
    cluster.install_gateway_crds("gateway-api");
    cluster.apply_all((0..NAMESPACES).map(|n| objects::namespace(&format!("n{n}"), json!({}))));
    cluster.apply_all([class("tidegate", None), gateway("edge", [listener("HTTP", 80)])]);
    fill(&cluster, 0..count, |n| {
        let name = format!("n{}/r{n}", n % NAMESPACES);
        service(&name)
            .into_iter()
            .chain([http_route(&name, to(&format!("r{n}")))])
            .collect()
    });
    sleep(SETTLING);

    let began = Instant::now();
    let replica = listening(cluster.launch(), ADDRESS).flag("--gateway-api").process();
    wait_until_served("r0");
    let start = began.elapsed();
    while cluster.writes_to(&["httproutes"]) < 2 * count as u64 {
        sleep(Duration::from_secs(1));
    }
    let all_written = began.elapsed();
    sleep(SETTLING);

    let add = |n| {
        let route = http_route(&format!("n0/new{n}"), to("r0"));
        cluster.apply(route.clone());
        let stored = Instant::now();
        wait_until_served(&format!("new{n}"));
        let served = stored.elapsed();
        while cluster.get(route.clone())["status"]["parents"][0] == Value::Null {
            sleep(Duration::from_millis(2));
        }
        let reported = stored.elapsed();
        sleep(BETWEEN_CHANGES);
        (served.as_secs_f64() * 1e3, reported.as_secs_f64() * 1e3)
    };
    let (served, reported): (Vec<_>, Vec<_>) = (0..rounds).map(add).unzip();

    let mut table = Table::new(
        &format!("{count} HTTPRoutes in {NAMESPACES} namespaces"),
        &["Figure", "tidegate", "Target"],
    );
    for (name, figure, target) in [
        ("From start to serving, s", start.as_secs_f64(), None),
        ("Until each has its first status, s", all_written.as_secs_f64(), None),
        ("Memory, MiB", memory_mib(&replica), Some(100.0)),
        ("One more route is served after, ms", median(served), Some(10.0)),
        ("It has its status after, ms", median(reported), Some(1000.0)),
    ] {
        let target = target.map(|target| table.at_most(target, figure)).unwrap_or_default();
        table.row([name.into(), format!("{figure:.1}"), target]);
    }
    table
}

fn wait_until_served(name: &str) {
    wait_for_success(&Request::new(
        (ADDRESS, PORT).into(),
        &format!("http://{name}.example.com/small"),
    ));
}

pub fn cost(stage: &Stage, rounds: usize) -> Table {
    let routed = Setup {
        ingresses: Vec::new(),
        gateway_api: vec![
            gateway("edge", [listener("HTTP", 80), with_certificate("HTTPS", 443, "app")]),
            http_route("app", to("web")),
        ],
        ..Setup::default()
    };
    let contenders = Core::Proxy.pin(|| [Setup::default(), routed].map(|setup| stage.tidegate(setup)));
    let mut table = Table::new(
        "CPU for each request",
        &["Workload", "Ingress, µs", "HTTPRoute, µs", "Added, %", "Target"],
    );
    for workload in [HTTP, HTTPS, H2] {
        // The difference is small, so it takes more rounds.
        let costs = workload.compare(&contenders, 3 * rounds);
        let added = (costs.ratio(1) - 1.0) * 100.0;
        let figures = [costs.microseconds(0), costs.microseconds(1), added].map(|figure| format!("{figure:.1}"));
        let target = table.at_most(5.0, added);
        table.row([workload.name.into()].into_iter().chain(figures).chain([target]));
    }
    table
}
