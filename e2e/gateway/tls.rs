//! Certificates of listeners, of clients and of backends.

use super::*;
use crate::access::presenting;

fn authority(name: &str) -> Value {
    objects::config_map("ca", json!({"ca.crt": pki::authority_pem(name)}))
}

fn asking_for_certificates() -> Value {
    let listeners = [443, 444].map(|port| with_certificate("HTTPS", port, "edge"));
    let validation = json!({"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]});
    gateway("edge", listeners).and(
        "spec.tls.frontend",
        json!({"default": {"validation": validation}, "perPort": [{"port": 444, "tls": {}}]}),
    )
}

#[test]
fn each_listener_has_its_certificate_and_a_request_for_another_is_misdirected() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let named = |name: &str, secret| {
            with_certificate("HTTPS", 443, secret)
                .and("name", name)
                .and("hostname", format!("{name}.example.com"))
        };
        let listeners = [named("app", "edge"), named("shop", "other/shop")];
        let site = edge(&pod)
            .with(gateway("edge", listeners))
            .with(certificate("other/shop", &["shop.example.com"]));
        let mut site = site.with(http_route("shop", to("web"))).start();
        let shop = at(443, "https://shop.example.com/");
        assert_eq!(
            [shop.status(), at(443, "https://unknown.example.com/").status()],
            [0, 0]
        );
        site.apply(grant("other/certificates", "Gateway", "Secret"));
        assert_eq!(shop.send().certificate(), Some("shop"));

        let connection = Http2::connect(&at(443, SECURE_APP));
        let statuses = ["app", "shop", "unknown"].map(|name| {
            connection
                .send(&at(443, &format!("https://{name}.example.com/")))
                .status()
        });
        assert_eq!(statuses, [200, 421, 404]);
        site.wait_for_metric(
            "tidegate_ssl_certificate_info",
            &["host=\"shop.example.com\"", "secret_name=\"shop\""],
            1,
        );
    });
}

#[test]
fn a_port_that_asks_for_certificates_is_not_passed_by_an_earlier_connection_or_without_its_ca() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let mut site = edge(&pod).with(authority("ca")).start();
        let (anonymous, ann) = (
            at(443, SECURE_APP),
            presenting(at(443, SECURE_APP), &pki::issue("ann", &[])),
        );
        let earlier = Http2::connect(&anonymous);
        assert_eq!(earlier.send(&anonymous).status(), 200);

        site.apply(asking_for_certificates());
        assert_eq!(
            [anonymous.status(), ann.status(), at(444, SECURE_APP).status()],
            [0, 200, 200]
        );
        assert!(
            !earlier
                .try_send(&anonymous)
                .is_ok_and(|response| response.status() == 200)
        );
        site.apply(authority("stranger"));
        assert_eq!(ann.status(), 0);
        site.delete("ConfigMap", "ca");
        assert_eq!(
            [anonymous.status(), ann.status(), at(444, SECURE_APP).status()],
            [0, 0, 200]
        );
    });
}

#[test]
fn a_policy_verifies_the_backend_and_no_gateway_lends_its_identity_to_another() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let showing =
            gateway("edge", [listener("HTTP", 80)]).and("spec.tls.backend.clientCertificateRef", reference("client"));
        let both = http_route("app", to("web")).and("spec.parentRefs", json!(["edge", "plain"].map(reference)));
        let mut site = edge(&pod)
            .with(certificate("client", &[]))
            .with(showing)
            .with(gateway("plain", [listener("HTTP", 81)]))
            .with(both)
            .with(Ingress::new("app"))
            .with(authority("ca"))
            .with(backend_tls_policy("web", "web", "backend.example.com"))
            .flag("--workers=1")
            .start();
        let handshake = |request: Request| {
            assert_eq!(request.status(), 200);
            pod.last().tls.map(|tls| (tls.sni.unwrap(), tls.peer))
        };
        assert_eq!(
            handshake(at(80, APP)),
            Some(("backend.example.com".into(), Some("client".into())))
        );
        assert_eq!(handshake(at(81, APP)), Some(("backend.example.com".into(), None)));
        assert_eq!(handshake(site.request(APP)), None);

        site.apply(backend_tls_policy("web", "web", "wrong.example.com"));
        assert_eq!(at(80, APP).status(), 502);
        site.delete("ConfigMap", "ca");
        assert_eq!((at(80, APP).status(), pod.requests()), (500, 3));
    });
}

#[test]
fn ssl_redirect_holds_once_it_is_set_for_the_names_that_have_https() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let listeners = [
            listener("HTTP", 80),
            with_certificate("HTTPS", 443, "edge").and("hostname", "app.example.com"),
        ];
        let site = edge(&pod)
            .with(gateway("edge", listeners))
            .with(http_route("plain", to("web")));
        let mut site = site.spec(json!({"sslRedirect": true})).start();
        let urls = [APP, "http://plain.example.com/"];
        assert_eq!(urls.map(|url| at(80, url).status()), [308, 200]);
        site.configure(json!({"sslRedirect": true, "gatewayAddress": "Shared"}));
        assert_eq!(urls.map(|url| site.status(url)), [308, 200]);
    });
}
