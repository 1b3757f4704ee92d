//! Where waiting for a client begins and ends.

use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::json;

use super::clients::{Download, read_while_chatting};
use super::pod::{LARGEST, body, check, pod};
use crate::support::bulk::MIB;
use crate::support::*;

/// Far below the default `sendTimeout` and `proxyReadTimeout`.
const SOON: Duration = Duration::from_secs(30);

fn download(site: &Site, root: &str, framing: &str, size: usize) -> Request {
    site.request(&format!("{root}{framing}/{size}"))
}

#[test]
fn a_drain_waits_for_what_the_kernel_holds_and_then_for_one_more_request() {
    let pod = pod();
    let mut site = Site::serving(&[&pod]).flag("--shutdown-grace-period=0").start();
    // More than the client's kernel takes, and no more than both kernels do.
    const SIZE: usize = 400 << 10;
    let mut wire = download(&site, APP, "length", SIZE).begin();
    site.wait_for_stdout(&["/length/"]);
    site.terminate();
    assert!(!holds_within(Duration::from_secs(3), || site.exit_status().is_some()));
    check(&wire.read_response("GET").unwrap().body, SIZE).unwrap();
    assert_eq!(
        download(&site, APP, "length", 2)
            .send_on(&mut wire)
            .unwrap()
            .header("connection"),
        Some("close")
    );
    drop(wire);
    assert!(site.wait_for_exit().success());
}

#[test]
fn a_drain_waits_no_longer_than_send_timeout_for_clients_that_take_nothing() {
    let pod = pod();
    let mut site = Site::serving(&[&pod])
        .spec(json!({"sendTimeout": 2}))
        .flag("--shutdown-grace-period=0")
        .start();
    let sizes = [MIB, LARGEST];
    let _kept = sizes.map(|size| download(&site, APP, "length", size).begin());
    let _closed = sizes.map(|size| {
        download(&site, SECURE_APP, "length", size)
            .header("Connection", "close")
            .begin()
    });
    let _http2 = [(1000, 2000), (6 << 20, MIB), (6 << 20, LARGEST)]
        .map(|(window, size)| Download::begin(&download(&site, SECURE_APP, "length", size), window, false).unwrap());
    wait_until("the downloads have begun", || pod.connections() == 7);
    site.terminate();
    assert!(holds_within(SOON, || site.exit_status().is_some()));
}

#[test]
fn a_drain_does_not_wait_for_idle_clients_that_keep_their_connections() {
    let pod = pod();
    let mut site = Site::serving(&[&pod]).flag("--shutdown-grace-period=0").start();
    let mut wires = [APP, SECURE_APP].map(|root| download(&site, root, "length", MIB).begin());
    for wire in &mut wires {
        check(&wire.read_response("GET").unwrap().body, MIB).unwrap();
    }
    let _http2 = Download::begin(&download(&site, SECURE_APP, "length", 2), 65_535, false).unwrap();
    let mut attentive = Download::begin(&download(&site, SECURE_APP, "length", MIB), 65_535, false).unwrap();
    attentive.read_up_to(usize::MAX, Duration::ZERO).unwrap();
    // It is idle only once its kernel has acknowledged the last byte, which any frame of its own does.
    attentive.ping().unwrap();
    site.terminate();
    attentive.stay();
    assert!(holds_within(SOON, || site.exit_status().is_some()));
}

#[test]
fn a_client_that_is_too_slow_to_wake_the_writer_is_not_taken_for_stalled() {
    // The kernel would wake the writer after about 1.3 MB, and these take less than half of that in `sendTimeout`.
    const STEP: usize = 16 << 10;
    const STEPS: usize = 50;
    const PAUSE: Duration = Duration::from_millis(100);
    let pod = pod();
    let site = Site::serving(&[&pod]).spec(json!({"sendTimeout": 3})).start();
    let mut http2 = Download::begin(&download(&site, SECURE_APP, "length", LARGEST), 6 << 20, false).unwrap();
    let http2 = thread::spawn(move || http2.read_up_to(STEPS * STEP, PAUSE).and_then(|()| http2.finish()));
    let (mut wire, mut received) = (download(&site, APP, "length", LARGEST).begin(), Vec::new());
    wire.read_head().unwrap();
    for _ in 0..STEPS {
        received.extend(wire.read_bytes(STEP).unwrap());
        sleep(PAUSE);
    }
    received.extend(wire.read_bytes(LARGEST - received.len()).unwrap());
    check(&received, LARGEST).unwrap();
    check(&http2.join().unwrap().unwrap(), LARGEST).unwrap();
}

