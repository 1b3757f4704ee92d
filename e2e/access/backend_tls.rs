//! The `proxy-ssl-*` annotations.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::authority::Authority;
use super::*;

const HTTPS: (&str, &str) = ("backend-protocol", "HTTPS");
const VERIFIED: [(&str, &str); 4] = [
    HTTPS,
    ("proxy-ssl-secret", "app/trust"),
    ("proxy-ssl-verify", "on"),
    ("proxy-ssl-name", "backend.example.com"),
];

fn trust(name: &str, authority: &str, client: &str) -> Value {
    let (ca, identity) = (pki::authority_pem(authority), pki::issue(client, &[]));
    objects::secret(
        name,
        &[
            ("ca.crt", &ca),
            ("tls.crt", &identity.certificate),
            ("tls.key", &identity.key),
        ],
    )
}

fn verified(name: &str) -> Ingress {
    annotated(name, &VERIFIED)
}

/// The client certificate that the pod saw for this URL.
fn identity_for(site: &Site, pod: &Backend, url: &str) -> Option<String> {
    assert_eq!(site.status(url), 200, "{url}");
    pod.last().tls.unwrap().peer
}

#[test]
fn trust_and_identity_rotate_past_pooled_connections() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(trust("trust", "ca", "first"))
        .with(verified("app"))
        .flag("--workers=1")
        .start();
    assert_eq!(identity_for(&site, &pod, APP).unwrap(), "first");
    assert_eq!(
        (status_over_both(&site.request(SECURE_APP)), pod.connections()),
        (200, 1)
    );
    site.apply(trust("trust", "ca", "second"));
    assert_eq!(identity_for(&site, &pod, APP).unwrap(), "second");
    site.apply(trust("trust", "stranger", "second"));
    assert_eq!(status_over_both(&site.request(SECURE_APP)), 502);
    site.delete("Secret", "trust");
    assert_eq!(site.status(APP), 503);
    site.wait_for_log(&["app/app", "closed", "trust"]);
    site.apply(ca_secret("trust", "ca"));
    assert_eq!(identity_for(&site, &pod, APP), None);
}

#[test]
fn routes_to_one_pod_share_no_connection_across_names_trust_or_identities() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(trust("trust", "ca", "first"))
        .with(trust("second", "ca", "second"))
        .with(trust("distrust", "stranger", "first"))
        .with(verified("app"))
        .with(verified("second").annotation("proxy-ssl-secret", "app/second"))
        .with(verified("sni").annotation("proxy-ssl-server-name", "on"))
        .with(verified("distrust").annotation("proxy-ssl-secret", "app/distrust"))
        .with(
            verified("lax")
                .annotation("proxy-ssl-secret", "app/distrust")
                .annotation("proxy-ssl-verify", "off"),
        )
        .with(verified("misnamed").annotation("proxy-ssl-name", "wrong.example.com"))
        .with(annotated("nameless", &VERIFIED[..3]))
        .with(annotated("plain", &[HTTPS]))
        .flag("--workers=1")
        .start();
    let url = |name| format!("http://{name}.example.com/");
    for _ in 0..2 {
        for (name, client, sni) in [
            ("plain", None, None),
            ("app", Some("first"), None),
            ("second", Some("second"), None),
            ("sni", Some("first"), Some("backend.example.com")),
            ("lax", Some("first"), None),
        ] {
            assert_eq!(identity_for(&site, &pod, &url(name)).as_deref(), client, "{name}");
            assert_eq!(pod.last().tls.unwrap().sni.as_deref(), sni, "{name}");
        }
        assert_eq!(
            ["distrust", "misnamed", "nameless"].map(|name| site.status(&url(name))),
            [502; 3]
        );
    }
}

#[test]
fn protocols_and_ciphers_are_chosen() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(ca_secret("trust", "ca"))
        .flag("--workers=1")
        .start();
    for (key, value, cipher) in [
        ("proxy-ssl-ciphers", "ECDHE+CHACHA20", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        (
            "proxy-ssl-ciphers",
            "HIGH:!AES256:!CHACHA20",
            "ECDHE-ECDSA-AES128-GCM-SHA256",
        ),
        ("proxy-ssl-protocols", "TLSv1.2 TLSv1.3", "TLS13"),
    ] {
        site.apply(verified("app").annotation(key, value));
        assert_eq!(site.status(APP), 200, "{value}");
        assert!(pod.last().tls.unwrap().cipher.unwrap().starts_with(cipher), "{value}");
    }
}

