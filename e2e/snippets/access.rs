//! Directives that decide who gets in.

use super::*;
use crate::support::{Gate, Reply, objects, wait_until};

fn statuses<const N: usize>(site: &Site, target: &str, clients: [&str; N]) -> [u16; N] {
    clients.map(|client| site.request(&at(target)).from(client).status())
}

#[test]
fn the_first_address_rule_that_matches_decides() {
    let pod = echoing();
    let mut site = site_with(
        &pod,
        &[(LOCATION, "deny 127.0.0.2; allow 127.0.0.0/24; allow ::1; deny all;")],
    );
    let clients = ["127.0.0.1", "127.0.0.2", "127.0.1.1"];
    assert_eq!(statuses(&site, "/", clients), [200, 403, 403]);

    site.annotate(&[(SERVER, "allow 127.0.0.2; deny all;")]);
    assert_eq!(statuses(&site, "/", clients), [403, 200, 403]);
    // A route with rules of its own inherits none, and the annotation's come before the snippet's.
    site.annotate(&[
        (SERVER, "deny all;"),
        ("denylist-source-range", "127.0.0.2"),
        (LOCATION, "allow 127.0.0.2;"),
    ]);
    assert_eq!(statuses(&site, "/", clients), [200, 403, 200]);
}

#[test]
fn limit_except_guards_the_other_methods() {
    let pod = echoing();
    let guard = "limit_except GET PUT { allow 127.0.0.2; deny all; }";
    let open = format!("location /own {{ {guard} proxy_pass http://{}; }}", pod.address);
    let site = site_with(&pod, &[(SERVER, &open), (LOCATION, guard)]);
    let status = |target, method, client| site.request(&at(target)).method(method).from(client).status();
    for target in ["/own", "/"] {
        assert_eq!(
            ["GET", "HEAD", "PUT", "DELETE"].map(|each| status(target, each, "127.0.0.1")),
            [200, 200, 200, 403]
        );
    }
    assert_eq!(status("/own", "DELETE", "127.0.0.2"), 200);
}

#[test]
fn auth_request_asks_a_location() {
    let pod = echoing();
    let auth = Backend::replying(|request| match request.header("x-token") {
        Some(status) => Reply::status(status.parse().unwrap()).header("X-User", "ann"),
        None => Reply::status(401).header("WWW-Authenticate", "Bearer"),
    });
    let asking = format!(
        "location = /auth {{ internal; proxy_pass http://{}/check; proxy_pass_request_body off; \
         proxy_set_header Content-Length ''; proxy_set_header X-Asked $request_uri; }}",
        auth.address
    );
    let guard = "auth_request /auth; auth_request_set $user $upstream_http_x_user; proxy_set_header X-User $user;";
    let mut site = site_with(&pod, &[(SERVER, &asking), (LOCATION, guard)]);
    assert_eq!(site.get(APP).header("www-authenticate"), Some("Bearer"));
    let with_token = |site: &Site, token| site.request(&at("/a?b")).header("X-Token", token).post("body").status();
    assert_eq!([403, 302, 204].map(|token| with_token(&site, token)), [403, 500, 200]);
    assert_eq!(
        (auth.last().target(), auth.last().header("x-asked")),
        ("/check", Some("/a?b"))
    );
    assert_eq!(
        (pod.last().header("x-user"), pod.last().text(), pod.requests()),
        (Some("ann"), "body".into(), 1)
    );

    site.annotate(&[
        (SERVER, &asking),
        (LOCATION, "satisfy any; allow 127.0.0.2; deny all; auth_request /auth;"),
    ]);
    assert_eq!(
        (statuses(&site, "/", ["127.0.0.1", "127.0.0.2"]), with_token(&site, 200)),
        ([401, 200], 200)
    );
    site.annotate(&[(SERVER, &format!("auth_request /auth; {asking}"))]);
    assert_eq!(site.status(APP), 401);
    site.annotate(&[
        (SERVER, &format!("auth_request /auth; {asking}")),
        (LOCATION, "auth_request off;"),
    ]);
    assert_eq!(site.status(APP), 200);
}

#[test]
fn auth_basic_off_opens_only_its_location() {
    let pod = echoing();
    let mut site = site_with(&pod, &[]);
    site.apply(objects::secret("users", &[("auth", "ann:{PLAIN}secret")]));
    let open = format!(
        "location /health {{ auth_basic off; proxy_pass http://{}; }}",
        pod.address
    );
    site.annotate(&[("auth-type", "basic"), ("auth-secret", "users"), (SERVER, &open)]);
    assert_answers(&site, &[("/", "401"), ("/health", "200 /health")]);
}

#[test]
fn a_password_does_not_displace_the_hosts_auth_request() {
    let pod = echoing();
    let mut site = site_with(&pod, &[]);
    site.apply(objects::secret("users", &[("auth", "ann:{PLAIN}pw")]));
    let asking = "auth_request /auth; location = /auth { if ($http_x_ok) { return 204; } return 403; }";
    site.annotate(&[("auth-type", "basic"), ("auth-secret", "users"), (SERVER, asking)]);
    let ann = site.request(APP).header("Authorization", "Basic YW5uOnB3");
    assert_eq!([ann.status(), ann.header("X-Ok", 1).status()], [403, 200]);
}