#[test]
fn a_response_without_a_length_that_is_given_up_does_not_look_whole() {
    let pod = Backend::scripted(|wire| {
        wire.read_head()?;
        wire.send("HTTP/1.0 200 OK\r\n\r\n")?;
        bulk::Tap::new(64 * MIB).pour(wire)
    });
    let site = Site::serving(&[&pod]).spec(json!({"sendTimeout": 1})).start();
    let mut wire = site.request(APP).connect().unwrap();
    wire.send("GET / HTTP/1.0\r\nHost: app.example.com\r\n\r\n").unwrap();
    wire.read_head().unwrap();
    wait_until("the download is given up", || pod.open_connections() == 0);
    assert_eq!(
        wire.read_to_end(&mut Vec::new()).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
}

#[test]
fn a_pod_that_waits_for_the_rest_of_an_abandoned_upload_is_let_go() {
    let pod = Backend::scripted(|wire| {
        let mut request = wire.read_head()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")?;
        wire.read_body(&mut request)?;
        wire.send("whole")
    });
    let site = Site::serving(&[&pod]).start();
    let mut wire = site
        .request(APP)
        .method("POST")
        .header("Transfer-Encoding", "chunked")
        .timeout(SOON)
        .begin();
    wire.send_chunk("half").unwrap();
    wire.read_head().unwrap();
    wire.socket.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(wire.read_bytes(5).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    wait_until("the pod's connection is closed", || pod.open_connections() == 0);
}

#[test]
fn a_tcp_client_that_goes_on_sending_gets_the_answer_of_a_pod_that_has_left() {
    in_private_network(|| {
        let pod = Backend::scripted(|wire| {
            // Its close waits until the proxy has the answer.
            socket2::SockRef::from(&wire.socket).set_linger(Some(PATIENCE))?;
            wire.read_bytes(1).and_then(|_| wire.send(body(MIB)))
        });
        let services = json!({"tcpServices": [{"port": 5432, "service": "app/web", "servicePort": 80}]});
        let site = Site::builder().service("web", &[&pod]).spec(services).start();
        // The whole answer must fit the proxy's receive buffer, and not the client's.
        std::fs::write("/proc/sys/net/ipv4/tcp_rmem", "4096 4194304 6291456").unwrap();
        let client = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        client.set_recv_buffer_size(64 << 10).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client
            .connect(&SocketAddr::from((Ipv4Addr::LOCALHOST, 5432)).into())
            .unwrap();
        let mut wire = Wire::plain(client.into()).unwrap();
        wire.send("x").unwrap();
        wait_until("the pod has left", || {
            pod.connections() == 1 && pod.open_connections() == 0
        });
        // The first meets a reset from the pod, and the others a proxy that knows of it.
        for _ in 0..4 {
            sleep(Duration::from_millis(250));
            wire.send("x").unwrap();
        }
        check(&wire.read_bytes(MIB).unwrap(), MIB).unwrap();
        site.wait_for_metric("tidegate_stream_sessions", &[], 0);
    });
}

#[test]
fn a_tunnel_whose_client_pauses_outlasts_the_read_timeout() {
    let pod = pod();
    let site = Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 2})).start();
    let mut tunnel = download(&site, APP, "tunnel", LARGEST).upgrade();
    sleep(Duration::from_secs(3));
    check(&read_while_chatting(&mut tunnel).unwrap(), LARGEST).unwrap();
}
