//! Requests and responses through the engine.

use std::sync::Arc;
use std::thread;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::RwLock;

use super::*;

const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

fn counted(site: &Site, outcome: &str) -> f64 {
    site.metric(
        "tidegate_waf_requests_total",
        &[r#"ingress="app""#, &format!(r#"outcome="{outcome}""#)],
    )
}

#[test]
fn by_default_it_only_detects() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    site.annotate(&[
        ON,
        ("enable-owasp-core-rules", "true"),
        ("modsecurity-transaction-id", "$http_x_trace"),
    ]);
    assert_eq!(
        [
            site.request(INJECTION).header("X-Trace", "../a\"b").status(),
            site.status(APP)
        ],
        [200, 200]
    );
    site.wait_for_log(&["ModSecurity detected", "942100", "SQL Injection", ".._a_b"]);
    wait_until("both are counted", || {
        [counted(&site, "detected"), counted(&site, "passed")] == [1.0, 1.0]
    });
    site.wait_for_metric("tidegate_waf_rule_hits_total", &[r#"rule="942100""#], 1);
    site.annotate(&[]);
    assert!(!site.admin("/metrics").send().text().contains("waf_"));
}

#[test]
fn an_injection_is_blocked_wherever_it_is_and_ordinary_traffic_passes() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    block_with(&mut site, "");
    let post = |kind: &str, body: &str| site.request(APP).header("Content-Type", kind).post(body);
    let attacks = [
        site.request(INJECTION),
        post(FORM.1, "q=<script>alert(1)</script>"),
        post(FORM.1, &format!("a={}&q=1'+OR+'1'='1'+--+", "b".repeat(100_000))).chunked(),
        post("application/json", r#"{"user": {"name": "1' OR '1'='1' -- "}}"#),
        post("text/xml", "<a>1' OR '1'='1' -- </a>"),
    ];
    assert_eq!(attacks.map(|attack| attack.status()), [403; 5]);
    let secure = site
        .request(SECURE_APP)
        .header(FORM.0, FORM.1)
        .post("q=<script>alert(1)</script>");
    assert_eq!(Http2::connect(&secure).send(&secure).status(), 403);
    assert_eq!(post("application/json", "{").status(), 400);
    assert_eq!(pod.requests(), 0);
    site.wait_for_log(&["ModSecurity blocked", "949110"]);
    wait_until("they are counted", || counted(&site, "blocked") == 7.0);

    let long = format!("note={}", "word+".repeat(10_000));
    for (kind, body) in [
        (FORM.1, "name=Ada"),
        ("application/json", r#"{"name": "Ada"}"#),
        (FORM.1, &long),
    ] {
        assert_eq!(post(kind, body).send().text(), "from web");
        assert_eq!(pod.last().text(), body);
    }
    assert!(site.request(APP).upgrade().echoes());
    assert_eq!(site.status(&INJECTION.replace("app.", "other.")), 200);
}

#[test]
fn rules_see_the_bytes_that_the_backend_gets() {
    let pod = Backend::scripted(|wire| {
        let leak: &[u8] = if wire.read_request()?.target() == "/leak" {
            b"\xE9"
        } else {
            b"\xE8"
        };
        wire.send(
            [
                b"HTTP/1.1 204 No Content\r\nConnection: close\r\nX-Name: caf",
                leak,
                b"\r\n\r\n",
            ]
            .concat(),
        )
    });
    let mut site = start(&pod).start();
    let rules = r#"SecRule REQUEST_HEADERS:X-Name|ARGS "@streq 636166e9" "id:1,phase:2,t:hexEncode,deny,status:406"
                   SecRule RESPONSE_HEADERS:X-Name "@streq 636166e9" "id:2,phase:3,t:hexEncode,deny,status:502"
                   SecRule ARGS "@streq 610062" "id:3,phase:2,t:hexEncode,deny,status:409"
                   SecRule REQUEST_HEADERS:X-Name "@contains tea" "id:4,phase:1,deny,status:418,logdata:%{MATCHED_VAR}""#;
    // Each `~` stands for `bytes`.
    let status = |site: &Site, request: Request, bytes: &[u8]| {
        let mut wire = site.request(APP).connect().unwrap();
        wire.send(
            request
                .bytes()
                .split(|byte| *byte == b'~')
                .collect::<Vec<_>>()
                .join(bytes),
        )
        .unwrap();
        wire.read_response("GET").unwrap().status()
    };
    site.annotate(&[ON, ("modsecurity-snippet", &blocking(rules))]);
    let named = |name: &str| site.request(APP).header("X-Name", name);
    assert_eq!(
        [b"\xE9", b"\xE8"].map(|byte| status(&site, named("caf~"), byte)),
        [406, 204]
    );
    assert_eq!(status(&site, named("tea~"), b"\xFF"), 418);
    assert_eq!(
        ["leak", "?q=caf%E9", "?q=a%00b"].map(|end| site.status(&format!("{APP}{end}"))),
        [502, 406, 409]
    );
    let form = |body: &[u8]| site.request(APP).header(FORM.0, FORM.1).post(body).status();
    assert_eq!([form(b"q=caf\xE9"), form(b"q=a\0b"), form(b"q=a\0c")], [406, 409, 204]);

    block_with(&mut site, "");
    let cookie = site.request(APP).header("Cookie", "a=~");
    assert_eq!(
        [&b"\xBCscript\xBE"[..], b"caf\xE9"].map(|value| status(&site, cookie.clone(), value)),
        [403, 204]
    );
    site.wait_for_log(&["ModSecurity blocked", "941310"]);
}

#[test]
fn trailers_do_not_pass_uninspected() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let slice = objects::slice_at("web", 0, listener.local_addr().unwrap(), json!({"ready": true}));
    // A pod that speaks HTTP/2, and answers 202 to a request with trailers.
    runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let service = service_fn(async |request: http::Request<Incoming>| {
                let has_trailers = request.collect().await.unwrap().trailers().is_some();
                http::Response::builder()
                    .status(if has_trailers { 202 } else { 200 })
                    .body(String::new())
            });
            tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service));
        }
    });
    let mut site = Site::serving(&[]).with(slice).start();
    for (is_on, status) in [("false", 202), ("true", 200)] {
        site.annotate(&[(ON.0, is_on), ("backend-protocol", "GRPC")]);
        let mut wire = site.request(APP).connect().unwrap();
        wire.send(head(
            "POST / HTTP/1.1",
            &[("Host", "app.example.com"), ("Transfer-Encoding", "chunked")],
        ))
        .unwrap();
        wire.send("1\r\na\r\n0\r\nX-Late: unseen\r\n\r\n").unwrap();
        assert_eq!(wire.read_response("POST").unwrap().status(), status);
    }
}

