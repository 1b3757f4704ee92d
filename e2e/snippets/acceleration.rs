//! The `X-Accel-*` headers of a backend, and the directives for them.

use super::*;
use crate::support::Reply;

fn redirecting() -> Backend {
    Backend::always(
        Reply::ok("first")
            .header("X-Accel-Redirect", "@store")
            .header("X-Object", "7"),
    )
}

#[test]
fn a_named_location_gets_the_method_the_body_and_the_first_responses_headers() {
    let (pod, store) = (redirecting(), Backend::named("store"));
    let named = format!(
        "location @store {{ set $object $upstream_http_x_object; proxy_set_header Object $object; proxy_pass http://{}; }}",
        store.address
    );
    let mut site = site_with(&pod, &[(SERVER, &named)]);
    assert_eq!(site.request(&at("/a?b")).post("small").send().text(), "from store");
    let got = store.last();
    assert_eq!(
        (&*got.line, got.header("object"), &*got.text()),
        ("POST /a?b HTTP/1.1", Some("7"), "small")
    );

    // A body that was streamed is gone, and must not arrive empty.
    let large = site.request(APP).post(vec![b'x'; 200_000]);
    assert_eq!((large.status(), store.requests()), (502, 1));
    site.annotate(&[(SERVER, &named), ("proxy-request-buffering", "on")]);
    assert_eq!((large.status(), store.last().body.len()), (200, 200_000));
}

#[test]
fn a_header_may_be_ignored_or_passed_on_for_one_protocol() {
    let pod = redirecting();
    let mut site = site_with(&pod, &[]);
    for (snippet, expected) in [
        ("", (500, None)),
        ("grpc_ignore_headers X-Accel-Redirect;", (500, None)),
        (
            "proxy_ignore_headers Expires x-accel-redirect; proxy_ignore_headers Vary;",
            (200, None),
        ),
        (
            "proxy_ignore_headers X-Accel-Redirect; proxy_pass_header X-Accel-Redirect;",
            (200, Some("@store")),
        ),
    ] {
        site.annotate(&[(SERVER, snippet)]);
        let response = site.get(APP);
        assert_eq!(
            (response.status(), response.header("x-accel-redirect")),
            expected,
            "{snippet}"
        );
    }
}

#[test]
fn a_backend_or_a_variable_may_limit_the_rate() {
    let pod = Backend::replying(|request| Reply::ok([b'x'; 100]).header("X-Accel-Limit-Rate", &request.target()[1..]));
    let mut site = site_with(&pod, &[]);
    for (snippet, target, is_slow) in [
        ("", "/1", true),
        ("set $limit_rate 1;", "/none", true),
        ("limit_rate 1;", "/0", false),
        ("limit_rate 1; set $limit_rate 1m;", "/none", false),
        ("proxy_ignore_headers X-Accel-Limit-Rate;", "/1", false),
    ] {
        site.annotate(&[(LOCATION, snippet), ("proxy-buffering", "on")]);
        let mut wire = site.request(&at(target)).begin();
        wire.read_head().unwrap();
        // At a byte a second, the first read has hardly any of the body.
        assert_eq!(
            std::io::Read::read(&mut wire, &mut [0; 100]).unwrap() < 50,
            is_slow,
            "{snippet}"
        );
    }
}
