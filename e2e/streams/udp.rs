//! `udpServices`.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use serde_json::{Value, json};

use super::{entry, wait_for_line};
use crate::support::*;

const PORT: u16 = 5353;

/// A pod or a client. The test plays both sides.
struct Peer(UdpSocket);

impl Peer {
    fn at(address: SocketAddr) -> Self {
        let socket = UdpSocket::bind(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    fn pod() -> Self {
        Self::at(network::pod_address())
    }

    /// It is connected, so it takes replies only from the address that it asked.
    fn client_of(from: &str, to: &str) -> Self {
        let client = Self::at(SocketAddr::new(from.parse().unwrap(), 0));
        client.0.connect((to, PORT)).unwrap();
        client
    }

    fn client() -> Self {
        Self::client_of("127.0.0.1", "127.0.0.1")
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    fn send(&self, bytes: impl AsRef<[u8]>) {
        self.0.send(bytes.as_ref()).unwrap();
    }

    /// Returns the sender.
    #[track_caller]
    fn gets(&self, expected: impl AsRef<[u8]>) -> SocketAddr {
        let mut buffer = vec![0; 65_536];
        let (length, sender) = self.0.recv_from(&mut buffer).unwrap();
        assert!(
            buffer[..length] == *expected.as_ref(),
            "got {:.40}",
            String::from_utf8_lossy(&buffer[..length])
        );
        sender
    }

    #[track_caller]
    fn answers(&self, client: &Self, bytes: impl AsRef<[u8]>) {
        client.send(&bytes);
        self.0.send_to(bytes.as_ref(), self.gets(&bytes)).unwrap();
        client.gets(bytes);
    }
}

/// The Service `dns`, whose TCP port has the same number and leads nowhere.
fn dns(pods: &[SocketAddr]) -> Vec<Value> {
    let ports = json!([{"name": "tcp", "port": 80}, {"name": "udp", "port": 80, "protocol": "UDP"}]);
    let slice = |(index, pod): (usize, &SocketAddr)| {
        let fields = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "dns"}}, "addressType": "IPv4",
            "ports": [{"name": "tcp", "port": 1}, {"name": "udp", "port": pod.port(), "protocol": "UDP"}],
            "endpoints": [{"addresses": [pod.ip()]}],
        });
        objects::object("discovery.k8s.io/v1", "EndpointSlice", &format!("dns-{index}"), fields)
    };
    let service = objects::object("v1", "Service", "dns", json!({"spec": {"ports": ports}}));
    pods.iter().enumerate().map(slice).chain([service]).collect()
}

fn with_service(mut spec: Value) -> Value {
    spec["udpServices"] = json!([entry(PORT, "dns")]);
    spec
}

fn serving(pods: &[SocketAddr], spec: Value) -> SiteBuilder {
    dns(pods)
        .into_iter()
        .fold(Site::builder(), SiteBuilder::with)
        .spec(with_service(spec))
}

