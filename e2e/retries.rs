//! `proxy-next-upstream` and its kin.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

fn failing<const N: usize>(reply: &Reply) -> [Backend; N] {
    std::array::from_fn(|_| Backend::always(reply.clone()))
}

/// The response's status, and how many pods got the request. None may get it twice.
fn tries(request: &Request, pods: &[Backend]) -> (u16, usize) {
    let before: Vec<_> = pods.iter().map(Backend::requests).collect();
    let status = request.status();
    let gained: Vec<_> = pods
        .iter()
        .zip(before)
        .map(|(pod, before)| pod.requests() - before)
        .collect();
    assert!(
        gained.iter().all(|&count| count <= 1),
        "a pod was tried twice: {gained:?}"
    );
    (status, gained.iter().sum())
}

#[test]
fn even_a_post_moves_on_from_a_pod_that_it_never_reached() {
    let (dead, unreachable, alive) = (Backend::dead(), Backend::unreachable(), Backend::named("web"));
    let site = Site::serving(&[&dead, &unreachable, &alive])
        .spec(json!({"proxyConnectTimeout": 1}))
        .start();
    for _ in 0..4 {
        assert_eq!(site.request(APP).post("order").status(), 200);
        assert_eq!(alive.last().text(), "order");
    }
    assert_eq!(alive.requests(), 4);
}

#[test]
fn each_condition_is_separate() {
    let closing = failing::<2>(&Reply::hang_up());
    let silent = failing::<2>(&Reply::ok("late").after(Duration::from_secs(30)));
    let mut site = Site::serving(&closing.each_ref()).start();
    let request = site.request(APP).header("Connection", "close");
    for (conditions, count) in [("error", 2), ("timeout", 1), ("off", 1)] {
        site.configure(json!({"proxyNextUpstream": conditions}));
        assert_eq!(tries(&request, &closing), (502, count), "{conditions}");
    }
    site.set_pods("web", &silent.each_ref());
    for (conditions, count) in [("error", 1), ("timeout", 2)] {
        site.configure(json!({"proxyNextUpstream": conditions, "proxyReadTimeout": "700ms"}));
        assert_eq!(tries(&request, &silent), (504, count), "{conditions}");
    }
}

#[test]
fn a_malformed_response_is_retried_only_on_invalid_header() {
    let pods = [(); 2].map(|()| {
        Backend::scripted(|wire| {
            wire.read_request()
                .and_then(|_| wire.send("HTTP/1.1 200 OK\r\nNo Name\r\n\r\n"))
        })
    });
    let mut site = Site::serving(&pods.each_ref()).start();
    let reached = || pods.iter().map(Backend::connections).sum::<usize>();
    assert_eq!((site.status(APP), reached()), (502, 1));
    site.annotate(&[("proxy-next-upstream", "invalid_header")]);
    assert_eq!((site.status(APP), reached()), (502, 1 + 2));
}

#[test]
fn each_listed_status_is_retried_and_the_last_answer_is_passed_on() {
    let answer = |request: &Message| Reply::status(request.target()[1..].parse().unwrap()).body("from web");
    let pods = [(); 2].map(|()| Backend::replying(answer));
    let mut site = Site::serving(&pods.each_ref()).start();
    site.annotate(&[(
        "proxy-next-upstream",
        "http_403 http_404 http_429 http_500 http_502 http_503 http_504",
    )]);
    for status in [403, 404, 429, 500, 502, 503, 504] {
        assert_eq!(tries(&site.request(&format!("{APP}{status}")), &pods), (status, 2));
    }
    assert_eq!(tries(&site.request(&format!("{APP}501")), &pods), (501, 1));
    assert_eq!(site.get(&format!("{APP}503")).text(), "from web");
}

#[test]
fn tries_are_counted() {
    let pods = failing::<5>(&Reply::status(503));
    let mut site = Site::serving(&pods.each_ref())
        .spec(json!({"proxyNextUpstream": "http_503"}))
        .start();
    assert_eq!(tries(&site.request(APP), &pods), (503, 3));
    for (limit, count) in [(1, 1), (0, 5), (9, 5)] {
        site.configure(json!({"proxyNextUpstream": "http_503", "proxyNextUpstreamTries": limit}));
        assert_eq!(tries(&site.request(APP), &pods), (503, count), "limit {limit}");
    }
    site.annotate(&[("proxy-next-upstream-tries", "2")]);
    assert_eq!(tries(&site.request(APP), &pods), (503, 2));
}

#[test]
fn no_retry_starts_after_the_deadline() {
    let pods = failing::<2>(&Reply::status(503).after(Duration::from_millis(400)));
    let mut site = Site::serving(&pods.each_ref()).start();
    site.configure(json!({"proxyNextUpstream": "http_503", "proxyNextUpstreamTimeout": "200ms"}));
    assert_eq!(tries(&site.request(APP), &pods), (503, 1));
    site.annotate(&[("proxy-next-upstream-timeout", "60")]);
    assert_eq!(tries(&site.request(APP), &pods), (503, 2));
}

#[test]
fn a_post_that_was_sent_is_replayed_only_when_told_to() {
    let pods = failing::<2>(&Reply::hang_up());
    let mut site = Site::serving(&pods.each_ref())
        .spec(json!({"proxyRequestBuffering": true}))
        .start();
    let body = bulk::pattern(100_000);
    let request = site.request(APP).body(body.clone());
    for (method, count) in [("POST", 1), ("PATCH", 1), ("LOCK", 1), ("PUT", 2), ("DELETE", 2)] {
        assert_eq!(tries(&request.clone().method(method), &pods), (502, count), "{method}");
    }
    let post = request.method("POST");
    site.configure(json!({"proxyRequestBuffering": true, "retryNonIdempotent": true}));
    assert_eq!(tries(&post, &pods), (502, 2));

    site.configure(json!({"proxyRequestBuffering": true}));
    site.annotate(&[("proxy-next-upstream", "error non_idempotent")]);
    assert_eq!(tries(&post, &pods), (502, 2));
    assert!(
        pods.iter()
            .flat_map(Backend::received)
            .all(|request| request.body == body)
    );
}

#[test]
fn a_streamed_body_is_never_replayed_in_part() {
    let pods = failing::<2>(&Reply::status(503));
    let site = Site::serving(&pods.each_ref())
        .spec(json!({"proxyNextUpstream": "http_503"}))
        .start();
    let body = bulk::pattern(900_000);
    assert_eq!(
        tries(&site.request(APP).method("PUT").body(body.clone()).chunked(), &pods),
        (503, 1)
    );
    assert!(
        pods.iter()
            .flat_map(Backend::received)
            .all(|request| request.body == body)
    );
}
