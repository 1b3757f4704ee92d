//! Every answer of the proxy's own has its reason in the access log, the error log and the counter.

use std::cell::RefCell;
use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::collector::Collector;
use crate::support::*;

const COUNTER: &str = "tidegate_own_answers_total";
const BASIC: [(&str, &str); 2] = [("auth-type", "basic"), ("auth-secret", "users")];
/// It takes seconds to check a password against it.
const SLOW_HASH: &str = "$2y$13$abcdefghijklmnopqrstuuYx0nOq5nBzJtC8sF1pZ1yGmJ5dP0aKe";

/// A site whose Ingress `app` is changed for each reason, and the reasons that have been seen.
struct Provoker {
    site: Site,
    seen: RefCell<BTreeSet<&'static str>>,
}

fn spec(mut more: Value) -> Value {
    more["logFormatUpstream"] = json!("$status reason=$tidegate_reason;");
    for field in [
        "allowSnippetAnnotations",
        "enableAccessLogForDefaultBackend",
        "useGeoIP2",
    ] {
        more[field] = true.into();
    }
    more
}

fn signed_in(request: Request, credentials: &str) -> Request {
    request.header(
        "Authorization",
        format!("Basic {}", BASE64_STANDARD.encode(credentials)),
    )
}

impl Provoker {
    #[track_caller]
    fn finds<T>(&self, reason: &'static str, provoke: impl FnOnce(&Site) -> T) {
        let _held = provoke(&self.site);
        let label = format!("reason=\"{reason}\"");
        wait_until(&format!("{reason} is counted"), || {
            self.site.metric(COUNTER, &[&label]) > 0.0
        });
        self.site.wait_for_log(&[
            &format!("\"reason\":\"{reason}\""),
            "request_id",
            "\"client\":\"127.0.0.1\"",
        ]);
        // As in ingress-nginx, the health check has no line in the access log.
        if reason != "HealthCheck" {
            self.site.wait_for_stdout(&[&format!("reason={reason};")]);
        }
        self.seen.borrow_mut().insert(reason);
    }

    #[track_caller]
    fn at(&self, reason: &'static str, url: &str) {
        self.finds(reason, |site| site.status(url));
    }

    #[track_caller]
    fn with(&mut self, reason: &'static str, annotations: &[(&str, &str)]) {
        self.site.annotate(annotations);
        self.at(reason, APP);
    }

    #[track_caller]
    fn with_snippet(&mut self, reason: &'static str, snippet: &str) {
        self.with(reason, &[("server-snippet", snippet)]);
    }

    #[track_caller]
    fn with_pod(&mut self, reason: &'static str, pod: Backend) {
        self.site.set_pods("web", &[&pod]);
        self.at(reason, APP);
    }
}

#[test]
fn every_reason_is_logged_and_counted() {
    let (pod, spill, databases) = (Backend::named("web"), TempDir::new().unwrap(), TempDir::new().unwrap());
    let site = Site::serving(&[&pod])
        .spec(spec(json!({"clientBodyTimeout": 1, "blockUserAgents": ["scraper"]})))
        .flag(format!("--spill-dir={}", spill.path().display()))
        .flag(format!("--geoip-dir={}", databases.path().display()))
        .env("TIDEGATE_TRIPWIRES", "sending=/trip");
    let mut provoker = Provoker {
        site: site.start(),
        seen: RefCell::default(),
    };
    of_requests(&mut provoker);
    of_client_certificates(&mut provoker);
    of_scripts_and_redirects(&mut provoker);
    of_guards(&mut provoker);
    of_backends(&mut provoker);
    provoker.site.set_pods("web", &[&pod]);
    of_gateways(&mut provoker);
    of_the_cache(&mut provoker);
    provoker.site.set_pods("web", &[&pod]);
    of_limits(&mut provoker, spill);

    let table = stdout_of(tidegate().args(["reference", "reasons"]));
    let mut unseen: Vec<_> = table.lines().filter_map(|row| row.split('`').nth(1)).collect();
    assert!(unseen.len() > 60);
    // The tests of ModSecurity provoke its reasons. A release has no tripwires.
    unseen.retain(|reason| {
        !provoker.seen.borrow().contains(reason) && !reason.starts_with("Firewall") && *reason != "InternalError"
    });
    assert_eq!(unseen, [""; 0]);
}

