//! Limits on requests, connections and bandwidth.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

/// Three requests pass, and then one a minute.
const THREE: [(&str, &str); 2] = [("limit-rpm", "1"), ("limit-burst-multiplier", "2")];

fn admitted(request: &Request) -> usize {
    (0..8).filter(|_| request.status() == 200).count()
}

#[test]
fn counters_are_shared_by_workers_and_protocols_and_survive_changes() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(annotated("app", &THREE))
        .with(annotated("other", &THREE));
    let mut site = site.flag("--workers=4").start();
    let request = site.request(SECURE_APP);
    assert_eq!(
        (
            status_over_both(&request),
            admitted(&request),
            status_over_both(&request)
        ),
        (200, 1, 503)
    );
    site.annotate(&[THREE[0], THREE[1], ("proxy-body-size", "2m")]);
    site.configure(json!({"limitReqStatusCode": 429}));
    assert_eq!(request.status(), 429);
    assert_eq!(
        [admitted(&request.from("127.0.0.2")), admitted(&site.request(OTHER))],
        [3, 3]
    );
}

#[test]
fn one_counter_covers_an_ingress_and_wrong_passwords_count() {
    let pod = Backend::named("web");
    let app = annotated("app", &[THREE, BASIC].concat()).paths(&[("/a", "Prefix", "web"), ("/b", "Prefix", "web")]);
    let site = Site::serving(&[&pod])
        .with(users("ann:{PLAIN}secret"))
        .with(app)
        .start();
    assert_eq!(
        ["a", "b", "a/c", "b"].map(|path| site.status(&format!("{APP}{path}"))),
        [401, 401, 401, 503]
    );
}

#[test]
fn the_stricter_rate_holds_and_listed_clients_are_exempt() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[
        THREE[0],
        THREE[1],
        ("limit-rps", "1000"),
        ("limit-allowlist", "127.0.0.2"),
        ("limit-whitelist", "127.0.0.3"),
    ]);
    let from = |address| admitted(&site.request(APP).from(address).header("X-Forwarded-For", "127.0.0.2"));
    assert_eq!(["127.0.0.1", "127.0.0.2", "127.0.0.3"].map(from), [3, 8, 3]);
}

#[test]
fn the_zone_variable_tells_clients_apart() {
    let pod = Backend::named("web");
    let spec = json!({"limitConnZoneVariable": "$http_x_tenant"});
    let site = Site::serving(&[&pod]).with(annotated("app", &THREE)).spec(spec).start();
    let tenant = |name| site.request(APP).header("X-Tenant", name);
    let clients = [
        tenant("a"),
        tenant("a").from("127.0.0.2"),
        tenant("b"),
        site.request(APP),
    ];
    assert_eq!(clients.each_ref().map(admitted), [3, 0, 3, 8]);
}

#[test]
fn requests_in_flight_are_limited_until_they_end_in_any_way() {
    let gate = Gate::default();
    let (pod, echo) = (gate.pod(), Backend::named("echo"));
    let app =
        annotated("app", &[("limit-connections", "3")]).paths(&[("/", "Prefix", "web"), ("/echo", "Prefix", "echo")]);
    let mut site = Site::serving(&[&pod]).service("echo", &[&echo]).with(app).start();
    let (held, quick) = (site.request(&format!("{SECURE_APP}held")), site.request(SECURE_APP));
    let http2 = Http2::connect(&held);
    let (stream, abandoned) = (http2.begin(&held).unwrap(), held.begin());
    let mut tunnel = site.request(&format!("{APP}echo")).upgrade();
    wait_until("both requests are upstream", || pod.requests() == 2);
    assert_eq!(
        [status_over_both(&quick), quick.clone().from("127.0.0.2").status()],
        [503, 200]
    );
    site.configure(json!({"limitConnStatusCode": 429}));
    assert_eq!(quick.status(), 429);

    drop(abandoned);
    wait_until("the abandoned request's place is free", || quick.status() == 200);
    gate.open();
    assert!(http2.finish(stream).unwrap().status() == 200 && tunnel.echoes());
    drop(tunnel);
    site.annotate(&[("limit-connections", "1")]);
    wait_until("every place is free", || quick.status() == 200);
}

#[test]
fn a_buffered_response_is_paced_after_its_first_part() {
    const KIB: usize = 1024;
    let pod = Backend::replying(|request| Reply::ok(vec![b'x'; request.target()[1..].parse::<usize>().unwrap() * KIB]));
    let mut site = Site::serving(&[&pod])
        .spec(json!({"limitRate": 1, "limitRateAfter": 1024}))
        .start();
    let fetch = |site: &Site, size: usize| {
        let request = site.request(&format!("{SECURE_APP}{size}"));
        let began = Instant::now();
        assert_eq!(Http2::connect(&request).send(&request).body.len(), size * KIB);
        began.elapsed()
    };
    // At 1 KiB a second, each of these would outlast the client's patience.
    site.annotate(&[("proxy-buffering", "on")]);
    fetch(&site, 1024);
    site.annotate(&[("proxy-buffering", "off")]);
    fetch(&site, 2048);
    // Load can only make this take longer. The first second's share is sent at once.
    site.annotate(&[
        ("proxy-buffering", "on"),
        ("limit-rate", "100"),
        ("limit-rate-after", "50"),
    ]);
    assert!(fetch(&site, 300) > Duration::from_secs(1));
}
