//! What `/metrics` says, and what nobody can make it say.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

const REQUESTS: &str = "tidegate_requests";

fn page(proxy: &Proxy) -> String {
    proxy.admin("/metrics").send().text()
}

fn series(proxy: &Proxy, name: &str) -> Vec<String> {
    page(proxy)
        .lines()
        .filter(|line| line.starts_with(&format!("{name}{{")))
        .map(Into::into)
        .collect()
}

#[test]
fn a_request_is_measured_with_the_names_and_labels_of_ingress_nginx() {
    let pod = Backend::always(Reply::ok([b'x'; 2000]).after(Duration::from_millis(30)));
    let site = Site::serving(&[&pod]).flag("--metrics-prefix=nginx_ingress_controller");
    let site = site.env("POD_NAME", "one").env("POD_NAMESPACE", "edge").start();
    let request = site.request("http://app.example.com/any?thing").post([b'y'; 500]);
    for _ in 0..4 {
        assert_eq!(request.status(), 200);
    }

    let name = |metric: &str| format!("nginx_ingress_controller_{metric}");
    site.wait_for_metric(&name("requests"), &[], 4);
    let expected = r#"nginx_ingress_controller_requests{canary="",controller_class="k8s.io/ingress-nginx",
        controller_namespace="edge",controller_pod="one",host="app.example.com",ingress="app",method="POST",
        namespace="app",path="/",service="web",status="200"} 4"#;
    assert_eq!(
        series(&site, &name("requests")),
        [expected.lines().map(str::trim).collect::<String>()]
    );
    let metric = |metric, labels: &[&str]| site.metric(&name(metric), labels);
    assert_eq!(metric("connect_duration_seconds_count", &[]), 4.0);
    for duration in ["request", "header", "response"] {
        let bucket = |bound: &str| site.metric(&name(&format!("{duration}_duration_seconds_bucket")), &[bound]);
        assert_eq!([r#"le="0.025""#, r#"le="+Inf""#].map(bucket), [0.0, 4.0], "{duration}");
    }
    assert_eq!(metric("request_size_sum", &[]), 4.0 * request.bytes().len() as f64);
    assert!((4.0 * 2050.0..4.0 * 2300.0).contains(&metric("response_size_sum", &[])));
    assert_eq!(
        [r#"le="1000""#, r#"le="10000""#].map(|bound| metric("bytes_sent_bucket", &[bound])),
        [0.0, 4.0]
    );
    assert_eq!(metric("nginx_process_requests_total", &[]), 4.0);
    assert!(metric("nginx_process_resident_memory_bytes", &[]) > 1e6 && metric("config_hash", &[]) > 0.0);
    assert!(!page(&site).contains("tidegate_"));
}

#[test]
fn clients_cannot_create_series() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).with(Ingress::new("wild").host("*.wild.example.com"));
    let site = site
        .with(Ingress::new("idle"))
        .flag("--metrics-per-undefined-host")
        .start();
    site.wait_for_log(&["--metrics-per-undefined-host", "no effect"]);
    for word in ["ALPHA", "BETA", "GAMMA"] {
        assert_eq!(site.status(&format!("http://{word}.example.org/")), 404);
        assert_eq!(
            site.request(&format!("http://{word}.wild.example.com/{word}"))
                .method(word)
                .status(),
            200
        );
    }
    site.wait_for_metric(
        REQUESTS,
        &[r#"host="*.wild.example.com""#, r#"method="OTHER""#, r#"path="/""#],
        3,
    );
    assert_eq!(series(&site, REQUESTS).len(), 1);
    assert!(!page(&site).to_lowercase().contains("alpha"));
}

#[test]
fn series_outlive_a_recompile_and_go_with_their_route() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).with(Ingress::new("other")).start();
    site.get(APP);
    site.get("http://other.example.com/");
    site.annotate(&[("proxy-read-timeout", "5")]);
    site.wait_for_metric(REQUESTS, &[], 2);
    site.get(APP);
    site.wait_for_metric(REQUESTS, &[r#"ingress="app""#], 2);

    site.apply(Ingress::new("app").paths(&[("/new", "Prefix", "web")]));
    assert_eq!(site.metric(REQUESTS, &[r#"ingress="app""#, r#"service="web""#]), 0.0);
    assert_eq!(site.metric(REQUESTS, &[r#"ingress="other""#]), 1.0);
    site.delete("Ingress", "other");
    assert!(!page(&site).contains("other.example.com"));
}

#[test]
fn a_canary_has_series_for_as_long_as_it_exists() {
    let pod = Backend::named("web");
    let canary = Ingress::new("trial")
        .host("app.example.com")
        .to("next")
        .annotation("canary", "true");
    let site = Site::serving(&[&pod]).service("next", &[&pod]);
    let mut site = site.with(canary.annotation("canary-by-header", "X-Trial")).start();
    site.get(APP);
    site.request(APP).header("X-Trial", "always").send();
    site.wait_for_metric(REQUESTS, &[r#"canary="app-next-80""#, r#"ingress="app""#], 1);
    site.delete("Ingress", "trial");
    site.wait_for_metric(REQUESTS, &[], 1);
    assert!(!page(&site).contains("app-next-80"));
}

#[test]
fn flags_shape_the_request_metrics() {
    let pod = Backend::named("web");
    let flags = [
        "--metrics-per-host=false",
        "--report-status-classes",
        "--time-buckets=120,600",
        "--length-buckets=5",
        "--size-buckets=7",
        "--exclude-socket-metrics=nginx_ingress_controller_request_size,header_duration_seconds,nonsense",
    ];
    let site = flags.iter().fold(Site::serving(&[&pod]), SiteBuilder::flag).start();
    site.wait_for_log(&["--exclude-socket-metrics", "nonsense"]);
    site.get(APP);
    site.get("http://unknown.example.com/");
    site.wait_for_metric(REQUESTS, &[r#"status="2xx""#, r#"ingress="app""#], 1);
    site.wait_for_metric(REQUESTS, &[r#"status="4xx""#, r#"ingress="""#], 1);
    assert_eq!(
        site.metric("tidegate_request_duration_seconds_bucket", &[r#"le="120""#]),
        2.0
    );
    assert!(series(&site, "tidegate_response_size_bucket")[0].ends_with(r#"le="5"} 0"#));
    assert!(series(&site, "tidegate_bytes_sent_bucket")[0].ends_with(r#"le="7"} 0"#));
    let shown = page(&site);
    assert!(
        !["host=", "request_size", "header_duration"]
            .iter()
            .any(|text| shown.contains(text)),
        "{shown}"
    );

    let off = Site::serving(&[&pod]).flag("--enable-metrics=false").start();
    off.get(APP);
    assert!(page(&off).contains("process_open_fds") && !page(&off).contains("requests"));

    let refused = Launch::new()
        .flag("--files=examples")
        .flag("--time-buckets=2,1")
        .process()
        .wait_for_exit();
    assert!(!refused.success() && refused.stderr.contains("--time-buckets must rise"));
}

#[test]
fn retries_connections_and_abandoned_requests_are_counted() {
    let (gate, dead) = (Gate::default(), Backend::dead());
    let (pod, also_dead) = (gate.pod(), Backend::dead());
    let site = Site::serving(&[&pod]).service("down", &[&dead, &also_dead]);
    let site = site.with(Ingress::new("broken").to("down")).start();
    assert_eq!(site.status("http://broken.example.com/"), 502);
    site.wait_for_metric("tidegate_upstream_retries_total", &[r#"service="down""#], 1);
    assert_eq!(site.metric("tidegate_response_duration_seconds_count", &[]), 0.0);

    let mut idle = site.request(APP).connect().unwrap();
    site.request(APP).send_on(&mut idle).unwrap();
    let held = site.request("http://app.example.com/held").begin();
    let connections = |state, count| site.wait_for_metric("tidegate_nginx_process_connections", &[state], count);
    wait_until("the pod has the request", || pod.requests() == 2);
    for (state, count) in [("active", 2), ("writing", 1), ("waiting", 1)] {
        connections(state, count);
    }
    drop((idle, held));
    site.wait_for_metric(REQUESTS, &[r#"status="499""#], 1);
    for state in ["active", "writing"] {
        connections(state, 0);
    }
    assert_eq!(
        site.metric("tidegate_nginx_process_connections_total", &["accepted"]),
        3.0
    );
    gate.open();
}

#[test]
fn certificate_series_follow_the_secret() {
    let secret = |expired| {
        let order = pki::Order {
            name: "app",
            hosts: &["app.example.com"],
            expired,
            ..Default::default()
        };
        objects::tls_secret("certificate", &order.issue())
    };
    let mut site = Site::serving(&[])
        .with(Ingress::new("app").tls("certificate"))
        .with(secret(true))
        .start();
    let labels = [
        r#"host="app.example.com""#,
        r#"namespace="app""#,
        r#"secret_name="certificate""#,
    ];
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!((-90_000.0..-80_000.0).contains(&(site.metric("tidegate_ssl_expire_time_seconds", &labels) - now)));

    site.apply(secret(false));
    assert!(site.metric("tidegate_ssl_expire_time_seconds", &labels) > now);
    let details = [
        r#"issuer_common_name="ca""#,
        r#"public_key_algorithm="ECDSA""#,
        labels[0],
    ];
    assert_eq!(site.metric("tidegate_ssl_certificate_info", &details), 1.0);
    site.delete("Ingress", "app");
    assert!(!page(&site).contains("ssl_"));
}

#[test]
fn a_large_scrape_that_is_not_read_holds_nothing_up() {
    let pod = Backend::named("web");
    let paths: Vec<String> = (0..400).map(|number| format!("/{number}")).collect();
    let rules: Vec<_> = paths.iter().map(|path| (path.as_str(), "Exact", "web")).collect();
    let site = Site::serving(&[&pod]).with(Ingress::new("app").paths(&rules));
    let mut site = site.spec(json!({"disableAccessLog": true})).start();
    let visit_all = |proxy: &Proxy| {
        let mut wire = proxy.request(APP).connect().unwrap();
        for path in &paths {
            let response = proxy
                .request(&format!("http://app.example.com{path}"))
                .send_on(&mut wire);
            assert_eq!(response.unwrap().status(), 200);
        }
    };
    visit_all(&site);

    let mut stalled = site.admin("/metrics").begin();
    assert_eq!(stalled.read_head().unwrap().status(), 200);
    visit_all(&site);
    assert!(site.is_ready());
    let whole = page(&site);
    assert!(
        whole.len() > 8 << 20,
        "{} bytes could fit the socket's buffers",
        whole.len()
    );
    assert_eq!(whole.matches("# TYPE tidegate_requests counter").count(), 1);
    assert_eq!(whole.matches("\ntidegate_requests{").count(), paths.len());
    site.delete("Ingress", "app");
    assert_eq!(site.status(APP), 404);
}

#[test]
fn the_admin_port_has_health_and_metrics() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    assert_eq!(
        ["/healthz", "/readyz", "/other"].map(|path| site.admin(path).status()),
        [200, 200, 404]
    );
    for _ in 0..5 {
        site.get(APP);
    }
    site.wait_for_metric(REQUESTS, &[], 5);
    assert!(site.admin("/metrics").send().header_has("content-type", "text/plain"));
}

#[test]
fn lean_metrics_count_for_each_ingress_and_never_fall() {
    let pod = Backend::named("web");
    let app = Ingress::new("app").paths(&[("/a", "Prefix", "web"), ("/b", "Prefix", "web")]);
    let mut site = Site::serving(&[&pod]).with(app).flag("--metrics-detail=lean").start();
    for (method, path) in [("GET", "a"), ("GET", "b"), ("POST", "b")] {
        site.request(&format!("{APP}{path}")).method(method).send();
    }
    site.apply(Ingress::new("app"));
    site.wait_for_metric("tidegate_requests", &[r#"ingress="app""#, "GET"], 2);
    site.wait_for_metric("tidegate_request_duration_seconds_count", &[r#"ingress="app""#], 3);
    let page = site.admin("/metrics").send().text();
    let own = Vec::from_iter(page.lines().filter(|line| line.contains(r#"ingress="app""#)));
    assert_eq!(own.len(), 2 + 4 * 9 + 2 * 3, "{own:#?}");
    assert!(
        own.iter()
            .all(|line| !line.contains("path=") && !line.contains("host="))
    );
}

#[test]
fn a_lean_histogram_keeps_what_a_removed_canary_counted() {
    let pod = Backend::named("web");
    let canary = Ingress::new("trial").host("app.example.com").to("next");
    let canary = canary
        .annotation("canary", "true")
        .annotation("canary-by-header", "X-Trial");
    let site = Site::serving(&[&pod]).service("next", &[&pod]);
    let mut site = site.with(canary).flag("--metrics-detail=lean").start();
    site.get(APP);
    site.request(APP).header("X-Trial", "always").send();
    site.wait_for_metric(REQUESTS, &[], 2);
    site.delete("Ingress", "trial");
    site.wait_for_metric(REQUESTS, &[], 1);
    assert!(!page(&site).contains("app-next-80"));
    site.wait_for_metric("tidegate_request_duration_seconds_count", &[r#"ingress="app""#], 2);
}
