//! Certificates, protocol versions, redirects to HTTPS and HSTS.

use rustls::version::{TLS12, TLS13};
use serde_json::json;

use crate::support::*;

fn secured(pod: &Backend) -> SiteBuilder {
    let certificate = objects::tls_secret("certificate", &pki::issue("first", &["app.example.com"]));
    Site::serving(&[pod])
        .with(certificate)
        .with(Ingress::new("app").tls("certificate"))
}

#[test]
fn a_key_of_another_certificate_is_reported_and_not_served() {
    let pod = Backend::named("web");
    let mismatched = pki::Identity {
        key: pki::issue("other", &[]).key,
        ..pki::issue("app", &["app.example.com"])
    };
    let site = secured(&pod)
        .with(objects::tls_secret("certificate", &mismatched))
        .start();
    assert_eq!(site.get(SECURE_APP).certificate(), Some("default"));
    site.wait_for_log(&["app/app", "certificate"]);
}

#[test]
fn the_default_certificate_field_beats_the_flag() {
    let pod = Backend::named("web");
    let [flag, field] = ["flag", "field"].map(|name| objects::tls_secret(name, &pki::issue(name, &["any.test"])));
    let mut site = Site::serving(&[&pod])
        .with(flag)
        .with(field)
        .flag("--default-ssl-certificate=app/flag")
        .start();
    assert_eq!(site.get(SECURE_APP).certificate(), Some("flag"));
    site.configure(json!({"defaultSSLCertificate": "app/field"}));
    assert_eq!(site.get(SECURE_APP).certificate(), Some("field"));
}

#[test]
fn protocol_versions_are_chosen() {
    let pod = Backend::named("web");
    let mut site = secured(&pod).start();
    let speaking = |version| {
        site.request(SECURE_APP).tls(TlsOptions {
            version: Some(version),
            ..TlsOptions::default()
        })
    };
    let requests = [&TLS12, &TLS13].map(speaking);
    assert_eq!(requests.each_ref().map(Request::status), [200, 200]);
    for (protocols, statuses) in [("TLSv1.3", [0, 200]), ("TLSv1.2", [200, 0])] {
        site.configure(json!({"sslProtocols": protocols}));
        assert_eq!(requests.each_ref().map(Request::status), statuses, "{protocols}");
    }
}

#[test]
fn http_is_redirected_as_configured() {
    let pod = Backend::named("web");
    let mut site = secured(&pod).start();
    let response = site.get(&format!("{APP}a%20b?c=d"));
    assert_eq!(
        (response.status(), response.header("location")),
        (308, Some("https://app.example.com/a%20b?c=d"))
    );
    site.configure(json!({"httpRedirectCode": 301}));
    assert_eq!(site.status(APP), 301);
    site.configure(json!({"sslRedirect": false}));
    assert_eq!(site.status(APP), 200);
    site.annotate(&[("ssl-redirect", "true")]);
    assert_eq!(site.status(APP), 308);
}

#[test]
fn some_paths_are_never_redirected() {
    let pod = Backend::named("web");
    let paths = ["/.well-known/acme-challenge", "/open"].map(|path| (path, "ImplementationSpecific", "web"));
    let mut site = secured(&pod)
        .with(Ingress::new("app").paths(&paths).tls("certificate"))
        .start();
    let statuses = |site: &Site| paths.map(|(path, ..)| site.status(&format!("http://app.example.com{path}/token")));
    assert_eq!(statuses(&site), [200, 308]);
    site.configure(json!({"noTLSRedirectLocations": ["/open"]}));
    assert_eq!(statuses(&site), [308, 200]);
}

#[test]
fn hsts_is_sent_over_https_as_configured() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(site.get(APP).header("strict-transport-security"), None);
    for (spec, value) in [
        (json!({}), Some("max-age=31536000; includeSubDomains")),
        (
            json!({"hstsMaxAge": 60, "hstsIncludeSubdomains": false, "hstsPreload": true}),
            Some("max-age=60; preload"),
        ),
        (json!({"hsts": false}), None),
    ] {
        site.configure(spec);
        assert_eq!(site.get(SECURE_APP).header("strict-transport-security"), value);
    }
}

#[test]
fn a_redirect_can_be_forced_and_shaped() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let location = |site: &Site| site.get(&format!("{APP}docs/")).header("location").map(str::to_owned);
    let with_port = format!("https://app.example.com:{}/docs/", site.https.port());
    assert_eq!(location(&site), None);
    site.configure(json!({"forceSSLRedirect": true}));
    assert_eq!(location(&site).unwrap(), "https://app.example.com/docs");
    site.configure(json!({"forceSSLRedirect": true, "preserveTrailingSlash": true, "usePortInRedirects": true}));
    assert_eq!(location(&site).unwrap(), with_port);

    site.configure(json!({}));
    site.annotate(&[
        ("force-ssl-redirect", "true"),
        ("preserve-trailing-slash", "true"),
        ("use-port-in-redirects", "true"),
    ]);
    assert_eq!(location(&site).unwrap(), with_port);
}
