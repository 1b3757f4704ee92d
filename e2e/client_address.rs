//! One client address and scheme, which an untrusted peer cannot forge.

use std::net::SocketAddr;
use std::time::Duration;

use ppp::v2;
use serde_json::json;

use crate::support::*;

const BALANCER: &str = "127.0.1.1";
const STRANGER: &str = "127.0.2.1";
const TRUSTED: [&str; 1] = ["127.0.1.0/24"];
const CLIENT: &str = "203.0.113.5";

/// The address, scheme, host and port that the pod is told.
fn told(request: &Request, pod: &Backend) -> [String; 4] {
    assert_eq!(request.status(), 200);
    let received = pod.last();
    ["x-real-ip", "x-forwarded-proto", "x-forwarded-host", "x-forwarded-port"]
        .map(|name| received.header_values(name).join(","))
}

fn claiming_everything(site: &Site) -> Request {
    let request = site
        .request(APP)
        .header("X-Forwarded-For", CLIENT)
        .header("X-Real-IP", CLIENT);
    request
        .header("X-Forwarded-Proto", "https")
        .header("X-Forwarded-Host", "app.example.com")
        .header("X-Forwarded-Port", 4443)
}

fn version_1(source: &str, port: u16) -> String {
    format!("PROXY TCP4 {source} 192.0.2.2 4711 {port}\r\n")
}

fn version_2(source: &str, destination: &str) -> Vec<u8> {
    let addresses: (SocketAddr, SocketAddr) = (source.parse().unwrap(), destination.parse().unwrap());
    let header = v2::Builder::with_addresses(v2::Version::Two | v2::Command::Proxy, v2::Protocol::Stream, addresses);
    header.write_tlv(v2::Type::NoOp, &[0; 300]).unwrap().build().unwrap()
}

#[test]
fn forwarded_headers_count_only_from_a_trusted_peer() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let claim = claiming_everything(&site);
    assert_eq!(told(&claim.clone().from(BALANCER), &pod)[..2], [BALANCER, "http"]);

    site.configure(json!({"useForwardedHeaders": true, "proxyRealIPCIDR": TRUSTED}));
    assert_eq!(
        told(&claim.clone().from(BALANCER), &pod),
        [CLIENT, "https", "app.example.com", "4443"]
    );
    let forged = told(&claim.from(STRANGER), &pod);
    assert_eq!(forged[..2], [STRANGER, "http"]);
    assert_ne!(forged[3], "4443");
    assert_eq!(pod.last().header_values("x-forwarded-for"), [STRANGER]);

    let elsewhere = site.request(APP).header("X-Forwarded-Host", "other.example.com");
    assert_eq!(told(&elsewhere.clone().from(BALANCER), &pod)[2], "other.example.com");
    assert_eq!(told(&elsewhere.from(STRANGER), &pod)[2], "app.example.com");
}

#[test]
fn a_stranger_passes_no_list_and_skips_no_redirect() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .spec(json!({"useForwardedHeaders": true, "proxyRealIPCIDR": TRUSTED}))
        .start();
    let claim = claiming_everything(&site);
    let statuses = || [BALANCER, STRANGER].map(|peer| claim.clone().from(peer).status());
    site.annotate(&[("allowlist-source-range", CLIENT)]);
    assert_eq!(statuses(), [200, 403]);

    let certificate = objects::tls_secret("certificate", &pki::issue("app", &["app.example.com"]));
    site.apply_all([certificate, Ingress::new("app").tls("certificate").into()]);
    assert_eq!(statuses(), [200, 308]);
}

#[test]
fn each_request_on_a_connection_has_its_own_client() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .spec(json!({"useForwardedHeaders": true}))
        .start();
    let mut wire = site
        .request(APP)
        .from(BALANCER)
        .header("X-Forwarded-For", CLIENT)
        .begin();
    wire.read_response("GET").unwrap();
    site.request(APP).send_on(&mut wire).unwrap();
    assert_eq!(pod.last().header("x-real-ip"), Some(BALANCER));
}

#[test]
fn the_peer_can_be_appended_to_the_chain() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"useForwardedHeaders": true, "computeFullForwardedFor": true, "proxyRealIPCIDR": TRUSTED}));
    claiming_everything(&site).from(BALANCER).send();
    assert_eq!(
        pod.last().header_values("x-forwarded-for"),
        [format!("{CLIENT}, {BALANCER}")]
    );
}

