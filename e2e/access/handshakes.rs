//! Keys, ciphers, curves and resumed sessions.

use std::io::{Read, Write};
use std::sync::Arc;

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair};
use rustls::version::TLS12;
use rustls::{ClientConfig, ClientConnection, HandshakeKind, NamedGroup, StreamOwned};
use serde_json::json;

use super::*;

/// One request on a new connection. The client remembers its sessions between calls.
fn visit(site: &Site, client: &Arc<ClientConfig>) -> (u16, ClientConnection) {
    let request = site.request(SECURE_APP).header("Connection", "close");
    let session = ClientConnection::new(client.clone(), "app.example.com".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(session, request.dial().unwrap());
    stream.write_all(&request.bytes()).unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    (str::from_utf8(&start[9..]).unwrap().parse().unwrap(), stream.conn)
}

fn resumes(site: &Site, client: &Arc<ClientConfig>) -> (u16, bool) {
    let (status, session) = visit(site, client);
    (status, session.handshake_kind() == Some(HandshakeKind::Resumed))
}

/// One for each version of TLS.
fn clients(identity: Option<pki::Identity>) -> Vec<Arc<ClientConfig>> {
    let options = |&version| TlsOptions {
        version: Some(version),
        identity: identity.clone(),
        ..TlsOptions::default()
    };
    rustls::ALL_VERSIONS
        .iter()
        .map(|version| options(version).client("app.example.com").0)
        .collect()
}

#[test]
fn no_session_is_resumed_across_policies() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for spec in [json!({}), json!({"sslSessionCache": false, "sslSessionTickets": true})] {
        site.apply_all([
            objects::proxy_config("default", spec),
            ca_secret("clients", "ca"),
            Ingress::new("app").into(),
        ]);
        let clients = clients(Some(pki::issue("ann", &[])));
        let twice = |site: &Site, expected: [(u16, bool); 2]| {
            for client in &clients {
                assert_eq!([resumes(site, client), resumes(site, client)], expected);
            }
        };
        twice(&site, [(200, false), (200, true)]);
        site.annotate(&[("auth-tls-secret", "app/clients")]);
        twice(&site, [(200, false), (200, true)]);
        assert_eq!(pod.last().header("ssl-client-subject-dn"), Some("CN=ann,O=parity"));
        site.apply(Ingress::new("unrelated"));
        twice(&site, [(200, true), (200, true)]);
        site.apply(ca_secret("clients", "stranger"));
        for client in &clients {
            assert_eq!((resumes(&site, client), resumes(&site, client).0), ((400, false), 400));
        }
    }
}

#[test]
fn a_revocation_ends_sessions_and_binds_open_connections() {
    let (pod, root) = (Backend::named("web"), super::authority::Authority::root());
    let revoking = |serial| {
        objects::secret(
            "clients",
            &[("ca.crt", &root.pem()), ("ca.crl", &root.revoking(serial))],
        )
    };
    let mut site = Site::serving(&[&pod])
        .with(annotated("app", &[("auth-tls-secret", "app/clients")]))
        .start();
    let ann = root.issue("ann", 1);
    for spec in [json!({}), json!({"sslSessionCache": false, "sslSessionTickets": true})] {
        site.apply_all([objects::proxy_config("default", spec), revoking(9)]);
        let (clients, request) = (clients(Some(ann.clone())), presenting(site.request(SECURE_APP), &ann));
        let kept = Http2::connect(&request);
        assert_eq!(kept.send(&request).status(), 200);
        for client in &clients {
            assert_eq!(
                [resumes(&site, client), resumes(&site, client)],
                [(200, false), (200, true)]
            );
        }
        site.apply(revoking(1));
        assert_eq!(kept.send(&request).status(), 400);
        for client in &clients {
            // The second session was made under the new list, and its chain is judged again all the same.
            assert_eq!(
                [resumes(&site, client), resumes(&site, client)],
                [(400, false), (400, true)]
            );
        }
    }
}

