//! Nobody gets a response that is not for them, or is not whole.

use super::*;

#[test]
fn guards_run_before_a_hit() {
    let (pod, auth) = (
        counting(),
        Backend::replying(|request| match request.header("x-token") {
            Some(user) => Reply::ok("").header("X-User", user),
            None => Reply::status(401),
        }),
    );
    let mut site = Site::serving(&[&pod]).spec(caching()).start();
    let request = asking(&site, APP, FRESH);
    request.send();
    site.annotate(&[("denylist-source-range", "127.0.0.2")]);
    assert_eq!(
        (request.clone().from("127.0.0.2").status(), is_hit(&request)),
        (403, true)
    );

    site.annotate(&[
        ("auth-url", &format!("http://{}/", auth.address)),
        ("auth-response-headers", "X-User"),
    ]);
    assert_eq!(request.status(), 401);
    let of = |user, control| {
        asking(&site, &format!("{APP}mine"), control)
            .header("X-Token", user)
            .header("Reply-Vary", "X-User")
    };
    assert_eq!(
        [of("ann", FRESH), of("ann", FRESH)].each_ref().map(outcome),
        ["MISS 2", "MISS 3"]
    );
    let [ann, bob] = ["ann", "bob"].map(|user| of(user, "s-maxage=600"));
    assert_eq!([&ann, &bob, &ann].map(outcome), ["MISS 4", "MISS 5", "HIT 4"]);
}

#[test]
fn no_key_reaches_another_namespace_or_host() {
    let pod = counting();
    let with_one_key = |name, host, path| {
        let snippet = "proxy_cache pages; proxy_cache_key same; proxy_cache_valid 10m;";
        Ingress::new(name)
            .host(host)
            .paths(&[(path, "Prefix", "web")])
            .annotation("proxy-buffering", "on")
            .annotation("configuration-snippet", snippet)
    };
    let folder = tempfile::TempDir::new().unwrap();
    let zone = format!("proxy_cache_path {}/pages keys_zone=pages:1m;", folder.path().display());
    let site = Site::builder()
        .spec(json!({"allowSnippetAnnotations": true, "httpSnippet": zone, "hostOwners": objects::every_host_shared()}))
        .service("web", &[&pod])
        .service("other/web", &[&pod])
        .with(with_one_key("a", "a.test", "/"))
        .with(with_one_key("b", "b.test", "/"))
        .with(with_one_key("other/c", "a.test", "/c"))
        .start();
    let bodies = ["a.test/", "a.test/x", "b.test/", "a.test/c", "a.test/c/d"]
        .map(|url| site.get(&format!("http://{url}")).text());
    assert_eq!(bodies, ["1", "1", "2", "3", "3"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn each_rule_for_one_url_has_entries_of_its_own() {
    use gateways::*;
    let (pod, mut spec) = (counting(), caching());
    spec["gatewayAddress"] = json!("Shared");
    let mut route = http_route(
        "routed",
        to("web").and("matches", json!([{"headers": [{"name": "X-Role", "value": "admin"}]}])),
    );
    route["spec"]["rules"].as_array_mut().unwrap().push(to("web"));
    let site = Site::serving(&[&pod])
        .spec(spec)
        .with(class("tidegate", None))
        .with(gateway("edge", [listener("HTTP", 80)]))
        .with(route)
        .start();
    let guest = asking(&site, "http://routed.example.com/", FRESH);
    let admin = guest.clone().header("X-Role", "admin");
    assert_eq!(
        [&admin, &guest, &admin, &guest].map(outcome),
        ["MISS 1", "MISS 2", "HIT 1", "HIT 2"]
    );
}

#[test]
fn a_page_that_has_become_forbidden_is_dropped() {
    let pod = counting();
    let site = Site::serving(&[&pod]).spec(caching()).start();
    asking(&site, APP, "max-age=0, stale-while-revalidate=600").send();
    wait_until("the refusal is passed on", || {
        asking(&site, APP, "no-store").header("X-Status", 403).status() == 403
    });
}

#[test]
fn a_long_poll_holds_up_no_other_user_for_long() {
    let gate = Gate::default();
    let holding = gate.clone();
    let pod = Backend::replying(move |request| {
        if request.header("cookie") == Some("user=ann") {
            holding.wait();
        }
        Reply::ok("")
    });
    let mut site = Site::serving(&[&pod]).spec(caching()).start();
    site.annotate(&[("proxy-read-timeout", "3600")]);
    let _held = site.request(APP).header("Cookie", "user=ann").begin();
    wait_until("it is upstream", || pod.requests() == 1);
    assert_eq!(site.request(APP).header("Cookie", "user=bob").status(), 200);
    gate.open();
}

#[test]
fn a_canary_has_entries_of_its_own() {
    let [stable, canary] =
        ["stable", "canary"].map(|name| Backend::always(Reply::ok(name).header("Cache-Control", FRESH)));
    let second = Ingress::new("canary")
        .host("app.example.com")
        .to("next")
        .annotation("canary", "true")
        .annotation("canary-by-header", "X-Canary");
    let site = Site::serving(&[&stable])
        .service("next", &[&canary])
        .with(second)
        .spec(caching())
        .start();
    let [always, never] = ["always", "never"].map(|value| site.request(APP).header("X-Canary", value));
    assert_eq!(
        [&always, &never, &always, &never].map(outcome),
        ["MISS canary", "MISS stable", "HIT canary", "HIT stable"]
    );
}

#[test]
fn a_response_that_is_broken_off_is_not_stored() {
    for rest in [
        "Content-Length: 900000\r\n\r\nhalf",
        "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ] {
        let pod = Backend::scripted(move |wire| {
            wire.read_request()?;
            wire.send(format!("HTTP/1.1 200 OK\r\nCache-Control: {FRESH}\r\n{rest}"))
        });
        let site = Site::serving(&[&pod]).spec(caching()).start();
        assert_eq!([site.status(APP), site.status(APP)], [0; 2]);
        assert_eq!(
            (pod.connections(), site.metric("tidegate_cache_memory_bytes", &[])),
            (2, 0.0)
        );
    }
}

#[test]
fn a_cache_that_cannot_work_says_so() {
    let pod = counting();
    let spec = json!({"allowSnippetAnnotations": true, "httpSnippet": "proxy_cache_path /a keys_zone=pages:1m;"});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    site.annotate(&[("configuration-snippet", "proxy_cache pages; proxy_cache_valid 10m;")]);
    site.wait_for_log(&["app/app", "stores nothing while buffering is off"]);
    assert_eq!([site.get(APP).text(), site.get(APP).text()], ["1", "2"]);
    site.annotate(&[
        ("response-cache", "true"),
        ("configuration-snippet", "proxy_cache none; proxy_cache_valid 10m;"),
    ]);
    site.wait_for_log(&["app/app", "with responseCache, only"]);
    assert_eq!([(); 2].map(|()| asking(&site, APP, FRESH).send().text()), ["3", "3"]);
}
