//! Three replicas hold a limit together: without a store, with a real Valkey, and through its death and return.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::install::Install;
use crate::support::{Ingress, Proxy, Valkey, in_private_network, objects};

/// What each of the two limits admits. Neither gives any of it back while the test runs.
const LIMIT: usize = 300;
const HOSTS: [&str; 2] = ["window", "bucket"];
/// The error grows with the requests that come within one round trip to the store.
const PACE: Duration = Duration::from_millis(3);
/// A client gives up after this many refusals in a row. A few may come while a batch is on its way.
const REFUSALS: usize = 50;
const RATE: f64 = 20.0;

/// Asks all replicas at once until each refuses, and returns how many requests passed on each host.
fn admitted(replicas: &[Proxy], client: &str) -> [usize; 2] {
    HOSTS.map(|host| {
        let ask = |replica: &Proxy| {
            let request = replica.request(&format!("http://{host}.example.com/")).from(client);

            let statuses = (0..2 * LIMIT).map(|_| {
                thread::sleep(PACE);
                request.status()
            });
            let (mut passed, mut refused) = (0, 0);
            for status in statuses {
                if status == 200 {
                    (passed, refused) = (passed + 1, 0)
                } else {
                    refused += 1
                }
                if refused == REFUSALS {
                    break;
                }
            }
            passed
        };
        on_each(replicas, ask)
    })
}

fn on_each(replicas: &[Proxy], count: impl Fn(&Proxy) -> usize + Sync) -> usize {
    thread::scope(|scope| {
        let clients = Vec::from_iter(replicas.iter().map(|replica| scope.spawn(|| count(replica))));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    })
}

#[track_caller]
fn assert_near(what: &str, counts: [usize; 2], expected: usize) {
    println!("{what}: {counts:?} of {expected}");
    assert!(
        counts.iter().all(|count| count.abs_diff(expected) <= LIMIT / 10),
        "{what}: {counts:?}, not {expected}"
    );
}

#[test]
fn three_replicas_hold_a_limit_through_the_death_and_return_of_the_store() {
    in_private_network(|| {
        let (install, mut valkey) = (Install::start(), Valkey::start(false));
        install.configure("default", json!({"limitAcrossReplicas": true}));
        install.apply_all([
            Ingress::new("window")
                .annotation("global-rate-limit", "300")
                .annotation("global-rate-limit-window", "8760h")
                .into(),
            Ingress::new("bucket")
                .annotation("limit-rpm", "1")
                .annotation("limit-burst-multiplier", "299")
                .into(),
            Ingress::new("steady")
                .annotation("limit-rps", "20")
                .annotation("limit-burst-multiplier", "3")
                .into(),
            objects::secret("store", &[("password", Valkey::PASSWORD)]),
        ]);
        let replicas = ["a", "b", "c"].map(|name| install.replica(name).flag("--election-ttl=1m").start());
        for replica in &replicas {
            replica.wait_for_log(&["number of live replicas", "\"replicas\":3"]);
        }
        install.wait_for_field("default", "replicas", json!(3));
        assert!(
            install
                .condition("default", "LimitsShared", "False", "NoStore")
                .contains("1/3")
        );
        assert_near("no store", admitted(&replicas, "192.0.2.1"), LIMIT);
        assert_near(
            "no store, one replica",
            admitted(&replicas[..1], "192.0.2.2"),
            LIMIT / 3,
        );

        let url = format!("valkey://{}", valkey.address);
        install.configure(
            "default",
            json!({"limitAcrossReplicas": true, "rateLimitStore": url, "rateLimitStoreSecret": "app/store"}),
        );
        install.condition("default", "LimitsShared", "True", "SharedThroughStore");
        assert_near("with the store", admitted(&replicas, "192.0.2.3"), LIMIT);
        assert_near(
            "with the store, one replica",
            admitted(&replicas[..1], "192.0.2.4"),
            LIMIT,
        );

        valkey.kill();
        install.condition("default", "LimitsShared", "False", "StoreUnavailable");
        assert_near("spent before its death", admitted(&replicas, "192.0.2.3"), 0);
        assert_near("while it is dead", admitted(&replicas, "192.0.2.5"), LIMIT);

        valkey.revive();
        install.condition("default", "LimitsShared", "True", "SharedThroughStore");
        assert_near("spent while it was dead", admitted(&replicas, "192.0.2.5"), 0);
        assert_near("spent on another replica", admitted(&replicas[1..], "192.0.2.4"), 0);
        assert_near(
            "after its return, one replica",
            admitted(&replicas[2..], "192.0.2.6"),
            LIMIT,
        );

        a_rate_holds_while_the_store_dies_and_returns(&install, &replicas, &mut valkey);
    });
}

/// The rate itself is under test, so the count is held to the time that has passed.
fn a_rate_holds_while_the_store_dies_and_returns(install: &Install, replicas: &[Proxy], valkey: &mut Valkey) {
    let (began, stage) = (Instant::now(), Duration::from_secs(2));
    let passed = thread::scope(|scope| {
        let disturbance = scope.spawn(|| {
            thread::sleep(stage);
            valkey.kill();
            install.condition("default", "LimitsShared", "False", "StoreUnavailable");
            thread::sleep(stage);
            valkey.revive();
            install.condition("default", "LimitsShared", "True", "SharedThroughStore");
            thread::sleep(stage);
        });
        on_each(replicas, |replica| {
            let (request, mut passed) = (replica.request("http://steady.example.com/"), 0);
            while !disturbance.is_finished() {
                passed += usize::from(request.status() == 200);
                thread::sleep(Duration::from_millis(10));
            }
            passed
        })
    });
    let due = 1.0 + RATE * (3.0 + began.elapsed().as_secs_f64());
    println!("a steady rate: {passed} of {due:.0}");
    assert!(
        (0.9..=1.1).contains(&(passed as f64 / due)),
        "{passed} passed, not {due:.0}"
    );
}
