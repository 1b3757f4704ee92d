//! Health, metrics and logs.

use serde_json::Value;

use crate::support::*;

#[test]
fn requests_are_counted() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| site.admin(path).status()), [200, 200, 404]);
    for _ in 0..5 {
        site.get(APP);
    }
    wait_until("five requests are counted", || site.metric("tidegate_requests", &[]) == 5.0);
    assert!(site.admin("/metrics").send().header_has("content-type", "text/plain"));
}

#[test]
fn logs_are_json_or_text() {
    for format in ["json", "text"] {
        let site = Site::serving(&[]).flag(format!("--log-format={format}")).start();
        let log = site.stderr();
        for line in log.lines() {
            let parsed = serde_json::from_str::<Value>(line);
            let is_flat_json = parsed.is_ok_and(|line| line["level"].is_string() && line["message"].is_string());
            assert_eq!(is_flat_json, format == "json", "{line}");
        }
        assert!(log.contains("listening") && !log.contains('\u{1b}'));
    }
}

#[test]
fn verbosity_adds_changes_then_objects_then_debugging() {
    let pod = Backend::named("web");
    let identity = pki::issue("app", &["app.example.com"]);
    let secret = objects::tls_secret("certificate", &identity);
    for (level, expected) in [(0, [false; 3]), (2, [true, false, false]), (3, [true, true, false]), (5, [true; 3])] {
        let mut site = Site::serving(&[&pod]).flag(format!("--v={level}")).start();
        let ingress = Ingress::new("newcomer").host("app.example.com").tls("certificate");
        site.apply_all([secret.clone(), ingress.paths(&[("/only-in-the-object", "Prefix", "web")]).into()]);
        drop(site.request(APP).dial());
        site.annotate(&[]);
        let log = site.stderr();
        let shown =
            ["app/newcomer", "/only-in-the-object", "ended before its first request"].map(|text| log.contains(text));
        assert_eq!(shown, expected, "--v={level}");
        let keys = [identity.key.lines().nth(1).unwrap(), &secret["data"]["tls.key"].as_str().unwrap()[40..100]];
        assert!(!keys.iter().any(|key| log.contains(key)), "--v={level} logs a private key");
    }
}
