//! `tidegate dump`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_dump_has_routes_and_endpoints_and_no_secrets() {
    let (pod, identity) = (Backend::named("web"), pki::issue("app", &["app.example.com"]));
    let app = Ingress::new("app")
        .tls("certificate")
        .annotation("proxy-read-timeout", "7");
    let closed = Ingress::new("closed")
        .to("other")
        .annotation("allowlist-source-range", "nonsense");
    let site = Site::serving(&[&pod])
        .with(app)
        .with(closed)
        .with(objects::tls_secret("certificate", &identity));
    let site = site
        .service("other", &[])
        .spec(json!({"proxySetHeaders": {"X-Token": "sesame"}}))
        .start();
    let dump = |more: &[&str]| {
        stdout_of(
            tidegate()
                .args(["dump", &format!("--admin-listen={}", site.admin)])
                .args(more),
        )
    };

    let text = dump(&[]);
    assert!(!text.contains("sesame") && !text.contains(identity.key.lines().nth(1).unwrap()));
    let all: Value = serde_json::from_str(&text).unwrap();
    let host = &all["hosts"]["app.example.com"];
    assert_eq!(host["certificate"], "app/certificate");
    let route = &host["routes"][0];
    let shown = json!([
        route["match"],
        route["ingress"],
        route["backends"],
        route["timeouts"]["read"],
        route["answers"]
    ]);
    assert_eq!(shown, json!([{"prefix": "/"}, "app/app", ["app/web:80"], "7s", null]));
    assert_eq!(all["backends"]["app/web:80"]["ready"], json!([pod.address]));
    assert_eq!(all["hosts"]["closed.example.com"]["routes"][0]["answers"], 503);

    let one: Value = serde_json::from_str(&dump(&["--host=App.example.com"])).unwrap();
    assert_eq!(
        one,
        json!({"hosts": {"app.example.com": host}, "backends": {"app/web:80": all["backends"]["app/web:80"]}})
    );
}

#[test]
fn the_dump_is_for_loopback_only() {
    in_private_network(|| {
        let site = Site::serving(&[]).start();
        let from_node = |path| site.admin(path).from(&network::NODE.to_string()).status();
        assert_eq!(
            [site.admin("/dump").status(), from_node("/metrics"), from_node("/dump")],
            [200, 200, 403]
        );
        assert_eq!(site.admin("/dump").header("X-Forwarded-For", "192.0.2.1").status(), 403);

        let address = format!("--admin-listen={}", site.admin);
        drop(site);
        let output = tidegate().args(["dump", &address]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("no dump from 127.0.0.1"));
    });
}

#[test]
fn the_dump_has_streams() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let services = json!([{"port": 5432, "service": "app/web", "servicePort": "http"}]);
        let site = Site::serving(&[&pod]).with(Ingress::new("app").annotation("ssl-passthrough", "true"));
        let site = site
            .spec(json!({"enableSSLPassthrough": true, "tcpServices": services}))
            .start();
        let text = stdout_of(tidegate().args(["dump", &format!("--admin-listen={}", site.admin)]));
        let all: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(all["passthrough"]["app.example.com"]["backend"], "app/web:80");
        let stream = &all["streams"][0];
        assert_eq!(json!([stream["protocol"], stream["port"]]), json!(["TCP", 5432]));
        assert_eq!(
            all["backends"][stream["backend"].as_str().unwrap()]["ready"],
            json!([pod.address])
        );
    });
}
