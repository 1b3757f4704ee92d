//! TLSRoute, TCPRoute and UDPRoute.

use std::net::UdpSocket;

use super::*;

#[test]
fn one_port_passes_tls_through_ends_it_and_serves_https_by_name() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let named = |name: &str, listener: Value| {
            listener
                .and("name", name)
                .and("hostname", format!("{name}.example.com"))
        };
        let listeners = [
            named("passed", listener("TLS", 443).and("tls.mode", "Passthrough")),
            named("ended", with_certificate("TLS", 443, "edge")),
            named("app", with_certificate("HTTPS", 443, "edge")),
        ];
        let streams = route("TLSRoute", "streams", &["*.example.com"], json!([to("web")]));
        let mut site = edge(&pod).with(gateway("edge", listeners)).with(streams).start();
        let seen = |name| {
            let response = at(443, &format!("https://{name}.example.com/")).send();
            (
                response.certificate().unwrap().to_owned(),
                pod.last().header("x-forwarded-for").is_some(),
            )
        };
        assert_eq!(
            ["passed", "ended", "app"].map(seen),
            [("backend".into(), false), ("edge".into(), false), ("edge".into(), true)]
        );
        site.delete("TLSRoute", "streams");
        assert_eq!(
            ["passed", "ended", "app"].map(|name| at(443, &format!("https://{name}.example.com/")).status()),
            [0, 0, 200]
        );
    });
}

#[test]
fn the_oldest_tcp_route_has_the_port_behind_the_global_lists_and_a_change_spares_open_connections() {
    in_private_network(|| {
        let (pod, next) = (Backend::named("web"), Backend::named("next"));
        let made =
            |second, route: Value| route.and("metadata.creationTimestamp", format!("2020-01-01T00:00:0{second}Z"));
        let mut site = edge(&pod)
            .spec(json!({"denylistSourceRange": ["127.0.0.9"]}))
            .service("next", &[&next])
            .with(gateway("edge", [listener("TCP", 5432)]))
            .with(made(1, route("TCPRoute", "older", &[], json!([to("web")]))))
            .with(made(2, route("TCPRoute", "newer", &[], json!([to("next")]))))
            .start();
        assert_eq!(
            (at(5432, APP).send().text(), at(5432, APP).from("127.0.0.9").status()),
            ("from web".into(), 0)
        );
        site.wait_for_log(&["app/newer", "TCPRoute app/older takes all streams"]);
        let mut tunnel = at(5432, APP).upgrade();
        site.delete("TCPRoute", "older");
        assert_eq!(at(5432, APP).send().text(), "from next");
        assert!(tunnel.echoes());
    });
}

#[test]
fn a_udp_route_relays_datagrams_both_ways() {
    in_private_network(|| {
        let [pod, client] =
            [network::pod_address(), ([127, 0, 0, 1], 0).into()].map(|address| UdpSocket::bind(address).unwrap());
        let mut slice = objects::slice_at("dns", 0, pod.local_addr().unwrap(), json!({"ready": true}));
        slice["ports"][0]["protocol"] = "UDP".into();
        let service = objects::object(
            "v1",
            "Service",
            "dns",
            json!({"spec": {"ports": [{"name": "http", "port": 80, "protocol": "UDP"}]}}),
        );
        let site = Site::builder()
            .with(service)
            .with(slice)
            .with(gateway("edge", [listener("UDP", 53)]));
        let _site = site.with(route("UDPRoute", "dns", &[], json!([to("dns")]))).start();
        let receive = |socket: &UdpSocket| {
            let mut buffer = [0; 16];
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            let (length, sender) = socket.recv_from(&mut buffer).unwrap();
            (buffer[..length].to_vec(), sender)
        };
        client.send_to(b"question", "127.0.0.1:53").unwrap();
        let (question, proxy) = receive(&pod);
        pod.send_to(b"answer", proxy).unwrap();
        assert_eq!([question, receive(&client).0], [&b"question"[..], b"answer"]);
    });
}