#[test]
fn another_header_gives_the_address_and_nothing_else() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"enableRealIP": true, "forwardedForHeader": "CF-Connecting-IP", "proxyRealIPCIDR": TRUSTED}));
    let claim = claiming_everything(&site).header("CF-Connecting-IP", "2001:db8::7");
    assert_eq!(told(&claim.clone().from(BALANCER), &pod)[..2], ["2001:db8::7", "http"]);
    assert_eq!(told(&claim.from(STRANGER), &pod)[0], STRANGER);
}

#[test]
fn proxy_protocol_gives_the_address_only_from_a_trusted_peer() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(site.request(APP).preamble(version_1(CLIENT, 80)).status(), 400);

    site.configure(json!({"useProxyProtocol": true, "proxyRealIPCIDR": TRUSTED}));
    for (preamble, client) in [
        (version_1(CLIENT, 80).into_bytes(), CLIENT),
        (
            b"PROXY TCP6 2001:db8::7 2001:db8::1 4711 80\r\n".to_vec(),
            "2001:db8::7",
        ),
        (b"PROXY UNKNOWN\r\n".to_vec(), BALANCER),
        (version_2("203.0.113.5:4711", "192.0.2.2:80"), CLIENT),
        (version_2("[2001:db8::7]:4711", "[2001:db8::1]:80"), "2001:db8::7"),
        (b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0".to_vec(), BALANCER),
        (b"\r\n\r\n\0\r\nQUIT\n\x20\x11\0\0".to_vec(), BALANCER),
        (b"PROXY TCP6 2001:db8::7 192.0.2.2 4711 80\r\n".to_vec(), "2001:db8::7"),
    ] {
        for url in [APP, SECURE_APP] {
            let request = site.request(url).preamble(preamble.clone());
            assert_eq!(told(&request.clone().from(BALANCER), &pod)[0], client);
            assert_eq!(told(&request.from(STRANGER), &pod)[0], STRANGER);
        }
    }
    let terminated = site.request(APP).preamble(version_1(CLIENT, 443));
    assert_eq!(told(&terminated.clone().from(BALANCER), &pod)[1], "https");
    assert_eq!(told(&terminated.from(STRANGER), &pod)[1], "http");
}

#[test]
fn a_proxy_header_may_come_in_pieces() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).spec(json!({"useProxyProtocol": true})).start();
    for header in [
        version_1(CLIENT, 80).into_bytes(),
        version_2("203.0.113.5:4711", "192.0.2.2:80"),
    ] {
        let request = site.request(APP);
        let mut wire = request.connect().unwrap();
        for piece in header.chunks(7) {
            wire.send(piece).unwrap();
            std::thread::sleep(Duration::from_millis(2));
        }
        assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
        assert_eq!(pod.last().header("x-real-ip"), Some(CLIENT));
    }
}

#[test]
fn a_missing_bad_or_late_proxy_header_ends_the_connection() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"useProxyProtocol": true, "proxyProtocolHeaderTimeout": "500ms"}));
    for preamble in [
        String::new(),
        version_1("nobody", 80),
        format!("PROXY TCP4 {}", "1".repeat(200)),
    ] {
        assert_eq!(site.request(APP).preamble(preamble).status(), 0);
    }
    assert!(
        site.request(APP)
            .preamble("PROXY TCP4 ")
            .connect()
            .unwrap()
            .closes_within(Duration::from_secs(4))
    );
    assert_eq!(pod.requests(), 0);
}

#[test]
fn by_default_only_private_shared_and_loopback_peers_are_trusted() {
    let pod = Backend::named("web");
    let spec = json!({"useForwardedHeaders": true, "whitelistSourceRange": [CLIENT]});
    let site = Site::serving(&[&pod]).spec(spec).start();
    let claimed = |forwarded_for: String| site.request(APP).header("X-Forwarded-For", forwarded_for).status();
    // The address is the last one that is not a trusted proxy's.
    for hop in [
        "10.1.2.3",
        "172.31.0.1",
        "192.168.0.1",
        "100.127.0.1",
        "127.0.0.2",
        "fd00::1",
        "::1",
    ] {
        assert_eq!(claimed(format!("{CLIENT}, {hop}")), 200, "{hop}");
    }
    for hop in [
        "198.51.100.7",
        "172.32.0.1",
        "100.128.0.1",
        "169.254.0.1",
        "2001:db8::1",
    ] {
        assert_eq!(claimed(format!("{CLIENT}, {hop}")), 403, "{hop}");
    }
}
