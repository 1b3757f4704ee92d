//! `auth-url` and `globalAuthURL`.

use serde_json::json;

use super::*;

/// Lets in the cookie `good`, and always renews it.
fn auth_server() -> Backend {
    Backend::replying(|request| {
        let reply = match request.header("cookie") {
            Some("good") => Reply::status(200)
                .header("X-User", "ann")
                .header("X-Groups", "a")
                .header("X-Groups", "b"),
            _ => Reply::status(401),
        };
        reply.header("Set-Cookie", "renewed=1")
    })
}

#[test]
fn the_auth_server_decides_over_http2_and_for_upgrades() {
    let (pod, auth) = (Backend::named("web"), auth_server());
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[("auth-url", &url_of(&auth))]);
    let (anonymous, known) = (
        site.request(SECURE_APP),
        site.request(SECURE_APP).header("Cookie", "good"),
    );
    assert_eq!(
        [
            status_over_both(&anonymous),
            status_over_both(&known.clone().post("body"))
        ],
        [401, 200]
    );
    let asked = auth.last();
    assert_eq!(
        (asked.method(), asked.header("x-original-method"), asked.body.len()),
        ("GET", Some("POST"), 0)
    );
    assert_eq!(
        (asked.header("x-original-url"), pod.last().text().as_str()),
        (Some(SECURE_APP), "body")
    );

    assert_eq!(
        anonymous
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .status(),
        401
    );
    assert!(known.upgrade().echoes());
    assert_eq!(auth.last().header("upgrade"), None);
}

#[test]
fn a_client_supplies_no_header_that_the_proxy_or_the_auth_server_sets() {
    let (pod, auth) = (Backend::named("web"), auth_server());
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[
        ("auth-url", &url_of(&auth)),
        ("auth-response-headers", "X-User, X-Groups, X-Role"),
    ]);
    let for_backend = ["X-User", "x-user", "X_User", "X-Role", "X-Role"];
    let for_auth = [
        "X-Original-URL",
        "X-Original-Method",
        "X-Real-IP",
        "X-Forwarded-For",
        "X-Auth-Request-Redirect",
    ];
    let request = site.request(SECURE_APP).header("Cookie", "good");
    let request = for_backend
        .iter()
        .chain(&for_auth)
        .fold(request, |request, name| request.header(name, "forged"));
    assert_eq!(status_over_both(&request), 200);
    assert_eq!(request.header("Connection", "X-User").status(), 200);
    for seen in pod.received() {
        let values = ["x-user", "x_user", "x-role", "x-groups"].map(|name| seen.header_values(name));
        assert_eq!(values, [vec!["ann"], vec![], vec![], vec!["a, b"]]);
    }
    for asked in auth.received() {
        assert!(
            for_auth
                .iter()
                .all(|name| !asked.header_values(&name.to_lowercase()).contains(&"forged")),
            "{:?}",
            asked.headers
        );
    }
}

#[test]
fn only_a_success_lets_a_request_in() {
    let pod = Backend::named("web");
    let auth = Backend::replying(|request| match request.header("x-answer").unwrap().parse() {
        Ok(status) => Reply::status(status)
            .header("Location", "/elsewhere")
            .body("the auth server's own page"),
        Err(_) => Reply::hang_up(),
    });
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[("auth-url", &url_of(&auth))]);
    for (answer, status) in [
        ("302", 500),
        ("304", 500),
        ("403", 403),
        ("404", 500),
        ("503", 500),
        ("none", 500),
    ] {
        let response = site.request(APP).header("X-Answer", answer).send();
        assert_eq!(
            (response.status(), response.header("location")),
            (status, None),
            "{answer}"
        );
        assert!(!response.text().contains("own page"));
    }
    assert_eq!(pod.requests(), 0);
    assert_eq!(site.request(APP).header("X-Answer", 204).status(), 200);
    drop(auth);
    assert_eq!(site.request(APP).header("X-Answer", 204).status(), 500);
}

