//! Responses and requests that take far more CPU than these tests wait for. They share one worker with the bystanders,
//! who are answered only if the work yields.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use serde_json::json;

use super::drill::Drill;
use crate::support::bulk::{MIB, pattern};
use crate::support::*;

fn on_one_worker(site: SiteBuilder, snippet: &str) -> Drill {
    let site = site.spec(json!({"allowSnippetAnnotations": true})).flag("--workers=1");
    Drill::start(site.with(Ingress::new("app").annotation("configuration-snippet", snippet)))
}

/// Downloads an endless page of `block`s through the snippet's filter, twice at once.
fn assert_filter_yields(snippet: &str, block: Vec<u8>) {
    let pod = Backend::scripted(move |wire| -> io::Result<()> {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n")?;
        loop {
            wire.send(&block)?;
        }
    });
    let drill = on_one_worker(Site::serving(&[&pod]), snippet);
    let (request, is_done) = (
        drill.request(APP).header("Accept-Encoding", "br, gzip"),
        AtomicBool::new(false),
    );
    thread::scope(|scope| {
        let mut sockets = scopeguard::guard(Vec::<TcpStream>::new(), |sockets| {
            is_done.store(true, SeqCst);
            for socket in sockets {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
        for _ in 0..2 {
            let mut wire = request.begin();
            let head = wire.read_head().unwrap();
            assert_eq!(
                head.header("content-encoding").is_some(),
                !snippet.contains("sub_filter")
            );
            sockets.push(wire.socket.try_clone().unwrap());
            let is_done = &is_done;
            scope.spawn(move || {
                let mut buffer = vec![0; MIB];
                while wire.read(&mut buffer).is_ok_and(|count| count > 0) {}
                assert!(is_done.load(SeqCst), "a download was cut");
            });
        }
        for _ in 0..10 {
            drill.bystanders.wait_for_more();
        }
    });
    drill.finish();
}

#[test]
fn gzip_yields() {
    assert_filter_yields("gzip on; gzip_comp_level 9;", pattern(MIB));
}

#[test]
fn brotli_yields() {
    assert_filter_yields("brotli on; brotli_comp_level 11;", pattern(MIB));
}

#[test]
fn a_sub_filter_that_nearly_matches_everywhere_yields() {
    let snippet = format!("sub_filter_once off; sub_filter {}b x;", "a".repeat(4000));
    assert_filter_yields(&snippet, vec![b'a'; MIB]);
}

#[test]
fn a_flood_of_requests_that_are_costly_to_route_waits_for_its_turns() {
    const REQUESTS: &str = "tidegate_requests";
    let pod = Backend::named("web");
    let drill = on_one_worker(
        Site::serving(&[&pod]),
        r#"if ($uri ~ "(.*)*(.*)*\1\2!") { return 403; }"#,
    );
    let request = drill.request(&format!("{SECURE_APP}{}", "a".repeat(60)));
    assert_eq!(request.status(), 500);
    let flood = Vec::from_iter((0..20).map(|_| hogs::requests(&request)));
    drill.bystanders.wait_for_more();
    let answered = drill.metric(REQUESTS, &[r#"status="500""#]);
    assert!(answered < f64::from(10 * hogs::STREAMS), "{answered} went first");
    drop(flood);
    // Its ordinary requests are still served.
    assert_eq!(drill.status(APP), 200);
    drill.finish();
}

#[test]
fn on_a_costly_host_each_ingress_pays_for_its_own_requests() {
    let (hung, pod) = (Backend::unreachable(), Backend::named("neighbour"));
    let neighbour = Ingress::new("neighbour")
        .host("app.example.com")
        .paths(&[("/b", "Prefix", "neighbour")]);
    let spec = json!({"memoryBudget": "16Mi", "blockUserAgents": [r"~(.*)*(.*)*\1\2!$"], "proxyConnectTimeout": 600});
    let site = Site::serving(&[&hung]).service("neighbour", &[&pod]).with(neighbour);
    let site = site.spec(spec).flag("--workers=1").start();
    let request = site.request(&format!("{SECURE_APP}b"));
    assert_eq!(request.clone().header("User-Agent", "a".repeat(60)).status(), 500);

    let mut flood = Vec::new();
    for _ in 0..12 {
        flood.push(hogs::requests(&site.request(SECURE_APP)));
        // They have had their turns by the time that two later requests have.
        assert_eq!(request.status(), 200);
        assert_eq!(
            Http2::connect(&request).send(&request.clone().post("order")).status(),
            200
        );
    }
    assert_eq!(pod.last().text(), "order");
    wait_until("the other Ingress has all of its share", || {
        site.metric("tidegate_memory_budget_used_bytes", &[]) > 9.0 * MIB as f64
    });
    assert_eq!(request.status(), 200);
}

#[test]
fn filters_within_each_other_take_their_turns_beside_a_client_that_reads_nothing() {
    let page = String::from_iter((0..100_000).map(|row| format!("<p>old {}</p>", row * 7919 % 104_729)));
    let pod = Backend::always(Reply::ok(page.clone()).header("Content-Type", "text/html"));
    let drill = on_one_worker(
        Site::serving(&[&pod]),
        "gzip on; sub_filter_once off; sub_filter old new;",
    );
    let stalled = Frames::begin(&drill.request(SECURE_APP));
    let response = drill.request(APP).header("Accept-Encoding", "gzip").send();
    let text = io::read_to_string(flate2::read::GzDecoder::new(&response.body[..])).unwrap();
    assert!(text == page.replace("old", "new"));
    drop(stalled);
    drill.finish();
}
