//! Headers that are added, hidden, dropped or limited.

use serde_json::json;

use crate::support::*;

#[test]
fn global_headers_are_added_and_hidden() {
    let pod = Backend::always(
        Reply::ok("")
            .header("X-Powered-By", "php")
            .header("X-Frame-Options", "SAMEORIGIN"),
    );
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(site.get(APP).header("x-powered-by"), Some("php"));
    site.configure(json!({
        "addHeaders": {"X-Frame-Options": "DENY", "X-Served-For": "$host"},
        "proxySetHeaders": {"X-Edge": "at $scheme://$host"},
        "hideHeaders": ["x-powered-by"],
    }));
    let response = site.request(APP).header("X-Edge", "forged").send();
    assert_eq!(response.header_values("x-frame-options"), ["DENY"]);
    assert_eq!(response.header("x-served-for"), Some("app.example.com"));
    assert_eq!(response.header("x-powered-by"), None);
    assert_eq!(pod.last().header_values("x-edge"), ["at http://app.example.com"]);
    assert_eq!(
        site.get("http://unknown.example.com/").header("x-frame-options"),
        Some("DENY")
    );
}

#[test]
fn a_decoded_line_break_never_reaches_a_header() {
    let pod = Backend::named("web");
    let spec = json!({"addHeaders": {"X-Path": "$uri"}, "proxySetHeaders": {"X-Path": "$uri"}});
    let site = Site::serving(&[&pod]).spec(spec).start();
    let response = site.get(&format!("{APP}a%0d%0aX-Injected:%20yes"));
    assert!(
        pod.received()
            .iter()
            .chain([&response])
            .all(|message| message.header("x-injected").is_none())
    );
    assert_eq!(site.get(&format!("{APP}plain")).header("x-path"), Some("/plain"));
}

#[test]
fn custom_headers_follow_their_config_map_and_the_allow_list() {
    let pod = Backend::named("web");
    let headers = |name, value: &str| objects::config_map(name, json!({"X-Team": value}));
    let mut site = Site::serving(&[&pod])
        .with(headers("headers", "red"))
        .with(headers("other/headers", "far"))
        .start();
    site.annotate(&[("custom-headers", "app/headers")]);
    assert_eq!(site.status(APP), 503);
    site.wait_for_log(&["app/app", "X-Team", "globalAllowedResponseHeaders"]);

    site.configure(json!({"globalAllowedResponseHeaders": ["X-Team"]}));
    assert_eq!(site.get(APP).header("x-team"), Some("red"));
    site.apply(headers("headers", "$host"));
    assert_eq!(site.get(APP).header("x-team"), Some("$host"));
    for bad in ["", "a\r\nb", "é"] {
        site.apply(headers("headers", bad));
        assert_eq!(site.status(APP), 503, "{bad:?}");
    }
    site.annotate(&[("custom-headers", "other/headers")]);
    assert_eq!(site.status(APP), 503);
    site.configure(json!({"globalAllowedResponseHeaders": ["X-Team"], "allowCrossNamespaceResources": true}));
    assert_eq!(site.get(APP).header("x-team"), Some("far"));
    site.delete("ConfigMap", "other/headers");
    assert_eq!(site.status(APP), 503);
}

#[test]
fn a_request_id_is_made_only_when_none_came() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let id = |request: Request| {
        request.send();
        pod.last().header("x-request-id").map(str::to_owned)
    };
    assert_ne!(id(site.request(APP)).unwrap(), id(site.request(APP)).unwrap());
    assert_eq!(id(site.request(APP).header("X-Request-ID", "mine")).unwrap(), "mine");
    site.configure(json!({"generateRequestID": false}));
    assert_eq!(id(site.request(APP)), None);
}

#[test]
fn headers_with_odd_names_are_dropped_unless_allowed() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for (spec, passed) in [
        (json!({}), [false, false]),
        (json!({"enableUnderscoresInHeaders": true}), [true, false]),
        (json!({"ignoreInvalidHeaders": false}), [true, true]),
    ] {
        site.configure(spec.clone());
        assert_eq!(site.request(APP).header("X_Under", 1).header("X.Dot", 1).status(), 200);
        assert_eq!(
            ["x_under", "x.dot"].map(|name| pod.last().header(name).is_some()),
            passed,
            "{spec}"
        );
    }
}