#[test]
fn sessions_are_kept_as_configured() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).spec(json!({"sslSessionCache": false})).start();
    for client in clients(None) {
        assert_eq!([resumes(&site, &client).1, resumes(&site, &client).1], [false, false]);
    }

    site.configure(json!({"sslSessionCacheSize": "4k"}));
    let [first, crowd] = [(); 2].map(|()| clients(None).remove(1));
    assert_eq!([resumes(&site, &first).1, resumes(&site, &first).1], [false, true]);
    let mut forgetful = ClientConfig::clone(&crowd);
    forgetful.resumption = rustls::client::Resumption::disabled();
    let forgetful = Arc::new(forgetful);
    for _ in 0..64 {
        visit(&site, &forgetful);
    }
    assert!(!resumes(&site, &first).1, "a full cache kept its oldest session");

    for tickets in [false, true] {
        site.configure(json!({"sslSessionTimeout": "1s", "sslSessionTickets": tickets}));
        let clients = clients(None);
        for client in &clients {
            visit(&site, client);
        }
        std::thread::sleep(std::time::Duration::from_millis(2100));
        assert!(
            clients.iter().all(|client| !resumes(&site, client).1),
            "an old session was resumed"
        );
    }
}

#[test]
fn ciphers_and_curves_are_chosen() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let offering = |ciphers: Option<&str>| {
        let options = TlsOptions {
            version: Some(&TLS12),
            ciphers: ciphers.map(Into::into),
            ..TlsOptions::default()
        };
        site.request(SECURE_APP).tls(options)
    };
    let (any, narrow) = (offering(None), offering(Some("ECDHE-ECDSA-AES128-GCM-SHA256")));
    let chosen = || any.connect().unwrap().tls.unwrap().cipher.unwrap();
    assert_eq!(
        (chosen().as_str(), narrow.status()),
        ("ECDHE-ECDSA-AES128-GCM-SHA256", 200)
    );
    site.configure(json!({"sslCiphers": "AES256+EECDH", "sslECDHCurve": "prime256v1"}));
    assert_eq!(
        (chosen().as_str(), narrow.status()),
        ("ECDHE-ECDSA-AES256-GCM-SHA384", 0)
    );
    for client in clients(None) {
        assert_eq!(
            visit(&site, &client).1.negotiated_key_exchange_group().unwrap().name(),
            NamedGroup::secp256r1
        );
    }
    site.annotate(&[("ssl-ciphers", "CHACHA20:HIGH")]);
    assert_eq!(chosen(), "ECDHE-ECDSA-CHACHA20-POLY1305");
    site.annotate(&[("ssl-ciphers", "CHACHA20:HIGH"), ("ssl-prefer-server-ciphers", "false")]);
    assert!(chosen().contains("AES"), "the client's order did not win");
}

#[test]
fn keys_are_read_in_each_encoding() {
    let pem = |label, der: &[u8]| {
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            BASE64_STANDARD.encode(der)
        )
    };
    let issue = |name, rsa| {
        pki::Order {
            name,
            rsa,
            hosts: &["app.example.com"],
            ..pki::Order::default()
        }
        .issue()
    };
    let (mut pkcs1, mut sec1) = (issue("pkcs1", true), issue("sec1", false));
    // The PKCS#8 form of a 2048-bit key is the PKCS#1 form behind a fixed header.
    pkcs1.key = pem("RSA PRIVATE KEY", &pkcs1.private_key().secret_der()[26..]);
    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_ASN1_SIGNING, sec1.private_key().secret_der()).unwrap();
    let der: EcPrivateKeyRfc5915Der = pair.private_key().as_der().unwrap();
    // `openssl ecparam -genkey` writes the curve first.
    sec1.key = pem("EC PARAMETERS", b"\x06\x05\x2b\x81\x04\x00\x22") + &pem("EC PRIVATE KEY", der.as_ref());

    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(Ingress::new("app").tls("certificate"))
        .start();
    for (name, identity) in [("pkcs1", pkcs1), ("sec1", sec1), ("pkcs8", issue("pkcs8", true))] {
        site.apply(objects::tls_secret("certificate", &identity));
        assert_eq!(site.get(SECURE_APP).certificate(), Some(name));
    }
}