fn of_gateways(provoker: &mut Provoker) {
    use gateways::*;
    let (gate, redirect) = (
        Gate::default(),
        json!({"filters": [{"type": "RequestRedirect", "requestRedirect": {}}]}),
    );
    let held = gate.pod();
    provoker.site.set_pods("held", &[&held]);
    provoker.site.apply_all([
        objects::proxy_config("shared", json!({"gatewayAddress": "Shared"})),
        class("tidegate", Some("shared")),
        gateway("edge", [listener("HTTP", 80)]),
    ]);
    for (reason, rule) in [
        ("NoMatchingRule", to("web").and("matches", json!([{"method": "PUT"}]))),
        ("InvalidRule", to("missing")),
        ("FilterRedirect", redirect),
        ("RuleTimeout", to("held").and("timeouts.request", "10ms")),
    ] {
        provoker.site.apply(http_route("routed", rule));
        provoker.at(reason, "http://routed.example.com/held");
    }
    gate.open();
}

fn of_the_cache(provoker: &mut Provoker) {
    let pod = Backend::always(Reply::ok("short").header("Cache-Control", "max-age=600"));
    provoker.site.set_pods("web", &[&pod]);
    provoker.site.annotate(&[("response-cache", "true")]);
    provoker.finds("PreconditionFailed", |site| {
        site.request(APP).header("If-Match", "\"other\"").status()
    });
    provoker.finds("RangeNotSatisfiable", |site| {
        site.request(APP).header("Range", "bytes=99-").status()
    });
}

fn of_requests(provoker: &mut Provoker) {
    let long = "a".repeat(9000);
    provoker.at("MalformedRequest", &format!("{APP}../a"));
    provoker.at("TargetTooLong", &format!("{APP}{long}"));
    provoker.at("HealthCheck", "http://unknown.test/healthz");
    provoker.at("NoDefaultBackend", "http://unknown.test/");
    provoker.finds("HeadersTooLarge", |site| site.request(APP).header("A", &long).status());
    provoker.finds("HeaderBlocked", |site| {
        site.request(APP).header("User-Agent", "scraper").status()
    });
    provoker.finds("PlainHttpOnHttpsPort", |site| Request::new(site.https, APP).status());
    provoker.finds("MethodNotAllowed", |site| site.request(APP).method("TRACE").status());
    let announcing = |site: &Site, name, value| site.request(APP).method("POST").header(name, value).begin();
    provoker.finds("UnknownTransferCoding", |site| {
        announcing(site, "Transfer-Encoding", "gzip, chunked")
    });
    provoker.finds("BodyTooLarge", |site| announcing(site, "Content-Length", "9000000"));
    provoker.finds("BodyTimeout", |site| announcing(site, "Content-Length", "1"));
    provoker.finds("BodyBroken", |site| {
        let mut wire = announcing(site, "Transfer-Encoding", "chunked");
        wire.send("nonsense\r\n").map(|()| wire)
    });
    if cfg!(debug_assertions) && std::env::var_os("TIDEGATE_BINARY").is_none() {
        provoker.at("InternalError", &format!("{APP}trip"));
    }
}

fn of_client_certificates(provoker: &mut Provoker) {
    provoker
        .site
        .apply(objects::secret("ca", &[("ca.crt", &pki::authority_pem("ca"))]));
    provoker.with("ClientCertificateSkipped", &[("auth-tls-secret", "app/ca")]);
    provoker
        .site
        .annotate(&[("auth-tls-secret", "app/ca"), ("auth-tls-match-cn", "CN=ann")]);
    provoker.at("ClientCertificateMissing", SECURE_APP);
    let with = |options| move |site: &Site| site.request(SECURE_APP).tls(options).status();
    let from = |authority| TlsOptions {
        identity: Some(
            pki::Order {
                name: "bob",
                authority,
                ..Default::default()
            }
            .issue(),
        ),
        ..Default::default()
    };
    provoker.finds("SubjectMismatch", with(from("ca")));
    provoker.finds("ClientCertificateRefused", with(from("other")));
    provoker.finds(
        "MisdirectedRequest",
        with(TlsOptions {
            sni: Some("other.test".into()),
            ..Default::default()
        }),
    );
}

