//! Basic and digest auth, and `satisfy`.

use std::process::Command;

use md5::{Digest, Md5};
use serde_json::json;

use super::*;

/// Of `secret`.
const BCRYPT: &str = "$2y$05$IGsEX74Jgtn5LM3gQHAyNe1NhbhRHjRrMzuBiknRsK6jhHn6ar7.i";

#[test]
fn passwords_change_for_new_and_kept_connections() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(users(&format!("ann:{BCRYPT}")))
        .with(annotated("app", &BASIC))
        .start();
    let [old, new] =
        ["ann:secret", "ann:with:colons"].map(|credentials| signed_in(site.request(SECURE_APP), credentials));
    let kept = Http2::connect(&old);
    let statuses = || [&old, &new].map(|request| [request.status(), kept.send(request).status()]);
    assert_eq!(statuses(), [[200; 2], [401; 2]]);
    assert_eq!(pod.last().header("authorization"), None);

    site.apply(users(&format!("ann:{}", bcrypt::hash("with:colons", 5).unwrap())));
    assert_eq!(statuses(), [[401; 2], [200; 2]]);
    site.delete("Secret", "users");
    assert_eq!(statuses(), [[503; 2]; 2]);
}

#[test]
fn a_password_that_passed_opens_no_other_user_or_route() {
    let pod = Backend::named("web");
    let other_hash = bcrypt::hash("other", 5).unwrap();
    let site = Site::serving(&[&pod])
        .with(users(&format!("ann:{BCRYPT}\nbob:{other_hash}\neve:secret")))
        .with(objects::secret("map", &[("ann", &other_hash)]))
        .with(annotated("app", &BASIC))
        .with(annotated(
            "other",
            &[
                ("auth-type", "basic"),
                ("auth-secret", "map"),
                ("auth-secret-type", "auth-map"),
            ],
        ))
        .start();
    for (url, credentials, status) in [
        (APP, "ann:secret", 200),
        (OTHER, "ann:secret", 401),
        (OTHER, "ann:other", 200),
        (APP, "ann:other", 401),
        (APP, "bob:secret", 401),
        (APP, "ann:", 401),
        (APP, "ann", 401),
        (APP, ":secret", 401),
        (APP, "eve:secret", 401),
    ] {
        assert_eq!(
            signed_in(site.request(url), credentials).status(),
            status,
            "{credentials} at {url}"
        );
    }
    assert_eq!(
        site.request(APP)
            .header("Authorization", "basic  YW5uOnNlY3JldA")
            .status(),
        200
    );
    site.wait_for_log(&["WARN", "app/app", "auth-secret", "hash"]);
}

#[test]
fn a_slow_hash_does_not_hold_up_its_worker() {
    let pod = Backend::named("web");
    let costly = BCRYPT.replace("$05$", "$14$");
    let site = Site::serving(&[&pod])
        .with(users(&format!("ann:{costly}")))
        .with(annotated("app", &BASIC));
    let site = site.with(Ingress::new("other")).flag("--workers=1").start();
    let waiting = signed_in(site.request(APP), "ann:secret").begin();
    assert_eq!([site.status(OTHER), site.status(OTHER)], [200, 200]);
    waiting.socket.set_nonblocking(true).unwrap();
    assert!(
        waiting.socket.peek(&mut [0]).is_err(),
        "the hash was done before the other requests"
    );
}

