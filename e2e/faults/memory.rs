//! Clients and pods that would take more memory than the budget has.

use std::fs;

use serde_json::json;

use super::drill::{Drill, OVER_SHARE};
use crate::support::bulk::{MIB, Tap};
use crate::support::frames::{DATA, Frame};
use crate::support::*;

const BUDGET: u64 = 32 * MIB as u64;
/// For the pages of the program that a load touches first, and for the allocator's own.
const SLACK: u64 = 16 * MIB as u64;

fn with_budget(site: SiteBuilder) -> Drill {
    // No timeout may be what frees the memory.
    let spec = json!({
        "memoryBudget": BUDGET, "disableAccessLog": true, "proxyConnectTimeout": 600, "proxyReadTimeout": 600,
        "proxySendTimeout": 600, "sendTimeout": 600, "clientHeaderTimeout": 600, "clientBodyTimeout": 600,
    });
    Drill::start(site.spec(spec))
}

/// Runs a load that wants several times the budget, and returns the log.
#[track_caller]
fn assert_bounded<T>(drill: Drill, load: impl FnOnce(&Drill) -> T) -> Exit {
    let before = drill.peak_memory();
    let held = load(&drill);
    drill.wait_until_over_share("memory");
    drill.assert_calm();
    let grown = drill.peak_memory() - before;
    assert!(grown < BUDGET + SLACK, "it grew by {} MiB", grown >> 20);
    drop(held);
    drill.finish()
}

fn assert_uploads_are_bounded(protocol: &str, count: usize, size: usize) {
    let pod = Backend::unreachable();
    let app = Ingress::new("app").annotation("backend-protocol", protocol);
    let exit = assert_bounded(with_budget(Site::serving(&[&pod]).with(app)), |drill| {
        Vec::from_iter((0..12).map(|_| hogs::uploads(&drill.request(SECURE_APP), count, size)))
    });
    let is_blamed = |name| {
        exit.stderr
            .lines()
            .any(|line| line.contains("over its share") && line.contains(name))
    };
    assert!(is_blamed("app/app") && !is_blamed("bystander"), "{}", exit.stderr);
}

#[test]
fn uploads_to_a_pod_that_does_not_read_stay_within_the_budget() {
    assert_uploads_are_bounded("HTTP", 8, 16 << 10);
}

#[test]
fn so_do_uploads_to_grpc() {
    assert_uploads_are_bounded("GRPC", 8, 16 << 10);
}

#[test]
fn so_do_uploads_to_fastcgi() {
    assert_uploads_are_bounded("FCGI", 8, 16 << 10);
}

#[test]
fn so_do_uploads_in_tiny_frames() {
    assert_uploads_are_bounded("HTTP", 300, 1);
}

#[test]
fn heads_that_never_end_stay_within_the_budget() {
    let pod = Backend::named("web");
    assert_bounded(with_budget(Site::serving(&[&pod])), |drill| {
        Vec::from_iter((0..600).map(|_| hogs::unfinished_head(&drill.request(APP))))
    });
}

#[test]
fn so_do_those_of_http2() {
    let pod = Backend::named("web");
    assert_bounded(with_budget(Site::serving(&[&pod])), |drill| {
        Vec::from_iter((0..600).map(|_| hogs::unfinished_header(&drill.request(SECURE_APP))))
    });
}

#[test]
fn downloads_that_nobody_reads_stay_within_the_budget() {
    let pod = Tap::new(64 * MIB).pod();
    assert_bounded(with_budget(Site::serving(&[&pod])), |drill| {
        let over_http1 = Vec::from_iter((0..60).map(|_| drill.request(APP).begin()));
        (
            over_http1,
            Vec::from_iter((0..8).map(|_| hogs::requests(&drill.request(SECURE_APP)))),
        )
    });
}

#[test]
fn one_connection_gets_only_a_part_of_its_ingress() {
    let gate = Gate::default();
    let pod = gate.pod();
    let site = Site::serving(&[&pod]).spec(json!({"memoryBudget": "16Mi"})).start();
    let held = site.request(&format!("{SECURE_APP}held"));
    let mut greedy = hogs::requests(&held);
    site.wait_for_log(&["over its share", "refused", "app/app"]);
    assert_eq!(site.status(SECURE_APP), 200);

    gate.open();
    let answers = std::iter::from_fn(|| greedy.read().ok()).filter(|frame| frame.kind == DATA && frame.ends_stream());
    let is_served = |frame: &Frame| frame.payload == b"from web";
    let served = answers.take(hogs::STREAMS as usize).filter(is_served).count() as u32;
    assert!((64..hogs::STREAMS).contains(&served), "{served}");
    let refused = hogs::STREAMS - served;
    site.wait_for_metric(OVER_SHARE, &[r#"budget="memory""#, r#"action="refused""#], refused);
    site.wait_for_metric("tidegate_requests", &[r#"status="503""#], refused);
}

#[test]
fn the_budget_follows_the_cgroup_and_the_field() {
    const SIZE: &str = "tidegate_memory_budget_bytes";
    in_private_network(|| {
        network::mount(&["-t", "tmpfs", "tmpfs", "/sys/fs/cgroup"]);
        fs::create_dir("/sys/fs/cgroup/memory").unwrap();
        let mut site = Site::serving(&[]).start();
        site.wait_for_metric(SIZE, &[], 512 << 20);
        // The machine decides which version of cgroups is read.
        for file in ["memory.max", "memory/memory.limit_in_bytes"] {
            fs::write(format!("/sys/fs/cgroup/{file}"), (400 << 20).to_string()).unwrap();
        }
        site.wait_for_metric(SIZE, &[], 200 << 20);
        site.configure(json!({"memoryBudget": "64Mi"}));
        site.wait_for_metric(SIZE, &[], 64 << 20);
        site.configure(json!({"memoryBudget": "1Gi"}));
        site.wait_for_metric(SIZE, &[], 300 << 20);
        site.wait_for_log(&["memoryBudget is cut"]);
    });
}