#[test]
fn the_sign_in_redirect_carries_the_auth_servers_cookie() {
    let (pod, auth) = (Backend::named("web"), auth_server());
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[
        ("auth-url", &url_of(&auth)),
        ("auth-signin", "https://login.test/start"),
    ]);
    let request = site.request(&format!("{SECURE_APP}a%0D%0Ab?c=d"));
    for response in [request.send(), Http2::connect(&request).send(&request)] {
        let location = "https://login.test/start?rd=https://app.example.com%2Fa%250D%250Ab%3Fc%3Dd";
        assert_eq!((response.status(), response.header("location")), (302, Some(location)));
        assert_eq!(response.header_values("set-cookie"), ["renewed=1"]);
    }
}

#[test]
fn global_auth_follows_its_fields() {
    let (pod, auth) = (Backend::always(Reply::status(404)), auth_server());
    let spec = json!({
        "globalAuthURL": url_of(&auth), "globalAuthMethod": "HEAD", "globalAuthRequestRedirect": "/back",
        "globalAuthSignin": "https://login.test/", "globalAuthSigninRedirectParam": "next",
        "globalAuthResponseHeaders": ["X-User"], "globalAuthAlwaysSetCookie": true,
    });
    let exempt = annotated("other", &[("enable-global-auth", "false")]);
    let site = Site::serving(&[&pod]).with(exempt).spec(spec).start();
    assert_eq!(
        site.get(APP).header("location"),
        Some("https://login.test/?next=http://app.example.com%2F")
    );
    let asked = auth.last();
    assert_eq!(asked.method(), "HEAD");
    assert_eq!(
        [asked.header("x-auth-request-redirect"), asked.header("x-original-uri")],
        [Some("/back"), Some("/")]
    );

    let response = site.request(APP).header("Cookie", "good").send();
    assert_eq!(
        (response.status(), response.header("set-cookie")),
        (404, Some("renewed=1"))
    );
    assert_eq!(pod.last().header("x-user"), Some("ann"));
    assert_eq!((site.get(OTHER).status(), pod.requests(), auth.requests()), (404, 2, 2));
}

#[test]
fn headers_for_the_auth_server_follow_their_config_map() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let keyed = |key: &str| objects::config_map("extra", json!({"X-Key": key}));
    let mut site = Site::serving(&[&pod]).with(keyed("one")).start();
    site.annotate(&[("auth-url", &url_of(&auth)), ("auth-proxy-set-headers", "app/extra")]);
    let request = site.request(APP).header("X-Key", "forged");
    assert_eq!(
        (request.status(), auth.last().header_values("x-key")),
        (200, vec!["one"])
    );
    site.apply(keyed("for $host"));
    assert_eq!(
        (request.status(), auth.last().header_values("x-key")),
        (200, vec!["for app.example.com"])
    );
    site.delete("ConfigMap", "extra");
    assert_eq!(request.status(), 503);
}

#[test]
fn connections_to_the_auth_server_are_kept_as_told() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let mut site = Site::serving(&[&pod]).flag("--workers=1").start();
    let url = url_of(&auth);
    site.annotate(&[
        ("auth-url", &url),
        ("auth-keepalive", "4"),
        ("auth-keepalive-requests", "3"),
    ]);
    assert_eq!(([(); 6].map(|()| site.status(APP)), auth.connections()), ([200; 6], 2));
    site.annotate(&[
        ("auth-url", &url),
        ("auth-keepalive", "4"),
        ("auth-keepalive-timeout", "1"),
    ]);
    assert_eq!(site.status(APP), 200);
    let idle_limit = std::time::Duration::from_secs(30);
    assert!(
        holds_within(idle_limit, || auth.open_connections() == 0),
        "an idle connection was kept"
    );
}

#[test]
fn an_auth_url_in_a_denied_range_is_never_called() {
    let pod = Backend::named("web");
    let auth = Backend::replying_at("127.0.0.9:0".parse().unwrap(), |_| Reply::status(200));
    let site = Site::serving(&[&pod]).with(annotated("app", &[("auth-url", &url_of(&auth))]));
    let site = site.spec(json!({"deniedUpstreamCIDRs": ["127.0.0.9/32"]})).start();
    assert!(matches!(site.status(APP), 500 | 503));
    assert_eq!((auth.connections(), pod.requests()), (0, 0));
}
