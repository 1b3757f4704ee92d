//! Backends that would take every descriptor, or keep a request for ever.

use std::net::{Ipv4Addr, TcpStream, UdpSocket};

use serde_json::json;

use super::drill::Drill;
use crate::support::*;

const DESCRIPTORS: u64 = 512;
const PORT: u16 = 5432;

fn with_few_descriptors(site: SiteBuilder) -> Drill {
    let drill = Drill::start(site);
    drill.limit_descriptors(Some(DESCRIPTORS));
    wait_until("the budget follows the limit", || {
        drill.metric("tidegate_connection_budget_descriptors", &[]) < DESCRIPTORS as f64
    });
    drill
}

/// Runs a load that wants twice the descriptors.
#[track_caller]
fn assert_others_can_connect<T>(mut drill: Drill, load: impl FnOnce(&Drill) -> T) -> Drill {
    let held = load(&drill);
    drill.wait_until_over_share("connections");
    drill.assert_calm();
    // This one has no pooled connection yet.
    let newcomer = Backend::named("newcomer");
    drill.set_pods("newcomer", &[&newcomer]);
    drill.apply(Ingress::new("newcomer").to("newcomer"));
    assert_eq!(drill.get("http://newcomer.example.com/").text(), "from newcomer");
    assert_eq!(drill.admin("/healthz").status(), 200);
    drop(held);
    drill
}

fn assert_a_hung_pod_is_contained(protocol: &str) {
    let pod = Backend::unreachable();
    let app = Ingress::new("app")
        .annotation("backend-protocol", protocol)
        .annotation("proxy-connect-timeout", "600");
    assert_others_can_connect(with_few_descriptors(Site::serving(&[&pod]).with(app)), |drill| {
        let held = Vec::from_iter((0..8).map(|_| hogs::requests(&drill.request(SECURE_APP))));
        drill.wait_for_log(&["over its share", "connections", "app/web"]);
        assert_eq!(drill.status(APP), 503);
        held
    })
    .finish();
}

#[test]
fn a_hung_pod_leaves_descriptors_for_the_others() {
    assert_a_hung_pod_is_contained("HTTP");
}

#[test]
fn so_does_one_that_speaks_grpc() {
    assert_a_hung_pod_is_contained("GRPC");
}

#[test]
fn so_does_one_that_speaks_fastcgi() {
    assert_a_hung_pod_is_contained("FCGI");
}

#[test]
fn so_does_an_auth_server() {
    let (pod, auth) = (Backend::named("web"), Backend::unreachable());
    let app = Ingress::new("app").annotation("auth-url", &format!("http://{}/", auth.address));
    assert_others_can_connect(with_few_descriptors(Site::serving(&[&pod]).with(app)), |drill| {
        Vec::from_iter((0..8).map(|_| hogs::requests(&drill.request(SECURE_APP))))
    })
    .finish();
}

#[test]
fn so_does_a_tcp_service() {
    in_private_network(|| {
        let pod = Backend::unreachable();
        let spec = json!({"tcpServices": [{"port": PORT, "service": "app/web", "servicePort": 80}]});
        let mut drill = assert_others_can_connect(with_few_descriptors(Site::serving(&[&pod]).spec(spec)), |drill| {
            let connect = |count: u64| {
                // A burst that outran the workers would be turned away at the door, with whoever came beside it.
                if count.is_multiple_of(16) {
                    drill.bystanders.wait_for_more();
                }
                TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).unwrap()
            };
            Vec::from_iter((0..DESCRIPTORS).map(connect))
        });
        // A pending connect outlasts its client, which may only have stopped sending.
        drill.set_pods("web", &[]);
        drill.finish();
    });
}

#[test]
fn so_does_a_udp_service() {
    in_private_network(|| {
        let pod = UdpSocket::bind(network::pod_address()).unwrap();
        let ports = json!({"spec": {"ports": [{"name": "http", "port": 80, "protocol": "UDP"}]}});
        let mut slice = objects::slice_at("silent", 0, pod.local_addr().unwrap(), json!({"ready": true}));
        slice["ports"][0]["protocol"] = json!("UDP");
        let spec = json!({"udpServices": [{"port": PORT, "service": "app/silent", "servicePort": 80}]});
        let site = Site::serving(&[])
            .with(objects::object("v1", "Service", "silent", ports))
            .with(slice);
        pod.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut drill = assert_others_can_connect(with_few_descriptors(site.spec(spec)), |_| {
            let ask = |_| {
                let client = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
                client.send_to(b"?", (Ipv4Addr::LOCALHOST, PORT)).unwrap();
                // The oldest session makes way, so each one gets through.
                pod.recv(&mut [0]).unwrap();
                client
            };
            Vec::from_iter((0..2 * DESCRIPTORS).map(ask))
        });
        // Sessions end with their port.
        drill.configure(json!({}));
        drill.finish();
    });
}

#[test]
fn a_101_to_an_http2_client_ends_its_request() {
    let pod = Backend::named("web");
    let app = Ingress::new("app").annotation("limit-connections", "2").annotation(
        "configuration-snippet",
        "proxy_set_header Upgrade websocket; proxy_set_header Connection Upgrade;",
    );
    let drill = Drill::start(
        Site::serving(&[&pod])
            .spec(json!({"allowSnippetAnnotations": true}))
            .with(app),
    );
    let request = drill.request(SECURE_APP);
    for _ in 0..5 {
        assert_eq!(Http2::connect(&request).send(&request).status(), 502);
        wait_until("the pod's connection is closed", || pod.open_connections() == 0);
    }
    drill.finish();
}
