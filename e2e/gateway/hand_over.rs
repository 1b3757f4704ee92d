//! Ingresses beside their converted routes, and what happens as each is deleted.

use super::*;
use crate::tools::convert::convert;

const PASSWORD: &str = "Basic dXNlcjpzZXNhbWU=";
const ADMIN: &str = "https://app.example.com/admin/users";

fn snippets() -> Value {
    json!({"allowSnippetAnnotations": true, "annotationsRiskLevel": "Critical"})
}

fn admin() -> Ingress {
    let paths = Ingress::new("admin")
        .host("app.example.com")
        .paths(&[("/admin", "Prefix", "admin")]);
    paths
        .annotation("auth-type", "basic")
        .annotation("auth-secret", "users")
}

/// A site with the Ingresses, and the objects that `convert` makes of them.
fn site_with(web: &Backend, admin: &Backend, ingresses: &[Ingress]) -> (Site, Vec<Value>) {
    let input = ingresses
        .iter()
        .cloned()
        .map(Value::from)
        .chain([objects::proxy_config("default", snippets())]);
    let (ran, converted) = convert(&[], input);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let site = Site::builder()
        .spec(snippets())
        .service("web", &[web])
        .service("admin", &[admin])
        .with(certificate("edge", &["app.example.com"]))
        .with(objects::secret("users", &[("auth", "user:{PLAIN}sesame")]))
        .with(objects::secret("clients", &[("ca.crt", &pki::authority_pem("ca"))]));
    (
        ingresses.iter().cloned().fold(site, SiteBuilder::with).start(),
        converted,
    )
}

#[test]
fn two_ingresses_of_one_host_are_deleted_in_either_order_under_load() {
    for has_regex in ["false", "true"] {
        for order in [["app", "admin"], ["admin", "app"]] {
            let (web, guarded) = (Backend::named("web"), Backend::named("admin"));
            let ingresses = [
                Ingress::new("app").tls("edge"),
                admin().annotation("use-regex", has_regex),
            ];
            let (mut site, converted) = site_with(&web, &guarded, &ingresses);
            let with_password = site.request(ADMIN).header("authorization", PASSWORD);
            let traffic = [
                Traffic::with_posts(&site.request(SECURE_APP)),
                Traffic::with_posts(&with_password),
            ];
            let is_as_before = |site: &Site| {
                traffic.iter().for_each(Traffic::wait_for_more);
                assert_eq!((site.status(ADMIN), site.status(APP)), (401, 308));
                assert_eq!(
                    site.status("https://app.example.com/ADMINs") == 401,
                    has_regex == "true"
                );
                assert_eq!(site.get(SECURE_APP).certificate(), Some("edge"));
            };

            // The routes come before their policies here.
            for object in converted.into_iter().rev() {
                site.apply(object);
                is_as_before(&site);
            }
            for name in order {
                site.delete("Ingress", name);
                is_as_before(&site);
            }
            site.wait_for_log(&["PasswordMissing", "app/httproute/admin"]);
            for ingress in ingresses {
                site.apply(ingress);
                is_as_before(&site);
            }
            traffic.into_iter().for_each(Traffic::assert_unharmed);
            assert!(web.received().iter().all(|request| !request.line.contains("/admin")));
        }
    }
}

#[test]
fn no_half_of_the_objects_opens_a_guarded_path() {
    let (web, guarded) = (Backend::named("web"), Backend::named("admin"));
    let (mut site, converted) = site_with(&web, &guarded, &[Ingress::new("app").tls("edge"), admin()]);
    site.apply_all(converted.clone());
    site.delete("Ingress", "app");
    site.delete("Ingress", "admin");
    for missing in converted.iter().filter(|each| each["kind"] != "HTTPRoute") {
        let name = |field: &str| missing["metadata"][field].as_str().unwrap_or_default();
        site.delete(
            missing["kind"].as_str().unwrap(),
            &format!("{}/{}", name("namespace"), name("name")),
        );
        for url in [ADMIN, "http://app.example.com/admin/users"] {
            assert!(!matches!(site.status(url), 200 | 401), "without {missing}");
        }
        site.apply(missing.clone());
        assert_eq!(site.status(ADMIN), 401);
    }
}

#[test]
fn a_guard_for_the_whole_host_outlasts_the_ingress_that_had_it() {
    let (web, guarded) = (Backend::named("web"), Backend::named("admin"));
    let giver = Ingress::new("app")
        .tls("edge")
        .annotation("auth-tls-secret", "app/clients");
    let giver = giver.annotation("server-snippet", "location = /admin/keys { deny all; }");
    let other = Ingress::new("admin")
        .host("app.example.com")
        .paths(&[("/admin", "Prefix", "admin")]);
    let (mut site, converted) = site_with(&web, &guarded, &[giver, other]);
    let known = |site: &Site, url| {
        site.request(url).tls(TlsOptions {
            identity: Some(pki::issue("alice", &[])),
            ..TlsOptions::default()
        })
    };
    let traffic = Traffic::start(&known(&site, ADMIN));
    site.apply_all(converted);
    site.delete("Ingress", "app");
    site.wait_for_log(&["app/admin", "routes have a setting for all of host"]);
    let is_guarded = |site: &Site| {
        traffic.wait_for_more();
        assert_eq!(
            (
                site.status(ADMIN),
                known(site, "https://app.example.com/admin/keys").status()
            ),
            (400, 403)
        );
    };
    is_guarded(&site);
    site.delete("Ingress", "admin");
    is_guarded(&site);
    traffic.assert_unharmed();
    assert!(
        guarded
            .received()
            .iter()
            .all(|request| request.header("ssl-client-verify") == Some("SUCCESS"))
    );
}

