//! Pods that die, close or hang. Pools belong to workers, so a test of one keeps to one client connection.

use std::time::Duration;

use serde_json::json;

use super::drill::{Drill, assert_no_post_came_twice};
use crate::support::*;

#[test]
fn a_pod_that_dies_with_requests_in_hand_costs_only_their_posts() {
    const HELD: &str = "http://app.example.com/held";
    let gate = Gate::default();
    let (doomed, survivor) = (gate.pod(), Backend::named("survivor"));
    let mut drill = Drill::start(Site::serving(&[&doomed]));
    let (mut get, mut post) = (drill.request(HELD).begin(), drill.request(HELD).post("in hand").begin());
    wait_until("both requests reach the pod", || doomed.requests() == 2);
    drill.set_pods("web", &[&doomed, &survivor]);
    let (address, traffic) = (doomed.address.to_string(), Traffic::start(&drill.request(APP)));

    drop(doomed);
    assert_eq!(get.read_response("GET").unwrap().text(), "from survivor");
    assert_eq!(post.read_response("POST").unwrap().status(), 502);
    assert!(survivor.received().iter().all(|request| request.method() == "GET"));
    drill.wait_for_log(&["an upstream request failed", &address]);
    Traffic::with_posts(&drill.request(APP)).assert_unharmed();
    assert_no_post_came_twice([&survivor]);
    traffic.assert_unharmed();
    gate.open();
    drill.finish();
}

#[test]
fn a_kept_connection_that_the_pod_closes_costs_no_request_and_no_try() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]).spec(json!({"proxyNextUpstream": "off"})));
    let request = drill.request(APP);
    let mut wire = request.connect().unwrap();
    for sent in 1..=10 {
        assert_eq!(request.clone().post("order").send_on(&mut wire).unwrap().status(), 200);
        assert_eq!(pod.requests(), sent);
        pod.close_connections();
    }

    let closes_as_the_request_arrives = Backend::scripted(|wire| {
        let request = wire.read_request()?;
        Reply::ok("from web").send(&request, wire)?;
        wire.socket.peek(&mut [0]).map(drop)
    });
    drill.configure(json!({"proxyNextUpstreamTries": 1}));
    drill.set_pods("web", &[&closes_as_the_request_arrives]);
    for _ in 0..5 {
        assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
    }
    assert_eq!(closes_as_the_request_arrives.connections(), 5);
    drill.finish();
}

#[test]
fn a_connection_that_was_asked_to_close_is_not_kept_though_the_pod_does_not_say_it_will() {
    let pod = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        wire.socket.peek(&mut [0]).map(drop)
    });
    let site = Site::serving(&[&pod])
        .with(Ingress::new("app").annotation("connection-proxy-header", "close"))
        .start();
    let request = site.request(APP).post("order");
    let mut wire = request.connect().unwrap();
    assert_eq!([(); 3].map(|()| request.send_on(&mut wire).unwrap().status()), [200; 3]);
}

#[test]
fn responses_that_stop_halfway_time_out() {
    let pod = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\nthe start")?;
        wire.read_head().map(drop)
    });
    let app = |buffering| {
        Ingress::new(buffering)
            .annotation("proxy-buffering", buffering)
            .annotation("proxy-read-timeout", "2")
    };
    let drill = Drill::start(Site::serving(&[&pod]).with(app("on")).with(app("off")));
    let begin = |name| drill.request(&format!("http://{name}.example.com/")).begin();
    let clients = ["on", "off"].repeat(50).into_iter().map(begin).collect::<Vec<_>>();
    drill.assert_calm();
    for mut client in clients {
        assert!(client.closes_within(Duration::from_secs(30)));
    }
    drill.wait_for_log(&["fell silent", &pod.address.to_string()]);
    drill.finish();
}

fn mirrored(name: &str, mirror: &Backend) -> Ingress {
    Ingress::new(name).annotation("mirror-target", &format!("http://{}/", mirror.address))
}

const BURST: usize = 8;

fn send_in_bursts(site: &Site, count: usize) {
    let request = site.request(SECURE_APP);
    let http2 = Http2::connect(&request);
    for _ in 0..count / BURST {
        for response in [(); BURST].map(|()| http2.begin(&request).unwrap()) {
            assert_eq!(http2.finish(response).unwrap().status(), 200);
        }
    }
}

#[test]
fn a_dead_mirror_starves_no_other() {
    let (pod, dead, alive) = (Backend::named("web"), Backend::unreachable(), Backend::named("mirror"));
    let site = Site::serving(&[&pod])
        .with(mirrored("app", &dead))
        .with(mirrored("other", &alive));
    let drill = Drill::start(site.flag("--workers=1"));
    send_in_bursts(&drill, 600);
    drill.wait_for_log(&["too many mirrored requests", "app.example.com"]);
    for sent in 1..=20 {
        assert_eq!(drill.status("http://other.example.com/"), 200);
        wait_until("the living mirror has its copy", || alive.requests() == sent);
    }
    drill.assert_calm();
    drop(dead);
    drill.finish();
}

#[test]
fn a_mirror_that_answers_halfway_holds_no_more_than_its_share() {
    let pod = Backend::named("web");
    let mirror = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")?;
        wire.read_head().map(drop)
    });
    let drill = Drill::start(
        Site::serving(&[&pod])
            .with(mirrored("app", &mirror))
            .flag("--workers=1"),
    );
    send_in_bursts(&drill, 400);
    assert!(
        drill.open_files().len() < 256 + 64,
        "{} descriptors",
        drill.open_files().len()
    );
    drop(mirror);
    drill.finish();
}