#[test]
fn header_size_is_limited_by_line_and_in_all() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let statuses = |site: &Site| {
        let lines = |count, size| {
            (0..count).fold(site.request(APP), |all, n| {
                all.header(&format!("X-{n}"), "x".repeat(size))
            })
        };
        let long_target = site.request(&format!("{APP}{}", "x".repeat(9000)));
        [lines(3, 7000), lines(1, 9000), lines(6, 7000), long_target].map(|request| request.status())
    };
    assert!(
        matches!(statuses(&site), [200, 400, 400 | 431, 414]),
        "{:?}",
        statuses(&site)
    );
    site.configure(json!({"largeClientHeaderBuffers": "4 16k"}));
    assert_eq!(statuses(&site), [200; 4]);
    let request = site
        .request(SECURE_APP)
        .header("x-one", "x".repeat(15_000))
        .header("x-two", "x".repeat(15_000));
    assert_eq!(Http2::connect(&request).send(&request).status(), 200);
}

#[test]
fn many_small_headers_pass() {
    let pod = Backend::always((0..150).fold(Reply::ok(""), |reply, n| reply.header("Set-Cookie", format!("c{n}=1"))));
    let site = Site::serving(&[&pod]).start();
    let response = (0..150)
        .fold(site.request(APP), |request, n| request.header("X-Many", n))
        .send();
    assert_eq!(response.status(), 200);
    assert_eq!(
        (
            pod.last().header_values("x-many").len(),
            response.header_values("set-cookie").len()
        ),
        (150, 150)
    );
}

#[test]
fn a_server_header_is_sent_only_when_asked_for() {
    let pod = Backend::always(Reply::ok("").header("Server", "gunicorn"));
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(site.get(APP).header("server"), None);
    site.configure(json!({"serverTokens": true}));
    assert!(site.get(APP).header_has("server", "tidegate"));
    site.configure(json!({"serverTokens": true, "allowBackendServerHeader": true}));
    assert_eq!(site.get(APP).header_values("server"), ["gunicorn"]);
}

#[test]
fn the_original_target_and_host_can_be_passed_on() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"proxyAddOriginalURIHeader": true, "forwardedHostHeader": "X-Edge-Host"}));
    site.request(&format!("{APP}a/../b?c"))
        .header("X-Edge-Host", "edge.example.com")
        .send();
    assert_eq!(pod.last().header("x-original-uri"), Some("/a/../b?c"));
    assert_eq!(pod.last().header("x-original-forwarded-host"), Some("edge.example.com"));
}

#[test]
fn the_redirect_that_adds_a_slash_can_be_relative() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(Ingress::new("app").paths(&[("/docs/", "Prefix", "web")]))
        .start();
    let location = |site: &Site| site.get(&format!("{APP}docs?a")).header("location").unwrap().to_owned();
    assert_eq!(location(&site), "http://app.example.com/docs/?a");
    site.configure(json!({"relativeRedirects": true}));
    assert_eq!(location(&site), "/docs/?a");
    site.configure(json!({}));
    site.annotate(&[("relative-redirects", "true")]);
    assert_eq!(location(&site), "/docs/?a");
}

#[test]
fn header_names_are_capitalised_unless_their_case_is_preserved() {
    fn raw_head(wire: &mut Wire) -> std::io::Result<String> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(wire.read_bytes(1)?);
        }
        Ok(String::from_utf8_lossy(&head).into_owned())
    }
    let pod = Backend::scripted(|wire| {
        let spelling = raw_head(wire)?
            .lines()
            .find_map(|line| line.strip_suffix(": ask").map(String::from));
        wire.send(format!(
            "HTTP/1.1 204 No Content\r\nETag: {}\r\nConnection: close\r\n\r\n",
            spelling.unwrap()
        ))
    });
    let mut site = Site::serving(&[&pod]).start();
    let answer = |site: &Site| raw_head(&mut site.request(APP).header("SOAPAction", "ask").begin()).unwrap();
    assert!(answer(&site).contains("\r\nEtag: Soapaction\r\n"));
    site.configure(json!({"preserveHeaderCase": true}));
    assert!(answer(&site).contains("\r\nETag: SOAPAction\r\n"));
}