#[test]
fn a_later_ingress_gets_its_more_specific_path_with_the_certificate_of_the_routes() {
    let (web, solver) = (Backend::named("web"), Backend::named("admin"));
    let (mut site, converted) = site_with(&web, &solver, &[Ingress::new("app").tls("edge")]);
    site.apply_all(converted);
    site.delete("Ingress", "app");
    let challenge = "/.well-known/acme-challenge/token";
    site.apply(
        Ingress::new("solver")
            .host("app.example.com")
            .paths(&[(challenge, "Exact", "admin")]),
    );
    assert_eq!(
        site.get(&format!("http://app.example.com{challenge}")).text(),
        "from admin"
    );
    let page = site.get(SECURE_APP);
    assert_eq!(
        (page.text(), page.certificate(), site.status(APP)),
        ("from web".into(), Some("edge"), 308)
    );
}

#[test]
fn a_refused_ingress_keeps_its_guarded_paths_from_a_broader_route() {
    let (web, guarded) = (Backend::named("web"), Backend::named("admin"));
    let (mut site, converted) = site_with(&web, &guarded, &[Ingress::new("app")]);
    site.apply_all(converted);
    site.apply(admin().annotation("limit-rps", "many"));
    assert_eq!((site.status(ADMIN), site.status(APP)), (503, 200));
    site.apply(Ingress::new("app").paths(&[("/only", "Exact", "web")]));
    assert_eq!((site.status(ADMIN), site.status(APP)), (503, 200));
    site.delete("Ingress", "app");
    assert_eq!((site.status(ADMIN), site.status(APP)), (503, 200));
}

#[test]
fn a_route_with_client_certificates_is_closed_beside_an_ingress_that_asks_for_none() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let validation = json!({"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]});
        let site = edge(&pod)
            .spec(json!({"gatewayAddress": "Shared"}))
            .with(objects::config_map("ca", json!({"ca.crt": pki::authority_pem("ca")})))
            .with(
                gateway("edge", [with_certificate("HTTPS", 443, "edge")])
                    .and("spec.tls.frontend.default.validation", validation),
            )
            .with(Ingress::new("app").paths(&[("/open", "Prefix", "web")]))
            .start();
        assert_eq!(
            (site.status("https://app.example.com/open"), site.status(SECURE_APP)),
            (200, 503)
        );
        site.wait_for_log(&["HTTPRoute", "without this route's guard"]);
    });
}

#[test]
fn the_locations_of_a_server_snippet_hold_beside_any_ingress() {
    for location in ["/admin", "^~ /admin/", "~ ^/admin"] {
        let (web, other) = (Backend::named("web"), Backend::named("admin"));
        let giver = Ingress::new("app")
            .tls("edge")
            .annotation("server-snippet", &format!("location {location} {{ deny all; }}"));
        let api = Ingress::new("api")
            .host("app.example.com")
            .paths(&[("/api", "Prefix", "admin")]);
        let (mut site, converted) = site_with(&web, &other, &[giver, api]);
        site.apply_all(converted);
        site.delete("Ingress", "app");
        assert_eq!((site.status(ADMIN), site.status(SECURE_APP)), (403, 200), "{location}");
        site.delete("Ingress", "api");
        let solver = Ingress::new("solver")
            .host("app.example.com")
            .paths(&[("/token", "Exact", "admin")]);
        site.apply(solver.annotation("app-root", "/x"));
        assert_eq!(
            (site.status(ADMIN), site.status("https://app.example.com/token")),
            (403, 200),
            "{location}"
        );
    }
}

#[test]
fn a_later_ingress_neither_lifts_nor_escapes_a_guard_for_the_whole_host() {
    const NEW: &str = "https://app.example.com/new";
    let deny_admin = ("server-snippet", "location ~ ^/admin { deny all; }");
    let cases = [
        (
            ("server-snippet", "deny all;"),
            ("proxy-buffering", "on"),
            [403, 403, 503],
        ),
        (deny_admin, ("server-snippet", "add_header a b;"), [403, 200, 503]),
        (deny_admin, ("ssl-prefer-server-ciphers", "false"), [403, 200, 200]),
        (
            ("auth-tls-secret", "app/clients"),
            ("app-root", "/new"),
            [400, 400, 400],
        ),
    ];
    for (of_routes, of_later, expected) in cases {
        let (web, other) = (Backend::named("web"), Backend::named("admin"));
        let giver = Ingress::new("app").tls("edge").annotation(of_routes.0, of_routes.1);
        let (mut site, converted) = site_with(&web, &other, &[giver]);
        site.apply_all(
            converted
                .into_iter()
                .map(|each| each.and("metadata.creationTimestamp", "2020-01-01T00:00:00Z")),
        );
        site.delete("Ingress", "app");
        let later = Ingress::new("later")
            .host("app.example.com")
            .paths(&[("/new", "Prefix", "admin")]);
        site.apply(later.annotation(of_later.0, of_later.1));
        assert_eq!(
            [ADMIN, SECURE_APP, NEW].map(|url| site.status(url)),
            expected,
            "{of_routes:?} beside {of_later:?}"
        );
    }
}

#[test]
fn a_wildcard_of_another_namespace_gives_a_converted_host_no_certificate() {
    let (web, other) = (Backend::named("web"), Backend::named("admin"));
    let (mut site, converted) = site_with(&web, &other, &[Ingress::new("app")]);
    site.apply_all(converted);
    site.delete("Ingress", "app");
    site.apply(certificate("wild", &["*.example.com"]).and("metadata.namespace", "other"));
    site.apply(Ingress::new("other/wild").host("*.example.com").tls("wild"));
    assert_eq!(site.get("https://any.example.com/").certificate(), Some("wild"));
    assert_eq!(site.status(APP), 200);
    assert_ne!(site.get(SECURE_APP).certificate(), Some("wild"));
}
