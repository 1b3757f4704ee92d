//! HTTP and HTTPS backends.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, SigningKey};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use serde_json::json;

use super::annotated;
use crate::support::*;

fn speaking(protocol: &str) -> Ingress {
    annotated("app", &[("backend-protocol", protocol)])
}

fn self_signed(key: &KeyPair, shape: impl FnOnce(&mut CertificateParams)) -> Vec<u8> {
    let mut parameters = CertificateParams::default();
    shape(&mut parameters);
    parameters.self_signed(key).unwrap().der().to_vec()
}

/// rcgen writes only version 3, so this drops the version field from a certificate with no extensions.
fn version_1(key: &KeyPair) -> Vec<u8> {
    fn der(tag: u8, content: &[u8]) -> Vec<u8> {
        let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
            [0, short @ ..0x80] => vec![short],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [&[tag][..], &length, content].concat()
    }
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    const ECDSA_WITH_SHA256: [u8; 12] = [0x30, 10, 6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2];
    let modern = self_signed(key, |_| {});
    let (_, modern) = x509_parser::parse_x509_certificate(&modern).unwrap();
    let fields = modern.tbs_certificate.as_ref();
    let version = fields
        .windows(VERSION_3.len())
        .position(|bytes| bytes == VERSION_3)
        .unwrap();
    let signed = der(0x30, &fields[version + VERSION_3.len()..]);
    let signature = der(3, &[vec![0], key.sign(&signed).unwrap()].concat());
    let certificate = der(0x30, &[&signed[..], &ECDSA_WITH_SHA256, &signature].concat());
    let (_, parsed) = x509_parser::parse_x509_certificate(&certificate).unwrap();
    assert_eq!((parsed.version().0, parsed.extensions().len()), (0, 0));
    certificate
}

/// Makes the pod of `web` one that shows this certificate and answers one request.
fn serve_once(site: &mut Site, certificate: &[u8], key: &KeyPair, version: &'static SupportedProtocolVersion) {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let key = provider
        .key_provider
        .load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.to_vec().into()], key));
    let builder = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap();
    let config = Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(identity)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.apply(super::slice_at(listener.local_addr().unwrap()));
    thread::spawn(move || {
        let mut stream = StreamOwned::new(ServerConnection::new(config).unwrap(), listener.accept()?.0);
        BufReader::new(&mut stream)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nsecure")?;
        stream.flush()
    });
}

#[test]
fn an_https_backend_may_have_any_certificate() {
    let mut site = Site::serving(&[]).with(speaking("HTTPS")).start();
    let key = KeyPair::generate().unwrap();
    let rsa = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let as_authority = |it: &mut CertificateParams| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    for (kind, key, certificate) in [
        ("no SAN", &key, self_signed(&key, |_| {})),
        ("an authority as the leaf", &rsa, self_signed(&rsa, as_authority)),
        (
            "expired",
            &key,
            self_signed(&key, |it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)),
        ),
        ("version 1", &key, version_1(&key)),
    ] {
        for version in [&TLS12, &TLS13] {
            serve_once(&mut site, &certificate, key, version);
            assert_eq!(site.get(APP).text(), "secure", "{kind}, {version:?}");
        }
    }
}

#[test]
fn auto_http_follows_the_client_and_shares_no_connection_between_schemes() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(speaking("auto_http"))
        .flag("--workers=1")
        .start();
    for url in [APP, SECURE_APP].repeat(3) {
        assert_eq!(site.status(url), 200);
        assert_eq!(pod.last().tls.is_some(), url == SECURE_APP);
    }
    assert_eq!(pod.connections(), 2);
}

#[test]
fn an_https_backend_takes_uploads_and_upgrades() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).with(speaking("HTTPS")).start();
    let body = bulk::pattern(bulk::MIB / 2);
    assert_eq!(site.request(APP).post(body.clone()).status(), 200);
    assert!(pod.last().body == body);
    assert!(site.request(APP).upgrade().echoes());
    assert!(pod.received().iter().all(|request| request.tls.is_some()));
}

#[test]
fn a_handshake_that_stalls_is_a_failure_to_connect() {
    let (silent, pod) = (TcpListener::bind("127.0.0.1:0").unwrap(), Backend::named("web"));
    let app = speaking("HTTPS")
        .annotation("proxy-connect-timeout", "1")
        .annotation("proxy-read-timeout", "600");
    let mut site = Site::serving(&[])
        .with(app)
        .with(super::slice_at(silent.local_addr().unwrap()))
        .start();
    assert_eq!(site.status(APP), 504);
    site.apply(objects::endpoint_slice("web", 1, &pod, json!({"ready": true})));
    assert_eq!([(); 2].map(|()| site.request(APP).post("once").status()), [200; 2]);
    assert_eq!(pod.requests(), 2);
}

#[test]
fn an_http_1_0_backend_gets_a_length_and_never_chunks() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).spec(json!({"proxyHTTPVersion": "1.0"})).start();
    assert_eq!(site.request(APP).post("hello").chunked().status(), 200);
    let seen = pod.last();
    assert_eq!(
        (&*seen.line, seen.header("content-length"), &*seen.text()),
        ("POST / HTTP/1.0", Some("5"), "hello")
    );
    site.annotate(&[("proxy-http-version", "1.1")]);
    assert_eq!(site.status(APP), 200);
    assert_eq!(pod.last().line, "GET / HTTP/1.1");
}

#[test]
fn the_connection_header_can_close_each_upstream_connection() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(annotated("app", &[("connection-proxy-header", "close")]))
        .start();
    let request = site.request(APP).post("hello");
    let mut wire = request.connect().unwrap();
    assert_eq!([(); 5].map(|()| request.send_on(&mut wire).unwrap().status()), [200; 5]);
    assert_eq!((pod.last().header("connection"), pod.connections()), (Some("close"), 5));
}