#[test]
fn curl_passes_digest_auth_and_its_answer_cannot_be_replayed() {
    let pod = Backend::named("web");
    let line = |password| {
        format!(
            "ann:staff:{}",
            hex::encode(Md5::digest(format!("ann:staff:{password}")))
        )
    };
    let digest = [
        ("auth-type", "digest"),
        ("auth-secret", "users"),
        ("auth-realm", "staff"),
    ];
    let mut site = Site::serving(&[&pod])
        .with(users(&line("secret")))
        .with(annotated("app", &digest))
        .start();
    let address = site.https;
    let curl = |version: &str, user: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--disable",
            "--noproxy",
            "*",
            "--silent",
            "--verbose",
            "--insecure",
            "--digest",
            version,
        ]);
        curl.args([
            "--user",
            user,
            "--data",
            "body",
            "--write-out",
            "%{http_code}",
            "--output",
            "/dev/null",
        ]);
        let output = curl
            .arg("--connect-to")
            .arg(format!("::{address}"))
            .arg(format!("{SECURE_APP}a%20b?c=d"))
            .output();
        let output = output.expect("curl is installed");
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned())
    };
    assert_eq!(curl("--http2", "ann:secret")[0], "200");
    assert_eq!(curl("--http2", "ann:guess")[0], "401");
    let [status, trace] = curl("--http1.1", "ann:secret");
    assert_eq!(
        (
            status.as_str(),
            pod.last().text().as_str(),
            pod.last().header("authorization")
        ),
        ("200", "body", None)
    );

    let answer = trace
        .lines()
        .find_map(|line| line.strip_prefix("> Authorization: "))
        .unwrap()
        .trim();
    let replayed = site
        .request(&format!("{SECURE_APP}a%20b?c=d"))
        .post("body")
        .header("Authorization", answer)
        .send();
    let challenge = replayed.header("www-authenticate").unwrap();
    assert!(
        challenge.starts_with(r#"Digest algorithm="MD5", qop="auth", realm="staff", nonce=""#),
        "{challenge}"
    );
    assert_eq!(
        (replayed.status(), signed_in(site.request(APP), "ann:secret").status()),
        (401, 401)
    );

    site.apply(users(&line("new")));
    assert_eq!(
        [&curl("--http1.1", "ann:secret")[0], &curl("--http1.1", "ann:new")[0]],
        ["401", "200"]
    );
    site.delete("Secret", "users");
    assert_eq!(curl("--http1.1", "ann:new")[0], "503");
}

#[test]
fn satisfy_any_takes_one_guard_and_never_the_clients_own_identity() {
    let pod = Backend::named("web");
    let auth = Backend::replying(|request| match request.header("cookie") {
        Some("good") => Reply::status(200).header("X-User", "bob"),
        Some(_) => Reply::status(403),
        None => Reply::status(401),
    });
    let url = url_of(&auth);
    let guards = [
        ("auth-url", &*url),
        ("auth-response-headers", "X-User"),
        ("allowlist-source-range", "127.0.0.2"),
    ];
    let mut site = Site::serving(&[&pod]).with(users("ann:{PLAIN}secret")).start();
    site.annotate(&[&BASIC[..], &guards, &[("satisfy", "any")]].concat());
    let stranger = site.request(SECURE_APP).header("X-User", "root");
    let (listed, password) = (
        stranger.clone().from("127.0.0.2"),
        signed_in(stranger.clone(), "ann:secret"),
    );
    for (request, user) in [
        (&listed, None),
        (&password, None),
        (&stranger.clone().header("Cookie", "good"), Some("bob")),
    ] {
        assert_eq!((status_over_both(request), pod.last().header("x-user")), (200, user));
    }
    assert_eq!(auth.requests(), 2, "the auth server is asked last");
    // Of several refusals, 401 wins.
    assert_eq!(
        [
            status_over_both(&stranger),
            stranger.clone().header("Cookie", "bad").status()
        ],
        [401, 401]
    );

    site.annotate(&[&BASIC[..], &guards].concat());
    let all = password.clone().from("127.0.0.2");
    assert_eq!(
        [&password, &listed, &all, &all.clone().header("Cookie", "good")].map(Request::status),
        [403, 401, 401, 200]
    );
}

#[test]
fn satisfy_any_with_only_a_deny_list_still_wants_the_password() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).with(users("ann:{PLAIN}secret")).start();
    site.annotate(&[
        BASIC[0],
        BASIC[1],
        ("satisfy", "any"),
        ("denylist-source-range", "127.0.0.2"),
    ]);
    assert_eq!(
        [site.status(APP), signed_in(site.request(APP), "ann:secret").status()],
        [401, 200]
    );
}

#[test]
fn exempt_locations_lift_auth_but_not_address_lists() {
    let (pod, auth) = (Backend::named("web"), Backend::always(Reply::status(401)));
    let paths = ["/", "/open"].map(|path| (path, "Prefix", "web"));
    let app = annotated("app", &BASIC)
        .annotation("auth-url", &url_of(&auth))
        .annotation("auth-response-headers", "X-User");
    let app = app.annotation("denylist-source-range", "127.0.0.2").paths(&paths);
    let site = Site::serving(&[&pod])
        .with(users(""))
        .with(app)
        .spec(json!({"noAuthLocations": ["/open"]}))
        .start();
    let open = site.request(&format!("{APP}open/a")).header("X-User", "root");
    assert_eq!([open.status(), open.from("127.0.0.2").status()], [200, 403]);
    assert_eq!(pod.last().header("x-user"), None);
    // The Ingress's path is compared, not the request's.
    for path in ["", "opener", "open/../a", ".well-known/acme-challenge/a"] {
        assert_eq!(site.status(&format!("{APP}{path}")), 401, "{path}");
    }
}