#[test]
fn an_escaped_question_mark_hides_nothing() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let rules = r#"SecRule REQUEST_FILENAME "@endsWith .png" "id:1,phase:1,pass,nolog,ctl:ruleEngine=Off"
                   SecRule REQUEST_BASENAME "@streq secret" "id:2,phase:1,deny,status:406"
                   SecRule REQUEST_URI "@contains <?php" "id:3,phase:1,deny,status:409"
                   SecRule REQUEST_URI_RAW "@beginsWith /raw%3F" "id:4,phase:1,deny,status:410""#;
    block_with(&mut site, rules);
    for (target, status) in [
        ("a%3F/secret", 406),
        ("a%3f/secret?b", 406),
        ("%3C%3Fphp", 409),
        ("raw%3F", 410),
        ("a%3F/.git/config", 403),
        ("what%3F/now?a=%3F", 200),
    ] {
        assert_eq!(site.status(&format!("{APP}{target}")), status, "{target}");
    }
    assert_eq!((pod.requests(), pod.last().target()), (1, "/what%3F/now?a=%3F"));
    let post = |path: &str| {
        site.request(&format!("{APP}{path}"))
            .header(FORM.0, FORM.1)
            .post("q=<script>alert(1)</script>")
    };
    assert_eq!([post("a.png").status(), post("a.png%3F/form").status()], [200, 403]);
}

#[test]
fn a_body_past_the_limit_is_rejected_or_inspected_in_part() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    for (action, status) in [("Reject", 403), ("ProcessPartial", 200)] {
        let rules = format!("SecRuleEngine On\nSecRequestBodyLimit 1000\nSecRequestBodyLimitAction {action}");
        site.annotate(&[ON, ("modsecurity-snippet", &rules), ("proxy-request-buffering", "off")]);
        assert_eq!(site.request(APP).post(vec![b'a'; 500_000]).status(), status);
    }
    assert_eq!((pod.requests(), pod.last().body.len()), (1, 500_000));
}

#[test]
fn responses_are_inspected() {
    let pod = Backend::replying(|request| match request.target() {
        "/header" => Reply::ok("fine").header("X-Leak", "yes"),
        "/large" => Reply::ok("fine ".repeat(200_000)).header("Content-Type", "text/plain"),
        target => Reply::ok(target).header("Content-Type", "text/plain"),
    });
    let mut site = start(&pod).start();
    let rules = r#"SecRule RESPONSE_HEADERS:X-Leak "@streq yes" "id:1,phase:3,deny,status:502"
                   SecRule RESPONSE_BODY "@contains secret" "id:2,phase:4,deny""#;
    block_with(&mut site, rules);
    assert_eq!(site.status(&format!("{APP}header")), 502);
    assert!(site.request(&format!("{APP}secret")).try_send().is_err());
    assert_eq!(site.get(&format!("{APP}open")).text(), "/open");
    assert_eq!(site.get(&format!("{APP}large")).body.len(), 1_000_000);
    site.annotate(&[ON, ("proxy-buffering", "on"), ("modsecurity-snippet", &blocking(rules))]);
    assert!(site.request(&format!("{APP}secret")).try_send().is_err());
    assert_eq!(site.get(&format!("{APP}open")).text(), "/open");
}

