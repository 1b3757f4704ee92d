//! Endpoints whose connects hang.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const PORT: u16 = 5432;
const PASSED_OVER: &str = "it is passed over";

/// A request that waits for its connect timeout outlasts the test's patience.
fn serving(pods: &[&Backend], mut spec: Value) -> SiteBuilder {
    spec["proxyConnectTimeout"] = 600.into();
    Site::serving(pods).spec(spec)
}

fn say(name: &'static str) -> impl Fn(&mut Wire) -> io::Result<()> {
    move |wire| {
        let request = wire.read_request()?;
        Reply::ok(name)
            .header("Connection", "close")
            .send(&request, wire)
            .map(drop)
    }
}

/// Waits until the proxy has sent a SYN to the pod and has no answer.
fn wait_for_connect(site: &Site, pod: &Backend) {
    let pending = format!(":{:04X} 02 ", pod.address.port());
    let sockets = || std::fs::read_to_string(format!("/proc/{}/net/tcp", site.id())).unwrap();
    wait_until("a connect is pending", || sockets().contains(&pending));
}

#[test]
fn every_balancer_moves_a_post_on_and_then_passes_the_endpoint_over() {
    let balancers: [&[(&str, &str)]; 6] = [
        &[],
        &[("load-balance", "ewma")],
        &[("upstream-hash-by", "$request_uri")],
        &[
            ("upstream-hash-by", "$request_id"),
            ("upstream-hash-by-subset", "true"),
            ("upstream-hash-by-subset-size", "1"),
        ],
        &[("affinity", "cookie"), ("affinity-mode", "persistent")],
        &[("backend-protocol", "HTTPS")],
    ];
    let try_with = |annotations| {
        let (hole, pods) = (Backend::unreachable(), [Backend::named("a"), Backend::named("b")]);
        let spec = json!({"logFormatUpstream": "$upstream_status"});
        let mut site = serving(&[&hole, &pods[0], &pods[1]], spec).start();
        site.annotate(annotations);
        for number in 0..60 {
            assert_eq!(
                site.request(&format!("{APP}{number}")).post("order").status(),
                200,
                "{annotations:?}"
            );
        }
        site.wait_for_log(&[PASSED_OVER, &hole.address.to_string(), "app/web"]);
        assert_eq!(site.stop().stdout.matches("504, 200").count(), 1, "{annotations:?}");
        let shares = pods.each_ref().map(Backend::requests);
        assert_eq!(shares[0] + shares[1], 60, "{annotations:?}");
        assert!(
            !annotations.is_empty() || shares[0].abs_diff(shares[1]) <= 4,
            "{shares:?}"
        );
    };
    thread::scope(|scope| {
        for each in balancers {
            scope.spawn(move || try_with(each));
        }
    });
}

#[test]
fn more_endpoints_may_hang_than_a_request_has_tries() {
    let (holes, alive) = ([(); 3].map(|()| Backend::unreachable()), Backend::named("web"));
    let site = serving(
        &[&holes[0], &holes[1], &holes[2], &alive],
        json!({"proxyNextUpstreamTries": 2}),
    )
    .start();
    assert_eq!([(); 4].map(|()| site.status(APP)), [200; 4]);
}

#[test]
fn a_handshake_that_hangs_is_a_connect_that_hangs() {
    let (frozen, mut stand_in) = (TcpListener::bind(network::pod_address()).unwrap(), Backend::dead());
    stand_in.address = frozen.local_addr().unwrap();
    let alive = Backend::named("web");
    let mut site = serving(&[&stand_in, &alive], json!({})).start();
    site.annotate(&[("backend-protocol", "HTTPS")]);
    assert_eq!([(); 4].map(|()| site.status(APP)), [200; 4]);
    site.wait_for_log(&[PASSED_OVER, &stand_in.address.to_string()]);
}

#[test]
fn a_sticky_client_keeps_its_cookie_and_returns_when_its_endpoint_does() {
    let (mut own, other) = (Backend::dead(), Backend::scripted(say("other")));
    let mut site = serving(&[&own], json!({})).start();
    site.annotate(&[("affinity", "cookie"), ("affinity-mode", "persistent")]);
    let cookie = site
        .get(APP)
        .header("set-cookie")
        .unwrap()
        .split(';')
        .next()
        .unwrap()
        .to_owned();
    own.drop_packets();
    site.set_pods("web", &[&own, &other]);
    let request = site.request(APP).header("Cookie", cookie);
    for response in [request.send(), request.send()] {
        assert_eq!((&*response.text(), response.header("set-cookie")), ("other", None));
    }
    own.run(say("own"));
    wait_until("the client is back", || request.send().text() == "own");
    site.wait_for_log(&["answers again", &own.address.to_string()]);
}

#[test]
fn a_slow_endpoint_keeps_its_whole_timeout_while_no_other_answers() {
    let (mut slow, dead) = (Backend::unreachable(), Backend::dead());
    let site = serving(&[&slow, &dead], json!({})).start();
    let mut wire = site.request(APP).begin();
    wait_for_connect(&site, &slow);
    assert!(!wire.closes_within(Duration::from_millis(2500)));
    slow.run(say("slow"));
    assert_eq!(wire.read_response("GET").unwrap().text(), "slow");
}

