//! What the access log says, and of which requests.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

/// Sends the request and returns the line that it adds.
#[track_caller]
fn line_for(proxy: &Proxy, bytes: impl AsRef<[u8]>) -> String {
    let mut wire = proxy.request(APP).connect().unwrap();
    wire.send(bytes).unwrap();
    wire.read_response("GET").unwrap();
    proxy.next_stdout_line()
}

/// The lines that requests for `urls` leave, sorted.
fn logged(mut site: Site, urls: &[&str]) -> Vec<String> {
    for url in urls.iter() {
        site.get(&format!("http://{url}"));
    }
    let mut lines: Vec<String> = site.stop().stdout.lines().map(Into::into).collect();
    lines.sort();
    lines
}

#[test]
fn the_default_format_is_that_of_ingress_nginx() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let request = site
        .request("http://app.example.com/a?b=c")
        .header("User-Agent", "curl/8");
    let request = request.header("Authorization", "Basic YW5uOnB3").bytes();
    let line = line_for(&site, &request);
    let (time, seconds) = (r"\[\d\d/[A-Z][a-z]{2}/\d{4}(:\d\d){3} [+-]\d{4}\]", r"\d+\.\d{3}");
    let expected = format!(
        r#"^127\.0\.0\.1 - ann {time} "GET /a\?b=c HTTP/1\.1" 200 8 "-" "curl/8" {} {seconds} \[app-web-80\] \[\] {} 8 {seconds} 200 {}$"#,
        request.len(),
        pod.address,
        pod.last().header("x-request-id").unwrap(),
    );
    assert!(Regex::new(&expected).unwrap().is_match(&line), "{line}");
}

#[test]
fn a_format_reads_the_route_the_tries_and_the_response() {
    let pod = Backend::always(Reply::status(503).header("X-Shard", "7"));
    let format = "$namespace $ingress_name $service_name $service_port $location_path $upstream_status \
                  $upstream_http_x_shard $sent_http_x_shard $cookie_user $arg_page $upstream_cache_status";
    let other = Backend::always(Reply::status(503).header("X-Shard", "7"));
    let spec = json!({"logFormatUpstream": format, "proxyNextUpstream": "http_503"});
    let mut site = Site::serving(&[&pod, &other]).spec(spec).start();
    let request = site
        .request("http://app.example.com/x?page=2")
        .header("Cookie", "user=ann")
        .bytes();
    assert_eq!(line_for(&site, &request), "app app web 80 / 503, 503 7 7 ann 2 -");
    site.set_pods("web", &[]);
    assert_eq!(line_for(&site, &request), "app app web 80 / - - - ann 2 -");
}

#[test]
fn a_format_with_an_unknown_variable_is_not_accepted() {
    let mut site = Site::serving(&[]).start();
    site.configure(json!({"logFormatUpstream": "$staus"}));
    site.wait_for_log(&["spec.logFormatUpstream", "$staus is not a known variable"]);
}

#[test]
fn a_clients_quotes_line_breaks_and_control_bytes_stay_text() {
    let pod = Backend::named("web");
    let format = r#"{"path": "$uri", "agent": "$http_user_agent", "user": "$remote_user", "from": "$http_referer"}"#;
    let mut site = Site::serving(&[&pod])
        .spec(json!({"logFormatUpstream": format}))
        .start();
    // The user is `a`, a line break, an escape and `"`.
    let request = b"GET /%0D%0A%22%1B%7F%5C HTTP/1.1\r\nHost: app.example.com\r\nUser-Agent: \",\t\\\xff\r\n\
                    Authorization: Basic YQobIjpwdw==\r\n\r\n";
    assert_eq!(
        line_for(&site, request),
        r#"{"path": "/\x0D\x0A\x22\x1B\x7F\x5C", "agent": "\x22,\x09\x5C\xFF", "user": "a\x0A\x1B\x22", "from": "-"}"#
    );

    site.configure(json!({"logFormatUpstream": format, "logFormatEscapeJSON": true}));
    let line = line_for(&site, request);
    assert!(!line.contains(['\n', '\r', '\u{1b}', '\t']));
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap(),
        json!({"path": "/\r\n\"\u{1b}\u{7f}\\", "agent": "\",\t\\\u{fffd}", "user": "a\n\u{1b}\"", "from": ""})
    );

    site.configure(json!({"logFormatUpstream": "$uri", "logFormatEscapeJSON": true, "logFormatEscapeNone": true}));
    assert_eq!(line_for(&site, request), "/\\x0D\\x0A\"\u{1b}\u{7f}\\");
}

#[test]
fn auth_subrequests_are_logged_on_request() {
    let (pod, auth) = (Backend::named("web"), Backend::always(Reply::status(204)));
    for (wanted, lines) in [(false, &["200"][..]), (true, &["200", "204"])] {
        let guarded = Ingress::new("app").annotation("auth-url", &format!("http://{}/check", auth.address));
        let spec = json!({"logFormatUpstream": "$status", "enableAuthAccessLog": wanted});
        assert_eq!(
            logged(
                Site::serving(&[&pod]).with(guarded).spec(spec).start(),
                &["app.example.com/"]
            ),
            lines
        );
    }
}

#[test]
fn requests_can_be_left_out() {
    let pod = Backend::named("web");
    let start = |mut spec: Value| {
        spec["logFormatUpstream"] = json!("$request_uri");
        let quiet = Ingress::new("quiet").annotation("enable-access-log", "false");
        let site = Site::serving(&[&pod]).with(Ingress::new("app").annotation("enable-access-log", "true"));
        site.with(quiet).spec(spec).start()
    };
    let urls = [
        "app.example.com/ping",
        "app.example.com/ping?x",
        "app.example.com/static/a",
        "quiet.example.com/quiet",
        "unknown.example.com/unknown",
        "unknown.example.com/healthz",
    ];
    assert_eq!(
        logged(start(json!({"skipAccessLogURLs": ["/ping", "~^/static/"]})), &urls),
        ["/ping?x"]
    );
    assert_eq!(
        logged(start(json!({"enableAccessLogForDefaultBackend": true})), &urls[3..]),
        ["/unknown"]
    );
    for spec in [json!({"disableAccessLog": true}), json!({"disableHTTPAccessLog": true})] {
        assert_eq!(logged(start(spec), &urls), [""; 0]);
    }
}
