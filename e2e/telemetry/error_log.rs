//! The formats and the verbosity of tidegate's own log.

use serde_json::Value;

use crate::support::*;

#[test]
fn logs_are_json_or_text() {
    for format in ["json", "text"] {
        let mut site = Site::serving(&[]).flag(format!("--log-format={format}")).start();
        let log = site.stop().stderr;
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
    for (level, expected) in [
        (0, [false; 3]),
        (2, [true, false, false]),
        (3, [true, true, false]),
        (5, [true; 3]),
    ] {
        let mut site = Site::serving(&[&pod]).flag(format!("--v={level}")).start();
        let ingress = Ingress::new("newcomer").host("app.example.com").tls("certificate");
        site.apply_all([
            secret.clone(),
            ingress.paths(&[("/only-in-the-object", "Prefix", "web")]).into(),
        ]);
        drop(site.request(APP).dial());
        if expected[2] {
            site.wait_for_log(&["ended before its first request"]);
        }
        site.annotate(&[]);
        let log = site.stop().stderr;
        let shown =
            ["app/newcomer", "/only-in-the-object", "ended before its first request"].map(|text| log.contains(text));
        assert_eq!(shown, expected, "--v={level}");
        let keys = [
            identity.key.lines().nth(1).unwrap(),
            &secret["data"]["tls.key"].as_str().unwrap()[40..100],
        ];
        assert!(
            !keys.iter().any(|key| log.contains(key)),
            "--v={level} logs a private key"
        );
    }
}
