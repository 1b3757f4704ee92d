//! An API server that fails some requests, for a moment or for good.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use super::front::{PlainApi, refusal};
use crate::access::{BASIC, annotated, signed_in, users};
use crate::support::*;

const GUARDED: &str = "http://guarded.example.com/";
const HICCUP: Duration = Duration::from_secs(3);
/// Longer than a replica bears with a refusal of one request.
const LONG_OUTAGE: Duration = Duration::from_secs(13);

/// Each case mostly waits, so they run side by side.
#[test]
fn the_api_server_fails_some_requests() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::start(), Backend::named("web"));
        crate::cluster::serve(&cluster, "app", &pod);
        cluster.apply(objects::proxy_config(
            "default",
            json!({"addHeaders": {"X-Configured": "yes"}}),
        ));
        cluster.apply_all([users("ann:{PLAIN}secret"), annotated("guarded", &BASIC).into()]);
        let api = &PlainApi::of(&cluster);
        let undecodable = Reply::ok(json!({"metadata": {"name": "users"}, "data": {"auth": ["hush"]}}).to_string());
        thread::scope(|scope| {
            for reply in [refusal(403), refusal(500), refusal(503), undecodable] {
                scope.spawn(move || a_lasting_fault_closes_only_its_routes(api, reply));
            }
            for (paths, reply) in [
                ("/ingressclasses", refusal(403)),
                ("/proxyconfigs", refusal(403)),
                ("/secrets", refusal(403)),
                ("/secrets", refusal(429)),
                ("/secrets", Reply::hang_up()),
                ("/", refusal(503)),
            ] {
                scope.spawn(move || a_hiccup_only_delays_the_start(api, paths, reply));
            }
            scope.spawn(|| a_long_outage_is_not_blamed_on_one_request(api, "/ingressclasses", 403));
            scope.spawn(|| a_long_outage_is_not_blamed_on_one_request(api, "/secrets/users", 500));
            scope.spawn(|| a_running_replica_keeps_what_it_has_read(api));
            scope.spawn(|| retry_after_is_obeyed(api));
            scope.spawn(|| check_waits_for_a_busy_server(api));
            list_and_watch_are_enough(&cluster);
        });
    });
}

fn is_whole(proxy: &Proxy) -> bool {
    let response = signed_in(proxy.request(GUARDED), "ann:secret").send();
    response.status() == 200 && response.header("x-configured").is_some()
}

/// Every publication after the first is a change, so a replica that was ready too early has made more than one.
#[track_caller]
fn assert_starts_whole(mut proxy: Proxy, case: &str) {
    wait_until("it is ready", || proxy.is_ready());
    assert!(is_whole(&proxy), "{case}");
    assert_eq!(proxy.publications(), 1, "{case}");
    let exit = proxy.stop();
    assert_eq!(
        exit.lines_with("may not be listed") + exit.lines_with("closed\""),
        0,
        "{case}: {}",
        exit.stderr
    );
}

fn a_lasting_fault_closes_only_its_routes(api: &PlainApi, reply: Reply) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let front = api.front(move |path| (path.contains("/app/secrets") && !mended.load(SeqCst)).then(|| reply.clone()));
    let mut proxy = front.replica();
    wait_until("it is ready", || proxy.is_ready());
    assert_eq!([proxy.status(APP), proxy.status(GUARDED)], [200, 503]);
    proxy.wait_for_log(&["app/guarded", "Secret app/users cannot be read"]);

    is_mended.store(true, SeqCst);
    wait_until("the route opens", || is_whole(&proxy));
    assert_eq!(proxy.stop().lines_with("hush"), 0, "the log quotes a Secret");
}

fn a_hiccup_only_delays_the_start(api: &PlainApi, paths: &'static str, reply: Reply) {
    let began = OnceLock::new();
    let front = api.front(move |path| {
        (path.contains(paths) && began.get_or_init(Instant::now).elapsed() < HICCUP).then(|| reply.clone())
    });
    assert_starts_whole(front.replica(), paths);
}

/// Everything fails from the first request for `first` on, and that request is the last to recover.
fn a_long_outage_is_not_blamed_on_one_request(api: &PlainApi, first: &'static str, status: u16) {
    let began = OnceLock::new();
    let front = api.front(move |path| {
        let is_out = if path.ends_with(first) {
            began.get_or_init(Instant::now).elapsed() < LONG_OUTAGE + HICCUP
        } else {
            began.get().is_some_and(|began| began.elapsed() < LONG_OUTAGE)
        };
        is_out.then(|| refusal(status))
    });
    assert_starts_whole(front.replica(), first);
}

fn a_running_replica_keeps_what_it_has_read(api: &PlainApi) {
    // The status that all requests get, and how many of those for ProxyConfigs have got it.
    let fault = Arc::new(Mutex::new(None::<(u16, u32)>));
    let shared = fault.clone();
    let front = api.front(move |path| {
        let mut fault = shared.lock();
        let (status, count) = fault.as_mut()?;
        *count += u32::from(path.ends_with("/proxyconfigs"));
        Some(refusal(*status))
    });
    let proxy = front.replica();
    wait_until("it is ready", || proxy.is_ready());
    for status in [404, 403, 503] {
        *fault.lock() = Some((status, 0));
        wait_until("the watch has failed twice", || {
            front.hang_up();
            fault.lock().is_some_and(|(_, count)| count >= 2)
        });
        assert!(proxy.is_ready() && is_whole(&proxy), "{status}");
    }
    assert_eq!(proxy.publications(), 1);
}

fn retry_after_is_obeyed(api: &PlainApi) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let front = api.front(move |path| {
        let mut log = log.lock();
        let is_first = log.iter().all(|(earlier, _)| earlier != path);
        log.push((path.to_owned(), Instant::now()));
        // As the API server's flow control answers: the wait is only in the header.
        is_first.then(|| {
            Reply::status(429)
                .header("Retry-After", 2)
                .body("Too many requests, please try again later.")
        })
    });
    assert_starts_whole(front.replica(), "Retry-After");
    for kind in ["/ingresses", "/services", "/secrets/users"] {
        let times: Vec<_> = asked
            .lock()
            .iter()
            .filter(|(path, _)| path.ends_with(kind))
            .map(|(_, at)| *at)
            .collect();
        assert!(
            times[1] - times[0] >= Duration::from_secs(2),
            "{kind} was asked for again too soon"
        );
    }
}

fn check_waits_for_a_busy_server(api: &PlainApi) {
    let was_refused = AtomicBool::new(false);
    let front = api.front(move |_| (!was_refused.swap(true, SeqCst)).then(|| refusal(429).header("Retry-After", 1)));
    assert!(stdout_of(tidegate().args(["check", "-ojson", &front.flag()])).contains("guarded"));
}

/// They are all that ingress-nginx's ClusterRole grants on Secrets.
fn list_and_watch_are_enough(cluster: &Cluster) {
    cluster.kubectl(&["create", "serviceaccount", "lister", "-n", "app"]);
    cluster.kubectl(&["create", "clusterrole", "lister", "--verb=list,watch", "--resource=*.*"]);
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "lister",
        "--clusterrole=lister",
        "--serviceaccount=app:lister",
    ]);
    assert_starts_whole(
        cluster
            .launch_as("app/lister")
            .flag("--disable-leader-election")
            .spawn(),
        "list and watch",
    );
}