#[test]
fn limit_req_counts_by_the_key_of_its_zone() {
    let pod = echoing();
    let mut site = site_with(&pod, &[]);
    site.configure(allowing(
        json!({"httpSnippet": "limit_req_zone $arg_key zone=keys:1m rate=1r/m;"}),
    ));
    site.annotate(&[(
        LOCATION,
        "limit_req zone=keys burst=1 nodelay; limit_req_status 429; limit_req_log_level warn;",
    )]);
    let status = |site: &Site, key| site.status(&at(&format!("/?key={key}")));
    assert_eq!(
        ["a", "a", "a", "b", "", "", ""].map(|key| status(&site, key)),
        [200, 200, 429, 200, 200, 200, 200]
    );
    site.annotate(&[(SERVER, "limit_req zone=keys;")]);
    assert_eq!(["a", "c", "c"].map(|key| status(&site, key)), [503, 200, 503]);
}

#[test]
fn limit_conn_counts_requests_in_progress() {
    let gate = Gate::default();
    let pod = gate.pod();
    let mut site = site_with(&pod, &[]);
    site.configure(allowing(
        json!({"httpSnippet": "limit_conn_zone $binary_remote_addr zone=clients:1m;"}),
    ));
    site.annotate(&[(LOCATION, "limit_conn clients 1; limit_conn_status 429;")]);
    let mut held = site.request(&at("/held")).begin();
    wait_until("the first request is at the backend", || pod.requests() == 1);
    assert_eq!(site.status(APP), 429);
    gate.open();
    assert_eq!(held.read_response("GET").unwrap().status(), 200);
    site.wait_for_status(APP, 200);
}

#[test]
fn the_real_address_comes_only_from_a_trusted_peer() {
    let pod = echoing();
    let trust = "set_real_ip_from 127.0.0.2; set_real_ip_from 10.0.0.0/8; real_ip_header CF-Connecting-IP;";
    let mut site = site_with(&pod, &[]);
    let seen = |site: &Site, client| {
        site.request(APP)
            .from(client)
            .header("CF-Connecting-IP", "192.0.2.1, 10.0.0.1")
            .send();
        pod.last().header("x-real-ip").unwrap().to_owned()
    };
    for scope in [SERVER, LOCATION] {
        site.annotate(&[(scope, trust)]);
        assert_eq!(
            [seen(&site, "127.0.0.1"), seen(&site, "127.0.0.2")],
            ["127.0.0.1", "10.0.0.1"],
            "{scope}"
        );
        site.annotate(&[(
            scope,
            &format!("{trust} real_ip_recursive on; allow 192.0.2.1; deny all;"),
        )]);
        assert_eq!(seen(&site, "127.0.0.2"), "192.0.2.1", "{scope}");
    }
}

#[test]
fn a_limit_that_is_a_dry_run_only_logs() {
    let pod = echoing();
    let site = site_with(
        &pod,
        &[
            ("limit-rpm", "1"),
            ("limit-burst-multiplier", "1"),
            (LOCATION, "limit_req_dry_run on;"),
        ],
    );
    assert_eq!([(); 4].map(|()| site.status(APP)), [200; 4]);
    site.wait_for_log(&["dry run", "127.0.0.1"]);
}

#[test]
fn the_auth_cache_follows_an_auth_snippet_or_is_off() {
    let (pod, auth) = (
        echoing(),
        Backend::always(Reply::ok("").header("Cache-Control", "no-cache")),
    );
    let (mut site, url) = (site_with(&pod, &[]), format!("http://{}/", auth.address));
    for (index, (snippet, asked)) in [
        ("set $a b;", 2),
        ("proxy_ignore_headers Cache-Control;", 1),
        (
            "proxy_ignore_headers Cache-Control; proxy_cache_bypass $http_x_fresh;",
            2,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        site.annotate(&[
            ("auth-url", &url),
            ("auth-cache-key", &index.to_string()),
            ("auth-snippet", snippet),
        ]);
        let before = auth.requests();
        assert_eq!([(); 2].map(|()| site.status(APP)), [200; 2]);
        assert_eq!(auth.requests() - before, asked, "{snippet}");
    }
}

#[test]
fn a_location_with_mirror_off_is_not_mirrored() {
    let (pod, mirror) = (echoing(), echoing());
    let private = format!(
        "location /private {{ mirror off; modsecurity off; proxy_pass http://{}; }}",
        pod.address
    );
    let target = format!("http://{}$request_uri", mirror.address);
    let mut site = site_with(&pod, &[("mirror-target", &target), (LOCATION, &private)]);
    assert_answers(&site, &[("/private", "200 /private"), ("/public", "200 /public")]);
    wait_until("the mirror has a copy", || mirror.requests() > 0);
    site.stop();
    assert_eq!(
        Vec::from_iter(mirror.received().iter().map(|got| got.target().to_owned())),
        ["/public"]
    );
}
