//! TLS that ends at the pod.

use std::io::{Read, Write};
use std::thread::sleep;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};

use super::wait_for_line;
use crate::support::*;

const ON: (&str, &str) = ("ssl-passthrough", "true");
const OF_THE_POD: Option<&str> = Some("backend");

fn app() -> Ingress {
    Ingress::new("app").annotation(ON.0, ON.1).created(10)
}

fn enabled(mut spec: Value) -> Value {
    spec["enableSSLPassthrough"] = true.into();
    spec
}

fn passing(pods: &[&Backend]) -> SiteBuilder {
    Site::serving(pods).with(app()).spec(enabled(json!({})))
}

fn is_passed(site: &Site, url: &str) -> bool {
    site.get(url).certificate() == OF_THE_POD
}

#[test]
fn it_needs_the_flag_or_the_field_and_the_field_wins() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).with(app()).start();
    assert!(!is_passed(&site, SECURE_APP));
    site.wait_for_log(&["ssl-passthrough", "set enableSSLPassthrough"]);

    let site = Site::serving(&[&pod])
        .with(app())
        .with(Ingress::new("other"))
        .flag("--enable-ssl-passthrough");
    let mut site = site.start();
    assert!(is_passed(&site, SECURE_APP) && is_passed(&site, "https://APP.example.com/"));
    assert_eq!(pod.last().header("x-forwarded-for"), None);
    assert!(!is_passed(&site, "https://other.example.com/"));
    let nameless = TlsOptions {
        sni: Some(String::new()),
        ..TlsOptions::default()
    };
    assert_ne!(site.request(SECURE_APP).tls(nameless).send().certificate(), OF_THE_POD);

    let mut tunnel = site.request(SECURE_APP).upgrade();
    site.configure(json!({"enableSSLPassthrough": false}));
    assert!(!is_passed(&site, SECURE_APP) && tunnel.echoes());
}

#[test]
fn connections_are_balanced_over_pods_and_pass_a_dead_one() {
    let (a, b, dead) = (Backend::named("a"), Backend::named("b"), Backend::dead());
    let mut site = passing(&[&a, &b]).start();
    for _ in 0..10 {
        assert!(is_passed(&site, SECURE_APP));
    }
    assert_eq!((a.requests(), b.requests()), (5, 5));
    site.set_pods("web", &[&a, &dead]);
    for _ in 0..4 {
        assert_eq!(site.get(SECURE_APP).text(), "from a");
    }
    site.set_pods("web", &[]);
    assert_eq!(site.status(SECURE_APP), 0);
    wait_for_line(&site, " TCP 502 0 0 ");
}

#[test]
fn a_hello_may_come_in_several_records_and_segments_after_a_proxy_header() {
    let pod = Backend::named("web");
    let format = "$remote_addr $ssl_preread_server_name $status $proxy_upstream_name";
    let spec = enabled(json!({"useProxyProtocol": true, "logFormatStream": format}));
    let site = passing(&[&pod]).with(Ingress::new("other")).spec(spec).start();
    for (host, certificate_is_the_pods) in [("app.example.com", true), ("other.example.com", false)] {
        let (config, name) = TlsOptions::default().client(host);
        let (mut session, mut hello) = (ClientConnection::new(config, name).unwrap(), Vec::new());
        session.write_tls(&mut hello).unwrap();
        let mut wire = b"PROXY TCP4 203.0.113.5 192.0.2.2 4711 443\r\n".to_vec();
        for record in hello[5..].chunks(50) {
            wire.extend([&hello[..3], &[0, record.len() as u8], record].concat());
        }
        let request = site.request(&format!("https://{host}/")).header("Connection", "close");
        let mut socket = request.dial().unwrap();
        for segment in wire.chunks(101) {
            socket.write_all(segment).unwrap();
            // Lets the proxy read each piece alone.
            sleep(Duration::from_millis(5));
        }
        let (mut stream, mut status) = (StreamOwned::new(session, socket), [0; 12]);
        stream
            .write_all(&request.bytes())
            .and_then(|()| stream.read_exact(&mut status))
            .unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        assert_eq!(
            Handshake::of(&stream.conn, None).peer.as_deref() == OF_THE_POD,
            certificate_is_the_pods
        );
    }
    assert_eq!(
        wait_for_line(&site, "app.example.com"),
        "203.0.113.5 app.example.com 200 app-web-80"
    );
}

