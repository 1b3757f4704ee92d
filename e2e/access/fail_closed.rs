//! A guard that is broken lets nobody in, says so, and harms no other route.

use serde_json::json;

use super::*;

type Annotations<'a> = &'a [(&'a str, &'a str)];

/// Gives each set of annotations its own Ingress. None may be served, and each must be reported with its last key.
fn assert_all_closed(site: &mut Site, pod: &Backend, cases: &[Annotations]) {
    let name = |index| format!("case-{index}");
    site.apply_all(
        cases
            .iter()
            .enumerate()
            .map(|(index, case)| annotated(&name(index), case).into()),
    );
    for (index, case) in cases.iter().enumerate() {
        for scheme in ["http", "https"] {
            let status = site.status(&format!("{scheme}://{}.example.com/", name(index)));
            assert!(
                matches!(status, 403 | 404 | 503),
                "{case:?} answered {status} over {scheme}"
            );
        }
        let line = site.wait_for_log(&[&format!("app/{}\"", name(index)), case.last().unwrap().0]);
        assert!(line.contains("closed") || line.contains("refused"), "{case:?}: {line}");
    }
    assert_eq!((pod.requests(), site.status(APP)), (0, 200));
}

#[test]
fn what_ingress_nginx_served_unguarded_is_closed() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let url = url_of(&auth);
    let (external, https) = (("auth-url", &*url), ("backend-protocol", "HTTPS"));
    let mut site = Site::serving(&[&pod])
        .with(users("ann:{PLAIN}secret"))
        .with(ca_secret("trust", "ca"))
        .with(objects::tls_secret("no-ca", &pki::issue("app", &[])))
        .start();
    assert_all_closed(
        &mut site,
        &pod,
        &[
            &[("auth-secret", "users")],
            &[("auth-secret", "users"), ("auth-type", "")],
            &[("auth-url", "")],
            &[external, ("auth-request-redirect", "https://$host/back")],
            &[external, ("auth-always-set-cookie", "yes")],
            &[external, ("auth-cache-duration", "200 5m; 401 1m")],
            &[("auth-tls-secret", "app/no-ca")],
            &[https, ("proxy-ssl-secret", "app/trust"), ("proxy-ssl-verify", "true")],
            &[https, ("proxy-ssl-verify", "on"), ("proxy-ssl-secret", "app/no-ca")],
            &[https, ("proxy-ssl-verify", "on")],
        ],
    );
}

#[test]
fn a_missing_or_broken_part_closes_its_route() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let url = url_of(&auth);
    let external = ("auth-url", &*url);
    let mut site = Site::serving(&[&pod])
        .with(objects::secret("junk", &[("ca.crt", "junk")]))
        .with(objects::config_map("bad-name", json!({"X.Y": "1"})))
        .start();
    assert_all_closed(
        &mut site,
        &pod,
        &[
            &[("auth-type", "basic")],
            &[("auth-type", "basic"), ("auth-secret", "junk")],
            &[("auth-secret", "junk"), ("auth-type", "bearer")],
            &[("auth-url", "auth.test/verify")],
            &[("auth-url", "http:///verify")],
            &[("auth-url", "http://auth.test/a%20b")],
            &[external, ("auth-method", "FETCH")],
            &[external, ("auth-response-headers", "X-User;")],
            &[external, ("auth-cache-duration", "200")],
            &[external, ("auth-proxy-set-headers", "app/absent")],
            &[external, ("auth-proxy-set-headers", "app/bad-name")],
            &[("auth-tls-secret", "app/junk")],
            &[("auth-tls-secret", "junk")],
            &[("proxy-ssl-secret", "app/junk")],
            &[("proxy-ssl-secret", "junk")],
            &[("limit-rps", "many")],
            &[("limit-rps", "1"), ("limit-allowlist", "10.0.0.0/33")],
        ],
    );
}

#[test]
fn references_cross_namespaces_only_when_allowed() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let (url, ca) = (url_of(&auth), pki::authority_pem("ca"));
    let cases: [Annotations; 5] = [
        &[("auth-type", "basic"), ("auth-secret", "far/secret")],
        &[("auth-tls-secret", "far/secret")],
        &[("proxy-ssl-secret", "far/secret")],
        &[("auth-url", &url), ("auth-proxy-set-headers", "far/headers")],
        &[("custom-headers", "far/headers")],
    ];
    let mut site = Site::serving(&[&pod])
        .with(objects::secret(
            "far/secret",
            &[("auth", "ann:{PLAIN}secret"), ("ca.crt", &ca)],
        ))
        .with(objects::config_map("far/headers", json!({"X-Far": "1"})))
        .spec(json!({"globalAllowedResponseHeaders": ["X-Far"]}))
        .start();
    assert_all_closed(&mut site, &pod, &cases);
    site.configure(json!({"globalAllowedResponseHeaders": ["X-Far"], "allowCrossNamespaceResources": true}));
    let statuses = [0, 1, 2, 3, 4].map(|index| site.status(&format!("https://case-{index}.example.com/")));
    assert_eq!(statuses, [401, 400, 200, 200, 200]);
}

#[test]
fn the_risk_level_and_blocked_words_refuse_an_ingress() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let spec = json!({"annotationsRiskLevel": "Medium", "annotationValueWordBlocklist": ["forbidden"]});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    assert_all_closed(
        &mut site,
        &pod,
        &[
            &[("auth-url", &url_of(&auth))],
            &[("upstream-vhost", "a-forbidden-name")],
        ],
    );
    site.configure(json!({}));
    assert_eq!(
        [0, 1].map(|index| site.status(&format!("http://case-{index}.example.com/"))),
        [200, 200]
    );
}

#[test]
fn a_global_auth_url_without_a_host_is_not_accepted() {
    let (pod, auth) = (Backend::named("web"), Backend::always(Reply::status(401)));
    let mut site = Site::serving(&[&pod])
        .spec(json!({"globalAuthURL": url_of(&auth)}))
        .start();
    site.configure(json!({"globalAuthURL": "auth.test/verify"}));
    site.wait_for_log(&["globalAuthURL"]);
    assert_eq!((site.status(APP), pod.requests()), (401, 0));
}

#[test]
fn a_newcomers_broken_ca_does_not_close_anothers_host() {
    let pod = Backend::named("web");
    let newcomer =
        annotated("tenant/app", &[("auth-tls-secret", "tenant/absent")]).paths(&[("/tenant", "Prefix", "web")]);
    let site = Site::serving(&[&pod])
        .service("tenant/web", &[&pod])
        .with(Ingress::new("app").created(1));
    let mut site = site.with(newcomer.created(2)).start();
    assert_eq!(
        [site.status(SECURE_APP), site.status(&format!("{SECURE_APP}tenant"))],
        [200, 200]
    );
    site.configure(json!({"hostOwners": objects::every_host_shared()}));
    assert_eq!(site.status(SECURE_APP), 200);
    assert!(matches!(site.status(&format!("{SECURE_APP}tenant")), 403 | 503));
}
