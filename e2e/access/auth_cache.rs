//! Cached answers of an auth server.

use serde_json::json;

use super::*;

/// The token is the status to answer with, and then perhaps a header.
fn auth_server() -> Backend {
    Backend::replying(|request| {
        let mut words = request.header("x-token").unwrap().split(' ');
        let reply = Reply::status(words.next().unwrap().parse().unwrap());
        words
            .next()
            .zip(words.next())
            .into_iter()
            .fold(reply, |reply, (name, value)| reply.header(name, value))
    })
}

/// How many of three equal requests reach the auth server.
fn asked(site: &Site, auth: &Backend, url: &str, token: &str) -> usize {
    let before = auth.requests();
    for _ in 0..3 {
        assert_eq!(
            site.request(url).header("X-Token", token).status().to_string(),
            token[..3],
            "{token}"
        );
    }
    auth.requests() - before
}

#[test]
fn what_nginx_would_cache_is_cached_for_its_route_alone() {
    let (pod, auth) = (Backend::named("web"), auth_server());
    let url = url_of(&auth);
    let cached = [("auth-url", &*url), ("auth-cache-key", "$http_x_token")];
    let mut site = Site::serving(&[&pod])
        .with(annotated("app", &cached))
        .with(annotated("other", &cached))
        .start();
    for (token, times) in [
        ("200", 1),
        ("401", 1),
        ("403", 3),
        ("500", 3),
        ("200 Set-Cookie session=ann", 3),
        ("200 Cache-Control no-store", 3),
        ("200 Cache-Control private", 3),
        ("200 Vary *", 3),
        ("200 X-Accel-Expires 0", 3),
        ("403 Cache-Control max-age=600", 1),
    ] {
        assert_eq!(asked(&site, &auth, APP, token), times, "{token}");
    }
    assert_eq!(asked(&site, &auth, OTHER, "200"), 1);
    site.apply(Ingress::new("unrelated"));
    assert_eq!(asked(&site, &auth, APP, "200"), 0);

    let stricter = Backend::always(Reply::status(403));
    site.annotate(&[("auth-url", &url_of(&stricter)), cached[1]]);
    assert_eq!(site.request(APP).header("X-Token", "200").status(), 403);
}

#[test]
fn each_status_is_cached_for_its_own_time() {
    let (pod, auth) = (Backend::named("web"), auth_server());
    let spec = json!({
        "globalAuthURL": url_of(&auth), "globalAuthCacheKey": "$http_x_token",
        "globalAuthCacheDuration": ["200 1s", "403 10m"],
    });
    let site = Site::serving(&[&pod]).spec(spec).start();
    assert_eq!(
        [asked(&site, &auth, APP, "403"), asked(&site, &auth, APP, "401")],
        [1, 3]
    );
    asked(&site, &auth, APP, "200");
    wait_until("the success has expired", || asked(&site, &auth, APP, "200") > 0);
    assert_eq!(asked(&site, &auth, APP, "403"), 0);
}