#[test]
fn a_waiting_request_moves_to_an_endpoint_that_comes_later() {
    let (hole, new) = (Backend::unreachable(), Backend::named("new"));
    let mut site = serving(&[&hole], json!({})).start();
    let mut wire = site.request(APP).begin();
    wait_for_connect(&site, &hole);
    site.set_pods("web", &[&hole, &new]);
    assert_eq!(wire.read_response("GET").unwrap().text(), "from new");
}

#[test]
fn without_retries_a_request_stays_until_its_endpoint_leaves_but_later_ones_pass_it_over() {
    let (hole, alive) = (Backend::unreachable(), Backend::named("web"));
    let mut site = serving(
        &[&hole],
        json!({"proxyNextUpstream": "off", "proxyNextUpstreamTries": 1}),
    )
    .start();
    let mut wire = site.request(APP).post("order").begin();
    wait_for_connect(&site, &hole);
    site.set_pods("web", &[&hole, &alive]);
    site.wait_for_log(&[PASSED_OVER]);
    assert_eq!(([(); 4].map(|()| site.status(APP)), alive.requests()), ([200; 4], 4));

    site.set_pods("web", &[&alive]);
    assert_eq!(
        (wire.read_response("POST").unwrap().status(), alive.last().text()),
        (200, "order".into())
    );
}

#[test]
fn a_connect_is_given_up_when_the_last_endpoint_leaves() {
    let hole = Backend::unreachable();
    let mut site = serving(&[&hole], json!({})).start();
    for protocol in ["HTTP", "GRPC", "FCGI"] {
        site.annotate(&[("backend-protocol", protocol)]);
        site.set_pods("web", &[&hole]);
        let mut wire = site.request(APP).timeout(Duration::from_secs(30)).begin();
        wait_for_connect(&site, &hole);
        site.set_pods("web", &[]);
        assert_eq!(wire.read_response("GET").unwrap().status(), 502, "{protocol}");
    }
    site.wait_for_log(&["left its Service", &hole.address.to_string()]);
}

#[test]
fn an_endpoint_is_passed_over_although_no_request_waits_a_whole_second() {
    let (hole, alive) = (Backend::unreachable(), Backend::named("web"));
    let mut site = serving(&[&hole], json!({})).start();
    let mut wire = site.request(APP).begin();
    wait_for_connect(&site, &hole);
    assert!(!wire.closes_within(Duration::from_millis(300)));
    drop(wire);
    site.set_pods("web", &[&hole, &alive]);
    site.wait_for_log(&[PASSED_OVER, &hole.address.to_string()]);

    let site = Site::serving(&[&hole, &alive])
        .spec(json!({"proxyConnectTimeout": 1}))
        .start();
    assert_eq!([(); 2].map(|()| site.status(APP)), [200; 2]);
    site.wait_for_log(&[PASSED_OVER, &hole.address.to_string()]);
}

#[test]
fn a_get_on_a_pooled_connection_to_a_lost_pod_moves_on_once_that_is_avoided() {
    in_private_network(|| {
        for stays_in_service in [false, true] {
            let (lost, alive) = (Backend::named("lost"), Backend::named("alive"));
            let mut site = serving(&[&lost], json!({"proxyReadTimeout": 600}))
                .flag("--workers=1")
                .start();
            assert_eq!(site.status(APP), 200);
            lost.lose();
            let mut wire = site.request(APP).begin();
            assert!(!wire.closes_within(Duration::from_millis(1500)));
            if stays_in_service {
                site.set_pods("web", &[&lost, &alive]);
                assert_eq!([(); 2].map(|()| site.status(APP)), [200; 2]);
            } else {
                site.set_pods("web", &[&alive]);
            }
            assert_eq!(wire.read_response("GET").unwrap().text(), "from alive");
        }
    });
}

#[test]
fn a_request_that_may_have_been_acted_on_stays_with_an_endpoint_that_leaves() {
    in_private_network(|| {
        let (lost, alive) = (Backend::named("lost"), Backend::named("alive"));
        let mut site = serving(&[&lost], json!({"proxyReadTimeout": 4}))
            .flag("--workers=1")
            .start();
        assert_eq!(site.status(APP), 200);
        lost.lose();
        let mut wire = site.request(APP).post("").begin();
        assert!(!wire.closes_within(Duration::from_millis(1500)));
        site.set_pods("web", &[&alive]);
        assert_eq!(
            (wire.read_response("POST").unwrap().status(), alive.requests()),
            (504, 0)
        );
    });
}

#[test]
fn a_tcp_service_does_the_same() {
    in_private_network(|| {
        let (mut hole, alive) = (Backend::unreachable(), Backend::scripted(say("alive")));
        let services = json!([{"port": PORT, "service": "app/web", "servicePort": 80}]);
        let mut site = serving(&[&hole, &alive], json!({"tcpServices": services})).start();
        let request = Request::new((Ipv4Addr::LOCALHOST, PORT).into(), APP);
        assert_eq!([(); 4].map(|()| request.send().text()), ["alive"; 4]);
        site.wait_for_log(&[PASSED_OVER, &hole.address.to_string()]);
        hole.run(say("revived"));
        wait_until("it is used again", || request.send().text() == "revived");

        let leaving = Backend::unreachable();
        site.configure(json!({"tcpServices": services, "proxyConnectTimeout": 600, "proxyStreamNextUpstream": false}));
        site.set_pods("web", &[&leaving]);
        let mut wire = request.begin();
        wait_for_connect(&site, &leaving);
        site.set_pods("web", &[&alive]);
        assert_eq!(wire.read_response("GET").unwrap().text(), "alive");
    });
}
