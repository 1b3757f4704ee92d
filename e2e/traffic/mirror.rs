//! A mirror gets a copy, and can neither slow nor fail the request.

use serde_json::json;

use super::{annotated, url};
use crate::support::bulk::{MIB, pattern};
use crate::support::*;

fn mirrored_to(mirror: &Backend) -> Ingress {
    annotated(
        "app",
        &[("mirror-target", &format!("http://{}$request_uri", mirror.address))],
    )
}

/// Sends the request, and returns the copy.
fn copy(request: &Request, mirror: &Backend) -> Message {
    let before = mirror.requests();
    assert_eq!(request.send().text(), "from web");
    wait_until("the mirror has its copy", || mirror.requests() > before);
    mirror.last()
}

#[test]
fn the_copy_is_the_request_as_the_client_sent_it() {
    let (pod, mirror) = (Backend::named("web"), Backend::named("mirror"));
    let app = mirrored_to(&mirror).annotation("rewrite-target", "/inner");
    let mut site = Site::serving(&[&pod]).with(app).start();
    let body = pattern(MIB / 2);
    for buffered in [false, true] {
        site.configure(json!({"proxyRequestBuffering": buffered}));
        let request = site
            .request(&url("/a%20b?c=d"))
            .header("X-Tag", "1")
            .method("PUT")
            .body(body.clone());
        for request in [request.clone(), request.chunked()] {
            let copy = copy(&request, &mirror);
            assert_eq!(copy.line, "PUT /a%20b?c=d HTTP/1.1");
            assert_eq!(
                (copy.header("host"), copy.header("x-tag")),
                (Some("127.0.0.1"), Some("1"))
            );
            assert!(copy.body == body && pod.last().body == body);
            assert_eq!(pod.last().target(), "/inner?c=d");
        }
    }
}

#[test]
fn the_copy_can_have_its_own_scheme_host_and_path_and_no_body() {
    let (pod, mirror) = (Backend::named("web"), Backend::named("mirror"));
    let target = format!("https://{}/collect", mirror.address);
    let annotations = [
        ("mirror-target", &*target),
        ("mirror-host", "copy.$host"),
        ("mirror-request-body", "off"),
    ];
    let site = Site::serving(&[&pod]).with(annotated("app", &annotations)).start();
    let copy = copy(&site.request(&url("/a?b=c")).post("hello"), &mirror);
    assert_eq!((&*copy.line, &*copy.text()), ("POST /collect?b=c HTTP/1.1", ""));
    assert_eq!(
        (copy.header("host"), copy.tls.is_some()),
        (Some("copy.app.example.com"), true)
    );
    assert_eq!(pod.last().text(), "hello");
}

#[test]
fn a_request_that_is_turned_away_is_not_copied() {
    let (pod, mirror) = (Backend::named("web"), Backend::named("mirror"));
    let app = mirrored_to(&mirror).annotation("denylist-source-range", "127.0.0.9/32");
    let site = Site::serving(&[&pod]).with(app).start();
    assert_eq!(site.request(&url("/denied")).from("127.0.0.9").status(), 403);
    copy(&site.request(APP), &mirror);
    assert_eq!(mirror.received().iter().map(Message::target).collect::<Vec<_>>(), ["/"]);
}

#[test]
fn a_broken_mirror_holds_up_no_request_on_the_connection() {
    let (pod, gate) = (Backend::named("web"), Gate::default());
    let held = gate.clone();
    let never_reading = Backend::scripted(move |_| {
        held.wait();
        Ok(())
    });
    let spec =
        json!({"proxyBodySize": 0, "proxyConnectTimeout": 600, "proxySendTimeout": 600, "proxyReadTimeout": 600});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    let large = pattern(12 * MIB);
    for mirror in [
        Backend::dead(),
        Backend::unreachable(),
        Backend::always(Reply::hang_up()),
        never_reading,
    ] {
        site.apply(mirrored_to(&mirror));
        let request = site.request(APP).timeout(PATIENCE / 2);
        let mut wire = request.connect().unwrap();
        for body in [&b""[..], b"small", &large, b"small"] {
            assert_eq!(
                request.clone().post(body).send_on(&mut wire).unwrap().text(),
                "from web"
            );
            assert!(pod.last().body == body);
        }
    }
    gate.open();
}