#[test]
fn a_silent_connection_stays_and_an_unfinished_hello_does_not() {
    let pod = Backend::named("web");
    let spec = enabled(json!({"proxyStreamTimeout": "100ms", "clientHeaderTimeout": 2}));
    let site = passing(&[&pod]).spec(spec).start();
    let mut tunnel = site.request(SECURE_APP).upgrade();
    let unfinished = site.request(SECURE_APP).preamble([22, 3, 1, 2, 0, 1]).dial().unwrap();
    assert!(Wire::plain(unfinished).unwrap().closes_within(PATIENCE));
    assert!(tunnel.echoes());
}

#[test]
fn address_lists_hold() {
    let pod = Backend::named("web");
    let listed = app()
        .annotation("allowlist-source-range", "127.0.1.0/24")
        .annotation("denylist-source-range", "127.0.1.2");
    let site = passing(&[&pod])
        .with(listed)
        .spec(enabled(json!({"blockCIDRs": ["127.0.1.3"]})))
        .start();
    let from = |address| site.request(SECURE_APP).from(address).status();
    assert_eq!(
        ["127.0.1.1", "127.0.1.2", "127.0.1.3", "127.0.2.1"].map(from),
        [200, 0, 0, 0]
    );
    assert_eq!(pod.connections(), 1);
    assert!(wait_for_line(&site, "[127.0.2.1]").contains(" TCP 403 "));
}

#[test]
fn a_guard_that_cannot_hold_closes_the_connections() {
    let (pod, other) = (Backend::named("web"), Backend::named("other"));
    let users = objects::secret("users", &[("auth", "a:{PLAIN}b")]);
    let ca = objects::secret("ca", &[("ca.crt", &pki::authority_pem("ca"))]);
    let site = passing(&[&pod]).service("other", &[&other]).with(users).with(ca);
    let mut site = site.spec(enabled(json!({"allowSnippetAnnotations": true}))).start();
    for guard in [
        &[("auth-type", "basic"), ("auth-secret", "users")][..],
        &[("auth-url", &format!("http://{}/", other.address))],
        &[("auth-tls-secret", "app/ca")],
        &[("limit-rps", "5")],
        &[("configuration-snippet", "return 403;")],
        &[("allowlist-source-range", "nonsense")],
    ] {
        site.annotate(&[&[ON], guard].concat());
        assert_eq!(site.status(SECURE_APP), 0, "{guard:?}");
    }
    site.wait_for_log(&["are closed, since the password of Ingress app/app"]);
    assert_eq!(pod.connections(), 0);
    site.annotate(&[ON, ("limit-rps", "0"), ("backend-protocol", "HTTPS")]);
    assert!(is_passed(&site, SECURE_APP));

    // A client that is passed through could ask for the guarded path of another Ingress.
    let admin = |service| {
        let admin = Ingress::new("admin")
            .host("app.example.com")
            .paths(&[("/admin", "Prefix", service)]);
        admin.annotation("allowlist-source-range", "192.0.2.0/24").created(20)
    };
    site.apply(admin("web"));
    assert_eq!(site.status(SECURE_APP), 0);
    site.apply(admin("other"));
    assert_eq!(site.get("https://app.example.com/admin").text(), "from web");
    site.wait_for_log(&["admin", "only for plain HTTP"]);

    site.configure(enabled(json!({"blockUserAgents": ["robot"]})));
    site.wait_for_log(&["blockUserAgents does not hold"]);
}

#[test]
fn any_ingress_of_a_shared_host_can_ask_but_another_namespace_cannot_close_it() {
    let pod = Backend::named("web");
    let asking = Ingress::new("tenant/asking")
        .host("app.example.com")
        .paths(&[("/x", "Prefix", "web")]);
    let site = passing(&[&pod])
        .with(Ingress::new("app").created(10))
        .with(asking.annotation(ON.0, ON.1).created(20));
    let mut site = site.start();
    assert!(!is_passed(&site, SECURE_APP));
    site.configure(enabled(json!({"hostOwners": objects::every_host_shared()})));
    assert!(is_passed(&site, SECURE_APP));
    site.wait_for_log(&["Ingress tenant/asking passes", "its annotations and certificate"]);

    site.annotate(&[("limit-rps", "100")]);
    assert!(!is_passed(&site, SECURE_APP));
    site.wait_for_log(&["asking", "the limit on requests", "so TLS is terminated here"]);

    site.apply(app().paths(&[("/only", "Prefix", "web")]));
    assert!(!is_passed(&site, "https://app.example.com/only"));
    site.wait_for_log(&["has no path /"]);
    site.apply(app().host("*.example.com"));
    assert!(!is_passed(&site, "https://any.example.com/"));
    site.wait_for_log(&["only a whole name"]);
}
