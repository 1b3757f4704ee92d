//! `tidegate routes`, `backends` and `certificates`.

use serde_json::Value;

use super::*;

fn table(sites: &[&Site], arguments: &[&str]) -> String {
    let addresses = sites.iter().map(|site| format!("--admin={}", site.admin));
    stdout_of(tidegate().args(arguments).args(addresses))
}

/// The lines, each with single spaces between its cells.
fn rows(text: &str) -> Vec<String> {
    text.lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect()
}

#[test]
fn the_tables_show_what_is_served_and_no_secret() {
    let pod = Backend::named("web");
    let site = shop(&pod).start();
    assert_eq!(
        [
            site.status("http://shop.example.com/"),
            site.status("http://shop.example.com/cart")
        ],
        [200, 503]
    );
    site.wait_for_metric("tidegate_requests", &[], 2);
    assert_eq!(
        rows(&table(&[&site], &["routes", "-n", "shop"])),
        [
            "NAMESPACE INGRESS HOST PATH VERDICT BACKEND PODS REPLICAS",
            "shop search search.example.com / warned shop/web:80 1 1/1",
            "shop web shop.example.com / served shop/web:80 1 1/1",
            "shop web shop.example.com /cart served shop/cart:80 0 1/1",
        ]
    );
    let wide = rows(&table(&[&site], &["routes", "-A", "-owide"])).join("\n");
    for row in [
        "/cart served shop/cart:80 0 1/1 shop/tls - 1 1 -",
        "legacy.example.com / refused - - 1/1",
        "staff/old auth-server",
    ] {
        assert!(wide.contains(row), "{row}:\n{wide}");
    }
    let json: Value = serde_json::from_str(&table(&[&site], &["routes", "-nstaff", "-ojson"])).unwrap();
    assert_eq!(
        [
            &json[0]["ingress"],
            &json[0]["verdict"],
            &json[0]["findings"][0]["level"]
        ],
        ["admin", "closed", "closes"]
    );
    assert_eq!(
        rows(&table(&[&site], &["backends", "-nshop"]))[1..],
        [
            "shop cart 80 0 - 1/1".into(),
            format!("shop web 80 1 {} 1/1", pod.address)
        ]
    );
    let certificates = rows(&table(&[&site], &["certs"]));
    assert_eq!(certificates[1], "shop - search.example.com - missing 1/1");
    assert!(
        certificates[2].contains("old wiki.example.com") && certificates[2].contains("expired"),
        "{certificates:?}"
    );
    assert!(certificates[3].contains("tls shop.example.com") && certificates[3].contains("days"));

    for target in ["/live/state", "/live/explain?url=wiki.example.com"] {
        let text = site.admin(target).send().text();
        assert!(
            text.contains("wiki") && !text.contains("sesame") && !text.contains("PRIVATE"),
            "{text}"
        );
    }
}

#[test]
fn the_rows_are_the_paths_that_ingresses_ask_for() {
    let pod = Backend::named("web");
    let on_shop = |name, paths: &[_]| Ingress::new(name).host("shop.test").paths(paths);
    let site = Site::builder()
        .service("web", &[&pod])
        .with(on_shop("a", &[("/a", "Prefix", "web")]).annotation("server-alias", "alias.test"))
        .with(on_shop("b", &[("/a", "Prefix", "web"), ("/b", "Prefix", "web")]))
        .flag("--enable-metrics=false")
        .start();
    assert_eq!(
        rows(&table(&[&site], &["routes", "-napp"]))[1..],
        [
            // Of two Ingresses of one age, the later name wins.
            "app a shop.test /a warned - - 1/1",
            "app b shop.test,alias.test /a served app/web:80 1 1/1",
            "app b shop.test,alias.test /b served app/web:80 1 1/1",
        ]
    );
    assert!(table(&[&site], &["routes", "-ojson"]).contains(r#""requests": null"#));
}

#[test]
fn a_finding_quotes_no_password_and_no_token() {
    let pod = Backend::named("web");
    let app = Ingress::new("app").annotation("auth-url", "http://user:sesame@auth.test/check?token=secret");
    let site = Site::serving(&[&pod]).with(app).start();
    let text = table(&[&site], &["routes", "-ojson"]);
    assert!(
        text.contains("auth.test/check") && !text.contains("sesame") && !text.contains("secret"),
        "{text}"
    );
}

#[test]
fn replicas_that_differ_or_do_not_answer_are_seen() {
    let (pod, dead) = (Backend::named("web"), Backend::dead());
    let (behind, ahead) = (
        Site::serving(&[&pod]).start(),
        Site::serving(&[&pod]).with(Ingress::new("new")).start(),
    );
    let shown = rows(&table(&[&behind, &ahead], &["routes", "-napp"]));
    assert!(
        shown[1].starts_with("app app") && shown[1].ends_with("2/2") && shown[2].ends_with("1/2"),
        "{shown:?}"
    );
    for (addresses, code) in [
        (format!("{},{}", ahead.admin, dead.address), 1),
        (dead.address.to_string(), 2),
    ] {
        let output = tidegate().args(["routes", "--admin", &addresses]).output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("replica {}", dead.address)));
    }
}

#[test]
fn the_state_is_for_loopback_and_its_own_host_alone() {
    in_private_network(|| {
        let site = Site::serving(&[]).start();
        for path in ["/live/state", "/live/explain?url=a", "/dump"] {
            let statuses = [
                site.admin(path),
                site.admin(path).from(&network::NODE.to_string()),
                site.admin(path).header("X-Real-IP", "192.0.2.1"),
                site.admin(path).header("Origin", "https://other.test"),
                Request::new(site.admin, &format!("http://other.test{path}")),
            ];
            assert_eq!(
                statuses.map(|request| request.status()),
                [200, 403, 403, 403, 403],
                "{path}"
            );
        }
    });
}