fn open_sessions(site: &Site) -> f64 {
    site.metric("tidegate_stream_sessions", &[r#"protocol="UDP""#])
}

#[test]
fn replies_come_from_the_address_that_was_asked() {
    in_private_network(|| {
        network::ip(&["addr", "add", "2001:db8::80/128", "dev", "lo", "nodad"]);
        let pod = Peer::pod();
        let site = serving(&[pod.address()], json!({}))
            .flag("--http-listen=[::]:0")
            .start();
        for (from, to) in [
            ("127.0.0.1", "127.0.0.1"),
            ("203.0.113.5", "192.0.2.80"),
            ("::1", "2001:db8::80"),
        ] {
            pod.answers(&Peer::client_of(from, to), "question");
            assert!(wait_for_line(&site, &format!("[{from}]")).contains(" UDP 200 8 8 "));
        }
        drop(site);
        let _site = serving(&[pod.address()], json!({}))
            .flag("--http-listen=0.0.0.0:0")
            .start();
        let client = Peer::client_of("203.0.113.5", "192.0.2.80");
        for size in [0, 1, 65_507] {
            pod.answers(&client, bulk::pattern(size));
        }
    });
}

#[test]
fn a_session_lasts_until_each_datagram_has_had_its_replies() {
    in_private_network(|| {
        let (pod, client, other) = (Peer::pod(), Peer::client(), Peer::client());
        let mut site = serving(&[pod.address()], json!({"proxyStreamResponses": 2})).start();
        client.send("a");
        let session = pod.gets("a");
        client.send("b");
        assert_eq!(pod.gets("b"), session);
        other.send("c");
        assert_ne!(pod.gets("c"), session);
        for reply in ["1", "2", "3", "4"] {
            assert_eq!(open_sessions(&site), 2.0);
            pod.0.send_to(reply.as_bytes(), session).unwrap();
            client.gets(reply);
        }
        wait_for_line(&site, " UDP 200 4 2 ");
        assert_eq!(open_sessions(&site), 1.0);

        site.configure(with_service(json!({"proxyStreamResponses": 0})));
        client.send("one way");
        pod.gets("one way");
        wait_for_line(&site, " UDP 200 0 7 ");
        site.configure(with_service(json!({"proxyStreamTimeout": "100ms"})));
        client.send("unanswered");
        pod.gets("unanswered");
        wait_for_line(&site, " UDP 502 0 10 ");
    });
}

#[test]
fn datagrams_pass_a_dead_pod_and_follow_the_endpoints() {
    in_private_network(|| {
        let (old, new, dead) = (Peer::pod(), Peer::pod(), Peer::pod().address());
        let mut site = serving(&[old.address(), dead], json!({})).start();
        for _ in 0..4 {
            old.answers(&Peer::client(), "question");
        }

        let client = Peer::client();
        client.send("before");
        let session = old.gets("before");
        site.configure(with_service(json!({"proxyBodySize": "2m"})));
        client.send("still");
        assert_eq!(old.gets("still"), session);
        site.apply_all(dns(&[new.address(), new.address()]));
        new.answers(&client, "after");

        site.configure(json!({"udpServices": []}));
        let squatter = wait_for("the port to be free", || {
            UdpSocket::bind((Ipv4Addr::LOCALHOST, PORT)).ok()
        });
        site.configure(with_service(json!({})));
        site.wait_for_log(&["cannot listen on UDP port 5353"]);
        drop(squatter);
        wait_until("the port is bound", || {
            site.metric("tidegate_stream_ports_unbound", &[]) == 0.0
        });
        new.answers(&client, "again");
    });
}

#[test]
fn past_the_limit_the_least_recently_used_session_goes() {
    in_private_network(|| {
        let (pod, oldest, active) = (Peer::pod(), Peer::client(), Peer::client());
        let site = serving(&[pod.address()], json!({"logFormatStream": "ended $remote_port"})).start();
        let session_of = |client: &Peer| {
            client.send("x");
            pod.gets("x")
        };
        let session = session_of(&active);
        session_of(&oldest);
        session_of(&active);
        for number in 0..8191_u32 {
            session_of(&Peer::client_of(
                &Ipv4Addr::from(0x7f01_0000 + number).to_string(),
                "127.0.0.1",
            ));
        }
        assert_eq!(
            wait_for_line(&site, "ended"),
            format!("ended {}", oldest.address().port())
        );
        assert_eq!((open_sessions(&site), session_of(&active)), (8192.0, session));
    });
}

#[test]
fn a_stop_waits_for_replies_and_starts_no_session() {
    in_private_network(|| {
        let (pod, client, late) = (Peer::pod(), Peer::client(), Peer::client());
        let mut site = serving(&[pod.address()], json!({}))
            .flag("--shutdown-grace-period=0")
            .start();
        client.send("question");
        let session = pod.gets("question");
        site.terminate();
        pod.0.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        wait_until("a new client is not served", || {
            late.send("late");
            if let Ok((_, other)) = pod.0.recv_from(&mut [0; 8]) {
                pod.0.send_to(b"", other).unwrap();
            }
            site.metric("tidegate_stream_datagrams_dropped_total", &[]) > 0.0
        });
        pod.0.send_to(b"answer", session).unwrap();
        client.gets("answer");
        assert!(site.wait_for_exit().success());
    });
}