#[test]
fn settings_spread_over_the_host_unless_told_not_to() {
    let pod = Backend::named("web");
    let beside = |name, path| {
        annotated(name, &[HTTPS])
            .host("app.example.com")
            .paths(&[(path, "Prefix", "web")])
            .created(2)
    };
    let mut site = Site::serving(&[&pod])
        .with(trust("trust", "ca", "first"))
        .with(verified("app").created(1))
        .with(beside("api", "/api"))
        .start();
    assert_eq!(identity_for(&site, &pod, &format!("{APP}api")).unwrap(), "first");
    site.configure(json!({"proxySSLLocationOnly": true}));
    assert_eq!(identity_for(&site, &pod, &format!("{APP}api")), None);
}

#[test]
fn the_hosts_settings_hold_for_its_auth_server_too() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let app = verified("app").annotation("auth-url", &format!("https://{}/verify", auth.address));
    let mut site = Site::serving(&[&pod])
        .with(trust("trust", "ca", "first"))
        .with(app)
        .start();
    assert_eq!(identity_for(&site, &auth, APP).unwrap(), "first");
    site.apply(trust("trust", "stranger", "first"));
    assert_eq!((site.status(APP), auth.requests()), (500, 1));
}

/// A pod that presents this identity.
fn pod_presenting(identity: &pki::Identity) -> Backend {
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(
        config
            .with_single_cert(identity.chain(), identity.private_key())
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut pod = Backend::dead();
    pod.address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            // A proxy that rejects the certificate ends the connection.
            let _ = std::io::Read::read(&mut stream, &mut [0; 4096])
                .and_then(|_| stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
        }
    });
    pod
}

#[test]
fn depth_and_revocation_bind_a_backend_known_by_its_common_name() {
    let root = Authority::root();
    let upper = root.intermediate("upper");
    let lower = upper.intermediate("lower");
    let pod = pod_presenting(&lower.issue("backend.example.com", 7));
    let mut site = Site::serving(&[&pod])
        .with(objects::secret("trust", &[("ca.crt", &root.pem())]))
        .with(verified("app"))
        .start();
    assert_eq!(site.status(APP), 502);
    site.apply(verified("app").annotation("proxy-ssl-verify-depth", "2"));
    assert_eq!(site.status(APP), 204);
    for (serial, status) in [(8, 204), (7, 502)] {
        let lists = [&root, &upper, &lower].map(|each| each.revoking(serial)).concat();
        site.apply(objects::secret("trust", &[("ca.crt", &root.pem()), ("ca.crl", &lists)]));
        assert_eq!(site.status(APP), status);
    }
}

#[test]
fn a_client_certificate_serves_no_other_namespace_of_a_shared_host() {
    let (pod, theirs) = (Backend::named("web"), Backend::named("theirs"));
    let at = |ingress: Ingress, path, second| {
        ingress
            .host("app.example.com")
            .paths(&[(path, "Prefix", "web")])
            .created(second)
    };
    let canary = annotated("tenant/canary", &[("canary", "true"), ("canary-weight", "100")]);
    let guarded = annotated(
        "tenant/guarded",
        &[("auth-url", &format!("https://{}/", theirs.address))],
    );
    let site = Site::serving(&[&pod])
        .service("tenant/web", &[&theirs])
        .spec(json!({"hostOwners": [{"hosts": ["app.example.com"], "namespaces": ["app", "tenant"]}]}))
        .with(trust("trust", "ca", "first"))
        .with(at(verified("app"), "/", 1))
        .with(at(annotated("sibling", &[HTTPS]), "/sibling", 2))
        .with(at(annotated("tenant/own", &[HTTPS]), "/own", 3))
        .with(at(guarded, "/guarded", 4))
        .with(at(canary, "/", 5))
        .start();
    for path in ["", "sibling"] {
        assert_eq!(identity_for(&site, &pod, &format!("{APP}{path}")).unwrap(), "first");
    }
    assert_eq!(theirs.requests(), 0);
    assert_eq!(
        ["own", "guarded"].map(|path| site.status(&format!("{APP}{path}"))),
        [200, 200]
    );
    let handshakes: Vec<_> = theirs
        .received()
        .into_iter()
        .filter_map(|request| request.tls)
        .collect();
    assert!(handshakes.len() == 2 && handshakes.iter().all(|handshake| handshake.peer.is_none()));
    site.wait_for_log(&["tenant/own", "serves only its own namespace"]);
    site.wait_for_log(&["tenant/canary", "serves no other namespace"]);
}
