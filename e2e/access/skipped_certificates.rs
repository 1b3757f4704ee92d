//! Requests that would reach a backend without the client certificate that their host requires.

use serde_json::json;

use super::*;

const REQUIRED: (&str, &str) = ("auth-tls-secret", "app/clients");
const CHALLENGE: &str = "/.well-known/acme-challenge";

fn guarded(pod: &Backend) -> SiteBuilder {
    let spec = json!({"allowSnippetAnnotations": true, "useForwardedHeaders": true});
    Site::serving(&[pod])
        .spec(spec)
        .with(ca_secret("clients", "ca"))
        .with(annotated("app", &[REQUIRED]))
}

#[test]
fn plain_http_reaches_no_backend_by_any_way() {
    let (pod, other) = (Backend::named("web"), Backend::named("other"));
    let mut site = guarded(&pod).service("other", &[&other]).start();
    let (url, pass) = (url_of(&other), "proxy_pass http://upstream_balancer;");
    let bare = format!("http://{}", other.address);
    let cases: [&[(&str, &str)]; 9] = [
        &[],
        &[("ssl-redirect", "false")],
        &[("satisfy", "any"), ("allowlist-source-range", "127.0.0.0/8")],
        &[("server-alias", "alias.example.com")],
        &[("mirror-target", &url)],
        &[("configuration-snippet", &format!("location /x {{ {pass} }}"))],
        &[("configuration-snippet", &format!("error_page 403 =200 {CHALLENGE}/x;"))],
        &[(
            "server-snippet",
            &format!("location {CHALLENGE} {{ proxy_pass {url}; }}"),
        )],
        &[(
            "server-snippet",
            &format!("location /x {{ error_page 404 = @a; }} location @a {{ proxy_pass {bare}; }}"),
        )],
    ];
    for annotations in cases {
        site.annotate(&[&[REQUIRED], annotations].concat());
        let is_aliased = annotations.iter().any(|(key, _)| *key == "server-alias");
        let host = if is_aliased {
            "alias.example.com"
        } else {
            "app.example.com"
        };
        for path in ["/x", &format!("{CHALLENGE}/token")] {
            let request = site.request(&format!("http://{host}{path}"));
            let forwarded = request.clone().header("X-Forwarded-Proto", "https");
            assert_eq!(
                [request.status(), forwarded.status()],
                [403; 2],
                "{path} with {annotations:?}"
            );
        }
    }
    site.set_pods("web", &[]);
    site.annotate(&[REQUIRED, ("default-backend", "other")]);
    assert_eq!(site.status(APP), 403);
    assert_eq!((pod.requests(), other.requests()), (0, 0));
}

#[test]
fn answers_that_come_from_no_backend_of_the_route_stay() {
    let (pod, auth) = (Backend::named("web"), Backend::always(Reply::status(401)));
    let pages = Backend::always(Reply::status(403).body("a page"));
    let mut site = guarded(&pod)
        .service("pages", &[&pages])
        .with(users("ann:{PLAIN}secret"))
        .start();
    let url = url_of(&auth);
    for (annotations, status) in [
        (&[("force-ssl-redirect", "true")][..], 308),
        (&[("permanent-redirect", "https://elsewhere.example.com")], 301),
        (
            &[("auth-url", &url), ("auth-signin", "https://sso.example.com/start")],
            302,
        ),
        (&[("configuration-snippet", "return 204;")], 204),
        (&BASIC, 401),
    ] {
        site.annotate(&[&[REQUIRED], annotations].concat());
        assert_eq!(site.status(APP), status, "{annotations:?}");
    }
    assert_eq!(signed_in(site.request(APP), "ann:secret").status(), 403);

    site.annotate(&[REQUIRED, ("custom-http-errors", "403"), ("default-backend", "pages")]);
    assert_eq!(site.get(APP).text(), "a page");
    site.apply(annotated("app", &[REQUIRED]).paths(&[("/api", "Prefix", "web")]));
    assert_eq!([site.status(APP), site.status(&format!("{APP}api"))], [404, 403]);
    assert_eq!(pod.requests(), 0);
}

#[test]
fn the_path_of_an_acme_solver_stays_open_to_plain_http_and_opens_no_other() {
    let (pod, solver) = (Backend::named("web"), Backend::named("solver"));
    let token = format!("{CHALLENGE}/token");
    let solving = Ingress::new("solver")
        .host("app.example.com")
        .paths(&[(&token, "ImplementationSpecific", "solver")]);
    let mut site = guarded(&pod).service("solver", &[&solver]).with(solving).start();
    let plain = |path: &str| format!("http://app.example.com{path}");
    assert_eq!(site.get(&plain(&token)).text(), "from solver");
    assert_eq!(site.status(&format!("https://app.example.com{token}")), 400);
    for path in [
        format!("{CHALLENGE}/other"),
        format!("{token}/../../../admin"),
        format!("/admin/..%2f{}", &token[1..]),
    ] {
        assert_eq!(site.status(&plain(&path)), 403, "{path}");
    }
    site.configure(json!({"noTLSRedirectLocations": ["/elsewhere"]}));
    assert_eq!((site.status(&plain(&token)), pod.requests()), (403, 0));
}

#[test]
fn a_certificate_that_is_not_required_leaves_plain_http_open() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    for mode in ["optional", "optional_no_ca", "off"] {
        site.annotate(&[REQUIRED, ("auth-tls-verify-client", mode)]);
        assert_eq!(site.status(APP), 200, "{mode}");
    }
}

#[test]
fn an_error_page_does_not_lead_past_the_check() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    site.annotate(&[REQUIRED, ("server-snippet", "error_page 405 =200 /private;")]);
    // TRACE is refused before the certificate is looked at.
    let anonymous = site.request(SECURE_APP).method("TRACE");
    assert_eq!((anonymous.status(), pod.requests()), (403, 0));
    assert_eq!(presenting(anonymous, &pki::issue("ann", &[])).status(), 200);
}
