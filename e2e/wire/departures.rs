//! Clients that stop sending, or leave, once their request is out.

use std::net::Shutdown;

use rustix::process::Signal;

use super::*;
use crate::support::frames::{DATA, END_HEADERS, END_STREAM, Frame, PING};

fn half_closed(request: &Request) -> Wire {
    let wire = request.begin();
    wire.socket.shutdown(Shutdown::Write).unwrap();
    wire
}

#[test]
fn the_proxys_own_answers_reach_a_client_that_has_stopped_sending() {
    let site = site_with(&Backend::dead(), "if ($arg_a) { return 200 up; } deny all;");
    for _ in 0..20 {
        for (url, status) in [
            ("http://other/healthz", 200),
            (&format!("{SECURE_APP}?a=1"), 200),
            (APP, 403),
        ] {
            assert_eq!(
                half_closed(&site.request(url)).read_response("GET").unwrap().status(),
                status
            );
        }
    }
}

#[test]
fn a_proxied_request_ends_with_its_client() {
    let pod = Backend::scripted(|wire| wire.read_request().and_then(|_| wire.read_head()).map(drop));
    let site = Site::serving(&[&pod]).start();
    for request in [site.request(APP), site.request(SECURE_APP).post("a").chunked()] {
        let mut wire = request.begin();
        wait_until("the pod has the request", || pod.open_connections() == 1);
        // Some clients end a request with one more line break.
        wire.send("\r\n").unwrap();
        wire.socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(rest_of(&mut wire), b"");
        assert!(site.next_stdout_line().contains(" 499 "));
        wait_until("the pod is let go", || pod.open_connections() == 0);
    }
}

#[test]
fn with_proxy_ignore_client_abort_a_request_outlives_its_client_and_holds_up_a_drain() {
    let gate = Gate::default();
    let pod = gate.pod();
    let mut site = site_with(&pod, "proxy_ignore_client_abort on;");
    let request = site.request(&format!("{APP}held")).post("hook");
    let mut listening = half_closed(&request);
    drop(request.begin());

    let headers = Frame {
        flags: END_HEADERS,
        ..Frame::request(1, &request)
    };
    let mut http2 = Frames::connect(&site.request(SECURE_APP));
    http2.send([headers, Frame::new(DATA, END_STREAM, 1, "hook")]).unwrap();
    wait_until("the pod has them all", || pod.requests() == 3);
    http2.send([Frame::cancel(1), Frame::new(PING, 0, 0, [0; 8])]).unwrap();
    while http2.read().unwrap().kind != PING {}
    drop(http2);

    site.signal(Signal::INT);
    wait_until("the drain has begun", || site.request(APP).dial().is_err());
    gate.open();
    assert_eq!(listening.read_response("POST").unwrap().text(), "from web");
    drop(listening);
    let log = site.wait_for_exit().stdout;
    assert_eq!(log.lines().filter(|line| line.contains("\" 200 ")).count(), 3, "{log}");
    assert!(pod.received().iter().all(|request| request.text() == "hook"));
}

#[test]
fn resets_leave_no_more_requests_running_than_a_connection_may_have_streams() {
    let pod = Backend::scripted(|wire| wire.read_request().and_then(|_| wire.read_head()).map(drop));
    let mut site = site_with(&pod, "proxy_ignore_client_abort on;");
    site.configure(json!({"allowSnippetAnnotations": true, "http2MaxConcurrentStreams": 3}));
    let request = site.request(SECURE_APP);
    let mut http2 = Frames::connect(&request);
    for count in 1..=8 {
        let stream = 2 * count - 1;
        http2.send([Frame::request(stream, &request)]).unwrap();
        wait_until("the pod has the request", || pod.connections() == count as usize);
        http2.send([Frame::cancel(stream)]).unwrap();
    }
    wait_until("three are left", || pod.open_connections() == 3);
}
