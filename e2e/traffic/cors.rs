//! CORS, where it meets the other phases and where its values are wrong.

use super::{annotated, url};
use crate::support::*;

const ORIGIN: &str = "https://a.example.net";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

fn cors(annotations: &[(&str, &str)]) -> Ingress {
    annotated("app", annotations).annotation("enable-cors", "true")
}

fn allows(site: &Site, origin: &str) -> bool {
    site.request(APP)
        .header("Origin", origin)
        .send()
        .header(ALLOW_ORIGIN)
        .is_some()
}

#[test]
fn a_preflight_comes_before_redirects_and_access_checks_and_their_answers_are_readable() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for (key, value, status) in [
        ("whitelist-source-range", "192.0.2.0/24", 403),
        ("force-ssl-redirect", "true", 308),
        ("permanent-redirect", "https://www.example.net/", 301),
    ] {
        site.apply(cors(&[("cors-allow-origin", ORIGIN), (key, value)]));
        for (method, status) in [("OPTIONS", 204), ("GET", status)] {
            let response = site.request(APP).method(method).header("Origin", ORIGIN).send();
            assert_eq!(
                (response.status(), response.header(ALLOW_ORIGIN)),
                (status, Some(ORIGIN)),
                "{key}"
            );
        }
        assert_eq!(
            site.request(APP)
                .method("OPTIONS")
                .header("Origin", "https://b.example.net")
                .status(),
            status
        );
    }
    assert_eq!(pod.requests(), 0);
}

#[test]
fn the_headers_replace_those_of_the_backend_and_survive_a_rewrite() {
    let pod = Backend::always(Reply::status(500).header(ALLOW_ORIGIN, "https://own.example.net"));
    let app = cors(&[("rewrite-target", "/$1")]).paths(&[("/api/(.*)", "ImplementationSpecific", "web")]);
    let mut site = Site::serving(&[&pod]).with(app.clone()).start();
    let request = site.request(&url("/api/users")).header("Origin", ORIGIN);
    assert_eq!(request.send().header_values(ALLOW_ORIGIN), ["*"]);
    assert_eq!(
        (pod.last().target(), pod.last().header("origin")),
        ("/users", Some(ORIGIN))
    );

    site.apply(app.annotation("cors-allow-origin", "https://b.example.net"));
    assert_eq!(request.send().header_values(ALLOW_ORIGIN), ["https://own.example.net"]);
}

#[test]
fn an_invalid_list_of_origins_allows_none_unless_it_is_blank_or_has_a_star() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for (list, listed, other) in [
        ("https://a.example.net/", false, false),
        ("a.example.net", false, false),
        ("b.example.net, https://a.example.net", true, false),
        ("null,https://a.example.net,", true, false),
        ("https://a.example.net/, *", true, true),
        ("", true, true),
    ] {
        site.apply(cors(&[("cors-allow-origin", list)]));
        assert_eq!(
            [ORIGIN, "https://b.example.net"].map(|origin| allows(&site, origin)),
            [listed, other],
            "{list:?}"
        );
        assert_eq!(site.status(APP), 200);
    }
    site.wait_for_log(&["WARN", "app/app", "cors-allow-origin"]);
}

#[test]
fn other_invalid_options_fall_back_to_their_defaults() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).with(cors(&[])).start();
    let granted = |site: &Site| {
        let mut headers = site.get(APP).headers;
        headers.retain(|(name, _)| name.starts_with("access-control-"));
        headers
    };
    let defaults = granted(&site);
    assert_eq!(defaults.len(), 5);
    let invalid = [
        ("cors-allow-headers", "*"),
        ("cors-allow-methods", "*"),
        ("cors-allow-credentials", "no"),
        ("cors-expose-headers", "a;b"),
        ("cors-max-age", "1h"),
    ];
    site.apply(cors(&invalid));
    assert_eq!(granted(&site), defaults);
    for (key, _) in invalid {
        site.wait_for_log(&["WARN", "app/app", key]);
    }
}