#[test]
fn a_request_that_an_error_page_passes_on_is_inspected_whole() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let detour = "if ($uri = /in) { return 418; }\nerror_page 418 = /out?$args;";
    let rules = blocking(r#"SecRule ARGS "@streq bad" "id:1,phase:2,deny""#);
    site.annotate(&[ON, ("modsecurity-snippet", &rules), ("configuration-snippet", detour)]);
    assert_eq!(
        ["bad", "good"].map(|value| site.status(&format!("{APP}in?a={value}"))),
        [403, 200]
    );
    assert_eq!((pod.requests(), pod.last().target()), (1, "/out?a=good"));
}

#[test]
fn an_engine_that_is_off_holds_no_body() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    site.annotate(&[
        ON,
        ("modsecurity-snippet", "SecRuleEngine Off"),
        ("proxy-body-size", "0"),
    ]);
    assert_eq!(site.request(APP).post(vec![b'a'; 65 << 20]).status(), 200);
}

#[test]
fn one_ingress_cannot_take_all_the_room_for_bodies() {
    let gate = Arc::new(RwLock::new(()));
    let held = gate.clone();
    let pod = Backend::replying(move |request| {
        drop((request.target() == "/held").then(|| held.read()));
        Reply::ok("")
    });
    let rules = "SecRuleEngine On\nSecRequestBodyAccess Off";
    let annotations = [ON, ("modsecurity-snippet", rules), ("proxy-body-size", "0")];
    let other = annotations.iter().fold(Ingress::new("other"), |ingress, (key, value)| {
        ingress.annotation(key, value)
    });
    let mut site = start(&pod).with(other).start();
    site.annotate(&annotations);
    let upload = |url: &str| site.request(url).post(vec![b'a'; 7 << 20]).status();
    thread::scope(|scope| {
        let shut = gate.write();
        let mut held = Vec::new();
        let refused = loop {
            let next = scope.spawn(|| upload(&format!("{APP}held")));
            wait_until("it is held or refused", || {
                pod.requests() > held.len() || next.is_finished()
            });
            if next.is_finished() || held.len() == 50 {
                break next;
            }
            held.push(next);
        };
        let of_other = upload(OTHER);
        drop(shut);
        assert_eq!([refused.join().unwrap(), of_other], [503, 200]);
        assert!(held.len() >= 8, "only {} fit", held.len());
        assert!(held.into_iter().all(|each| each.join().unwrap() == 200));
    });
    site.wait_for_log(&["cannot inspect", "share of memory"]);
    wait_until("the room is given back", || upload(APP) == 200);
}

#[test]
fn a_denial_can_redirect_and_holds_for_what_a_snippet_answers() {
    let (pod, pages) = (
        Backend::named("web"),
        Backend::always(Reply::status(403).body("our page")),
    );
    let mut site = start(&pod).service("pages", &[&pages]).start();
    let rules = r#"SecRuleEngine On
                   SecRule REMOTE_ADDR "@ipMatch 127.0.0.9" "id:1,phase:1,deny,msg:\'not you\'"
                   SecRule ARGS:go "@streq away" "id:2,phase:1,status:302,redirect:https://example.com/""#;
    site.annotate(&[
        ON,
        ("modsecurity-snippet", rules),
        ("configuration-snippet", "return 200 inside;"),
        ("custom-http-errors", "403"),
        ("default-backend", "pages"),
    ]);
    assert_eq!(
        [site.get(APP).text(), site.request(APP).from("127.0.0.9").send().text()],
        ["inside", "our page"]
    );
    assert_eq!(
        site.get(&format!("{APP}?go=away")).header("Location"),
        Some("https://example.com/")
    );
}

#[test]
fn a_full_queue_refuses_and_skips_nothing() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    block_with(&mut site, "");
    let arguments: String = (0..40).map(|at| format!("&a{at}=some+words")).collect();
    let attack = site.request(&format!("{}{arguments}", INJECTION.replace("http:", "https:")));
    let flood = || {
        let client = Http2::connect(&attack);
        let begun: Vec<_> = (0..100).map(|_| client.begin(&attack).unwrap()).collect();
        begun
            .into_iter()
            .map(|response| client.finish(response).unwrap().status())
            .collect::<Vec<_>>()
    };
    let statuses = thread::scope(|scope| {
        let clients: Vec<_> = (0..8).map(|_| scope.spawn(flood)).collect();
        assert_eq!(site.status(OTHER), 200);
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap())
            .collect::<Vec<_>>()
    });
    let refused = statuses.iter().filter(|status| **status == 503).count();
    assert!(
        refused > 0 && statuses.iter().all(|status| [403, 503].contains(status)),
        "{statuses:?}"
    );
    assert_eq!(pod.requests(), 1);
    wait_until("the refusals are counted", || {
        counted(&site, "refused") == refused as f64
    });
    assert_eq!(site.status(APP), 200);
}

#[test]
fn a_denial_has_its_reason() {
    let pod = Backend::named("web");
    let site = start(&pod).with(guarded("app", &deny_word("attack"))).start();
    site.wait_for_status(&format!("{APP}?a=attack"), 418);
    site.wait_for_metric("tidegate_own_answers_total", &[r#"reason="FirewallDenied""#], 1);
    site.wait_for_log(&["FirewallDenied", "request_id", "app/app"]);
}
