//! `proxy_pass` and the directives that tune it.

use super::*;
use crate::support::{Gate, Reply};

fn passing(pod: &Backend, snippet: &str) -> Site {
    site_with(pod, &[(SERVER, &snippet.replace("POD", &pod.address.to_string()))])
}

#[test]
fn proxy_pass_builds_its_target_as_nginx_does() {
    let pod = echoing();
    let snippet = "
        location /bare/ { proxy_pass http://POD; }
        location /path/ { proxy_pass http://POD/base/; }
        location ~ ^/variable/(.*) { proxy_pass http://POD/to/$1; }
        location /rewritten/ { rewrite ^/rewritten(.*) $1 break; proxy_pass http://POD/ignored/; }";
    let site = passing(&pod, snippet);
    let expected = [
        ("/bare/a//%62?q", "200 /bare/a//%62?q"),
        ("/path/a//%62%20?q", "200 /base/a/b%20?q"),
        ("/path?q", "301 http://app.example.com/path/?q"),
        ("/variable/a?q", "200 /to/a"),
        ("/rewritten/a?q", "200 /a?q"),
    ];
    assert_answers(&site, &expected);
    assert_eq!(
        (pod.last().header("host"), pod.last().header("x-real-ip")),
        (Some(&*pod.address.to_string()), None)
    );
}

#[test]
fn proxy_pass_inside_if_takes_the_request_from_the_service() {
    let (pod, other) = (echoing(), Backend::named("other"));
    let site = site_with(
        &pod,
        &[(
            LOCATION,
            &format!("if ($arg_other) {{ proxy_pass http://{}; }}", other.address),
        )],
    );
    assert_answers(&site, &[("/", "200 /"), ("/?other=1", "200 from other")]);
    assert_eq!(other.last().header("host"), Some("app.example.com"));
}

#[test]
fn a_location_reaches_the_service_through_ingress_nginxs_balancer() {
    let pod = echoing();
    let snippet = r#"location /own { set $proxy_upstream_name "app-web-80"; proxy_pass http://upstream_balancer; }"#;
    assert_eq!(answer(&site_with(&pod, &[(SERVER, snippet)]), "/own"), "200 /own");
}

#[test]
fn proxy_pass_cannot_reach_a_denied_address() {
    let (pod, denied) = (
        echoing(),
        Backend::replying_at(([127, 0, 0, 9], 0).into(), |_| Reply::ok("denied")),
    );
    let mut site = passing(
        &pod,
        &format!("location /own {{ proxy_pass http://{}; }}", denied.address),
    );
    assert_eq!(answer(&site, "/own"), "200 denied");
    site.configure(allowing(json!({"deniedUpstreamCIDRs": ["127.0.0.9/32"]})));
    assert!(matches!(site.status(&at("/own")), 502 | 503));
    assert_eq!(denied.requests(), 1);
}

#[test]
fn the_upstream_request_can_be_reshaped() {
    let pod = echoing();
    let snippet = "
        location /method { proxy_method PUT; proxy_pass http://POD; }
        location /old { proxy_http_version 1.0; proxy_pass http://POD; }
        location /bare { proxy_pass_request_headers off; proxy_pass_request_body off; proxy_pass http://POD; }";
    let site = passing(&pod, snippet);
    let sent = |target| {
        assert_eq!(site.request(&at(target)).header("X-A", 1).post("body").status(), 200);
        let request = pod.last();
        format!("{} {:?} {}", request.line, request.header("x-a"), request.text())
    };
    assert_eq!(sent("/method"), "PUT /method HTTP/1.1 Some(\"1\") body");
    assert_eq!(sent("/old"), "POST /old HTTP/1.0 Some(\"1\") body");
    assert_eq!(sent("/bare"), "POST /bare HTTP/1.1 None ");
}

#[test]
fn timeouts_hold_for_their_location() {
    let (gate, unreachable) = (Gate::default(), Backend::unreachable());
    let snippet = format!(
        "location /held {{ proxy_read_timeout 100ms; proxy_send_timeout 1m; proxy_pass http://POD; }}
        location /connect {{ proxy_connect_timeout 100ms; proxy_pass http://{}; }}",
        unreachable.address
    );
    let pod = gate.pod();
    let site = passing(&pod, &snippet);
    let soon = |target| {
        site.request(&at(target))
            .timeout(std::time::Duration::from_secs(30))
            .status()
    };
    assert_eq!([soon("/held"), soon("/connect")], [504, 504]);
    gate.open();
}

#[test]
fn a_request_body_streams_when_its_buffering_is_off() {
    let pod = Backend::scripted(|wire| Reply::ok("early").send(&wire.read_head()?, wire).map(drop));
    let snippet = "location /own { proxy_request_buffering off; proxy_buffering off; proxy_pass http://POD; }";
    let site = passing(&pod, snippet);
    let mut wire = site
        .request(&at("/own"))
        .method("POST")
        .header("Content-Length", 10)
        .begin();
    wire.send("half").unwrap();
    assert_eq!(wire.read_response("POST").unwrap().text(), "early");
}

#[test]
fn tls_to_a_url_names_the_server_when_told_to() {
    let pod = echoing();
    let snippet = "
        location /plain { proxy_pass https://POD; }
        location /named { proxy_ssl_server_name on; proxy_ssl_name inner.example.com; proxy_pass https://POD; }";
    let site = passing(&pod, snippet);
    let name = |target| {
        assert_eq!(site.status(&at(target)), 200);
        pod.last().tls.unwrap().sni
    };
    assert_eq!(
        [name("/plain"), name("/named")],
        [None, Some("inner.example.com".into())]
    );
}

#[test]
fn access_log_off_silences_only_its_location() {
    let pod = echoing();
    let mut site = site_with(&pod, &[(SERVER, "location /quiet { access_log off; return 200; }")]);
    let mut wire = site.request(APP).connect().unwrap();
    for target in ["/quiet", "/loud"] {
        assert_eq!(site.request(&at(target)).send_on(&mut wire).unwrap().status(), 200);
    }
    drop(wire);
    let log = site.stop().stdout;
    assert!(log.contains("/loud") && !log.contains("/quiet"), "{log}");
}