fn of_scripts_and_redirects(provoker: &mut Provoker) {
    provoker.with_snippet("SnippetReturn", "return 418;");
    provoker.with_snippet("InternalLocation", "location = / { internal; }");
    provoker.with_snippet("NoProxyPass", "location = / { }");
    provoker.with_snippet("InvalidRewrite", "rewrite ^ $arg_none;");
    provoker.with_snippet("RewriteRedirect", "rewrite ^ /a redirect;");
    provoker.with_snippet("TooManyRewrites", "location = / { rewrite ^ / last; }");
    let directives = json!(["location", "set", "proxy_pass", "proxy_pass_variable_host"]);
    provoker
        .site
        .configure(spec(json!({"allowedSnippetDirectives": directives})));
    provoker.with_snippet(
        "InvalidBackend",
        r#"location = / { set $url "http://a b/"; proxy_pass $url; }"#,
    );
    provoker.with_snippet(
        "UpstreamUnresolved",
        "location = / { set $denied 0.0.0.0:1; proxy_pass http://$denied; }",
    );
    provoker.site.configure(spec(json!({})));
    provoker.with_snippet(
        "ErrorPageRedirect",
        "location = / { error_page 404 https://a.test/; return 404; }",
    );
    provoker.with_snippet(
        "GeoIpDatabaseMissing",
        "if ($geoip2_city_country_code = SE) { return 403; }",
    );
    provoker
        .site
        .annotate(&[("server-snippet", r#"if ($uri ~ "^/(a+)+(?!a)\1$") { return 204; }"#)]);
    provoker.at("RegexTooComplex", &format!("{APP}{}b", "a".repeat(60)));
    provoker.with("HttpsRedirect", &[("force-ssl-redirect", "true")]);
    provoker.with("AppRootRedirect", &[("app-root", "/a")]);
    provoker.with("AnnotatedRedirect", &[("permanent-redirect", "https://a.test/")]);
    provoker
        .site
        .annotate(&[("enable-cors", "true"), ("from-to-www-redirect", "true")]);
    provoker.finds("CorsPreflight", |site| {
        site.request(APP)
            .method("OPTIONS")
            .header("Origin", "https://a.test")
            .status()
    });
    provoker.at("WwwRedirect", "http://www.app.example.com/");
    provoker
        .site
        .apply(Ingress::new("folder").paths(&[("/a/", "Prefix", "web")]));
    provoker.at("SlashRedirect", "http://folder.example.com/a");
}

fn of_guards(provoker: &mut Provoker) {
    provoker.with("RouteClosed", &[("allowlist-source-range", "nonsense")]);
    provoker.with("AddressDenied", &[("allowlist-source-range", "192.0.2.0/24")]);
    provoker.site.annotate(&[]);
    if !cfg!(feature = "waf") {
        provoker.site.configure(spec(
            json!({"enableModsecurity": true, "defaultBackendService": "app/web"}),
        ));
        provoker.at("FirewallUnavailable", "http://unknown.test/");
        provoker.site.configure(spec(json!({})));
    }
    let refused = Ingress::new("refused")
        .host("app.example.com")
        .paths(&[("/admin", "Prefix", "web")]);
    provoker.site.apply(
        refused
            .annotation("allowlist-source-range", "192.0.2.0/24")
            .annotation("configuration-snippet", "{"),
    );
    provoker.at("PathFenced", &format!("{APP}admin"));

    provoker.site.apply(objects::secret(
        "users",
        &[("auth", &format!("ann:{{PLAIN}}secret\nslow:{SLOW_HASH}"))],
    ));
    provoker.with("PasswordMissing", &BASIC);
    provoker.finds("PasswordWrong", |site| {
        signed_in(site.request(APP), "ann:guess").status()
    });

    let server = Backend::replying(|request| Reply::status(request.target()[1..].parse().unwrap()));
    let url = |status| format!("http://{}/{status}", server.address);
    provoker.with("AuthDenied", &[("auth-url", &url(401))]);
    provoker.with("AuthFailed", &[("auth-url", &url(500))]);
    provoker.with(
        "SignInRedirect",
        &[("auth-url", &url(401)), ("auth-signin", "https://a.test/")],
    );
}

fn of_backends(provoker: &mut Provoker) {
    let ca = ("proxy-ssl-secret", "app/ca");
    provoker.with(
        "UpstreamTlsUnusable",
        &[
            ("backend-protocol", "HTTPS"),
            ca,
            ("proxy-ssl-protocols", "TLSv1.2"),
            ("proxy-ssl-ciphers", "RC4"),
        ],
    );
    let named = "location @again { proxy_pass http://upstream_balancer; }";
    provoker.site.annotate(&[
        ("proxy-connect-timeout", "1"),
        ("proxy-read-timeout", "1"),
        ("proxy-next-upstream", "off"),
        ("server-snippet", named),
    ]);
    provoker.with_pod("UpstreamUnreachable", Backend::dead());
    provoker.with_pod("UpstreamConnectTimeout", Backend::unreachable());
    provoker.with_pod(
        "UpstreamTimeout",
        Backend::scripted(|wire| wire.read_request().and_then(|_| wire.read_request()).map(drop)),
    );
    provoker.with_pod("UpstreamBroken", Backend::always(Reply::hang_up()));
    provoker.with_pod(
        "UpstreamInvalid",
        Backend::scripted(|wire| wire.read_request().and_then(|_| wire.send("nonsense\r\n\r\n"))),
    );
    let redirecting = |target| Backend::always(Reply::ok("").header("X-Accel-Redirect", target));
    provoker.with_pod("NoRoute", redirecting("/../a"));
    provoker.with_pod("UnknownNamedLocation", redirecting("@none"));
    let pod = redirecting("@again");
    provoker.site.set_pods("web", &[&pod]);
    provoker.finds("BodyNotKept", |site| site.request(APP).post(vec![0; 500_000]).status());
    provoker
        .site
        .annotate(&[("custom-http-errors", "418"), ("default-backend", "errors")]);
    let errors = Backend::named("errors");
    provoker.site.set_pods("errors", &[&errors]);
    provoker.with_pod("UpstreamIntercepted", Backend::always(Reply::status(418)));
    provoker.site.set_pods("web", &[]);
    provoker.with("NoEndpoints", &[]);
}

fn of_limits(provoker: &mut Provoker, spill: TempDir) {
    provoker
        .site
        .annotate(&[("limit-rpm", "1"), ("limit-burst-multiplier", "1")]);
    provoker.finds("RateLimited", |site| [(); 4].map(|()| site.status(APP)));
    provoker
        .site
        .annotate(&[("global-rate-limit", "1"), ("global-rate-limit-window", "1h")]);
    provoker.finds("GlobalRateLimited", |site| [(); 4].map(|()| site.status(APP)));
    provoker.site.configure(spec(json!({"blockCIDRs": ["127.0.0.0/8"]})));
    provoker.with("AddressBlocked", &[]);

    provoker.site.configure(spec(
        json!({"spillBudget": "16Mi", "memoryBudget": "16Mi", "proxyBodySize": 0}),
    ));
    // HTTP/1.0 needs the length first, so the body cannot be streamed.
    provoker.site.annotate(&[("proxy-http-version", "1.0")]);
    let upload = |size| move |site: &Site| site.request(APP).post(vec![0; size]).chunked().status();
    provoker.finds("SpillShareExceeded", upload(16 << 20));
    drop(spill);
    provoker.finds("SpillFailed", upload(1 << 20));

    let hung = Backend::unreachable();
    provoker.site.set_pods("web", &[&hung]);
    let flood = |site: &Site| [(); 8].map(|()| hogs::requests(&site.request(SECURE_APP)));
    provoker.site.annotate(&[("limit-connections", "1")]);
    provoker.finds("ConnectionLimited", |site| [(); 2].map(|()| site.request(APP).begin()));
    provoker.site.annotate(&[]);
    provoker.finds("MemoryShareExceeded", flood);
    provoker.site.configure(spec(json!({})));
    provoker.site.limit_descriptors(Some(512));
    wait_until("the budget follows the limit", || {
        provoker.site.metric("tidegate_connection_budget_descriptors", &[]) < 512.0
    });
    provoker.finds("ConnectionShareExceeded", flood);
    provoker.site.limit_descriptors(None);
    wait_until("the budget follows the limit", || {
        provoker.site.metric("tidegate_connection_budget_descriptors", &[]) > 512.0
    });

    // The guesses keep their connections for minutes, so this comes last.
    provoker.site.annotate(&BASIC);
    provoker.finds("PasswordQueueFull", |site| {
        [(); 300].map(|()| signed_in(site.request(APP), "slow:guess").begin())
    });
}

#[test]
fn an_error_page_or_a_standby_keeps_the_first_reason() {
    let (dead, pages) = (Backend::dead(), Backend::always(Reply::status(502)));
    let app = Ingress::new("app")
        .annotation("custom-http-errors", "502")
        .annotation("default-backend", "pages");
    let mut site = Site::serving(&[&dead])
        .spec(spec(json!({})))
        .service("pages", &[&dead])
        .with(app)
        .start();
    assert_eq!(site.status(APP), 502);
    site.wait_for_stdout(&["502 reason=UpstreamUnreachable;"]);
    site.set_pods("pages", &[&pages]);
    site.set_pods("web", &[]);
    assert_eq!(site.status(APP), 502);
    site.wait_for_stdout(&["502 reason=NoEndpoints;"]);
    site.set_pods("pages", &[&dead]);
    site.annotate(&[
        ("custom-http-errors", "403"),
        ("default-backend", "pages"),
        ("denylist-source-range", "127.0.0.0/8"),
    ]);
    site.status(APP);
    wait_until("the denial is counted", || site.metric(COUNTER, &["Denied"]) == 1.0);
}

#[test]
fn a_fence_names_the_refused_ingress() {
    let pod = Backend::named("web");
    let refused = Ingress::new("admin")
        .host("app.example.com")
        .paths(&[("/admin", "Prefix", "web")])
        .annotation("allowlist-source-range", "192.0.2.0/24")
        .annotation("configuration-snippet", "content_by_lua_block {}");
    let site = Site::serving(&[&pod]).with(refused).start();
    assert_eq!(site.status("http://app.example.com/admin"), 503);
    site.wait_for_metric(COUNTER, &[r#"reason="PathFenced""#, r#"ingress="admin""#], 1);
    site.wait_for_log(&["PathFenced", "app/admin"]);
}

#[test]
fn a_flood_of_one_answer_hides_no_other_and_is_counted_in_full() {
    let (collector, pod) = (Collector::start(), Backend::named("web"));
    let fields = collector.spec(spec(json!({"enableOpentelemetry": true})));
    let mut site = Site::serving(&[&pod])
        .with(Ingress::new("noisy").to("none"))
        .with(Ingress::new("quiet").to("none"))
        .spec(fields)
        .start();
    let noisy = site.request("http://noisy.example.com/");
    let mut wire = noisy.connect().unwrap();
    for _ in 0..500 {
        assert_eq!(noisy.send_on(&mut wire).unwrap().status(), 503);
    }
    let quiet = site
        .request("http://quiet.example.com/cart?token=sesame")
        .header("X-Request-ID", "4711");
    quiet.send_on(&mut wire).unwrap();
    site.wait_for_log(&[
        "ERROR",
        "NoEndpoints",
        r#""ingress":"app/quiet""#,
        r#""request_id":"4711""#,
        r#""path":"/cart""#,
    ]);
    site.wait_for_metric(
        COUNTER,
        &[r#"ingress="noisy""#, r#"namespace="app""#, r#"reason="NoEndpoints""#],
        500,
    );
    assert_eq!(
        collector.request("/cart").attribute("tidegate.reason").unwrap(),
        "NoEndpoints"
    );

    assert_eq!(site.status(APP), 200);
    site.wait_for_stdout(&["200 reason=-;"]);
    assert_eq!(site.request(APP).header("Content-Length", "x").status(), 400);
    site.wait_for_metric(COUNTER, &[r#"reason="MalformedRequest""#], 1);
    site.delete("Ingress", "noisy");
    assert_eq!(site.metric(COUNTER, &[r#"ingress="noisy""#]), 0.0);
    let exit = site.stop();
    assert!((5..100).contains(&exit.lines_with(r#""ingress":"app/noisy""#)) && !exit.stderr.contains("sesame"));
}
