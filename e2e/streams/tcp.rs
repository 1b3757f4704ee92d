//! `tcpServices`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{entry, wait_for_line};
use crate::support::bulk::{self, Tap};
use crate::support::*;

const PORT: u16 = 5432;

fn echo() -> Backend {
    Backend::scripted(|wire| io::copy(&mut wire.socket.try_clone()?, &mut wire.socket).map(drop))
}

/// Reads to the end, and only then says its name and what it read.
fn reciting(name: &'static str) -> Backend {
    Backend::scripted(move |wire| {
        let text = io::read_to_string(&mut *wire)?;
        wire.send(format!("{name}: {text}"))
    })
}

fn with_service(mut spec: Value) -> Value {
    spec["tcpServices"] = json!([entry(PORT, "web")]);
    spec
}

fn serving(pods: &[&Backend], spec: Value) -> SiteBuilder {
    Site::builder().service("web", pods).spec(with_service(spec))
}

fn dial(port: u16) -> io::Result<Wire> {
    Wire::plain(Request::new((Ipv4Addr::LOCALHOST, port).into(), APP).dial()?)
}

/// Empty when the connection is closed unanswered.
fn ask(port: u16, bytes: impl AsRef<[u8]>) -> String {
    let mut wire = dial(port).unwrap();
    let _ = wire.send(bytes).and_then(|()| wire.socket.shutdown(Shutdown::Write));
    io::read_to_string(wire).unwrap_or_default()
}

#[test]
fn either_side_may_speak_first_and_close_first() {
    in_private_network(|| {
        let greeter = TcpListener::bind(network::pod_address()).unwrap();
        let (pod, mut stand_in) = (reciting("a"), Backend::dead());
        stand_in.address = greeter.local_addr().unwrap();
        let by_name = json!({"port": 25, "service": "app/mail", "servicePort": "http"});
        let site = Site::builder().service("web", &[&pod]).service("mail", &[&stand_in]);
        let site = site.spec(json!({"tcpServices": [entry(PORT, "web"), by_name]})).start();
        assert_eq!(ask(PORT, "hello"), "a: hello");
        let line = regex::Regex::new(r"^\[127.0.0.1\] \[\d\d/\w+/\d+:[\d:]+ .\d+\] TCP 200 8 5 \d+\.\d{3}$").unwrap();
        let logged = wait_for_line(&site, "TCP");
        assert!(line.is_match(&logged), "{logged}");
        assert_eq!(
            site.metric("tidegate_stream_sessions_total", &[r#"port="5432""#, r#"status="200""#]),
            1.0
        );
        assert_eq!(
            site.metric("tidegate_stream_bytes_total", &[r#"direction="sent""#]),
            8.0
        );

        let (mut client, mut server) = (dial(25).unwrap(), greeter.accept().unwrap().0);
        server
            .write_all(b"220")
            .and_then(|()| server.shutdown(Shutdown::Write))
            .unwrap();
        assert_eq!(io::read_to_string(&mut client).unwrap(), "220");
        assert_eq!(site.metric("tidegate_stream_sessions", &[]), 1.0);
        client.send("QUIT").unwrap();
        drop(client);
        assert_eq!(io::read_to_string(server).unwrap(), "QUIT");
    });
}

#[test]
fn a_slow_reader_holds_the_writer_back() {
    in_private_network(|| {
        let (pod, tap) = (echo(), Tap::new(96 << 20));
        let site = serving(&[&pod], json!({})).start();
        let (mut wire, before) = (dial(PORT).unwrap(), site.memory());
        let (pouring, mut socket) = (tap.clone(), wire.socket.try_clone().unwrap());
        let writer = thread::spawn(move || pouring.pour(&mut socket));
        assert!(tap.stalls());
        assert!(site.memory() < before + (8 << 20));
        bulk::drain(&mut wire, tap.size).unwrap();
        writer.join().unwrap().unwrap();
    });
}

#[test]
fn proxy_headers_are_read_and_written() {
    in_private_network(|| {
        let pod = reciting("a");
        let with = |port, accept: bool, send: bool| {
            let mut entry = entry(port, "web");
            (entry["acceptProxyProtocol"], entry["sendProxyProtocol"]) = (accept.into(), send.into());
            entry
        };
        let services = json!([with(1001, true, false), with(1002, false, true), with(1003, true, true)]);
        let mut site = Site::builder()
            .service("web", &[&pod])
            .spec(json!({"tcpServices": services}))
            .start();
        let header = "PROXY TCP4 203.0.113.5 192.0.2.2 4711 80\r\n";
        let version_2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xcb\0\x71\x05\xc0\0\x02\x02\x12\x67\0\x50x";
        assert_eq!(ask(1001, format!("{header}x")), "a: x");
        wait_for_line(&site, "[203.0.113.5]");
        assert_eq!(ask(1003, version_2), format!("a: {header}x"));
        let is_own_header = |text: String, port| {
            text.starts_with("a: PROXY TCP4 127.0.0.1 127.0.0.1 ") && text.ends_with(&format!(" {port}\r\nx"))
        };
        assert!(is_own_header(ask(1002, "x"), 1002));
        assert!(is_own_header(ask(1003, "PROXY UNKNOWN\r\nx"), 1003));
        assert_eq!((ask(1001, "no header\r\n"), pod.connections()), (String::new(), 4));
        wait_for_line(&site, " TCP 400 ");

        let spec = json!({"tcpServices": services, "proxyRealIPCIDR": ["10.0.0.0/8"], "proxyProtocolHeaderTimeout": 2});
        site.configure(spec);
        assert!(is_own_header(ask(1003, format!("{header}x")), 1003));
        assert!(dial(1003).unwrap().closes_within(PATIENCE));
    });
}

#[test]
fn a_connection_moves_on_from_pods_that_it_cannot_reach() {
    in_private_network(|| {
        let (a, b, dead, silent) = (reciting("a"), reciting("b"), Backend::dead(), Backend::unreachable());
        let mut site = serving(&[&a, &b], json!({})).start();
        let answered = |count| (0..count).filter(|_| !ask(PORT, "x").is_empty()).count();
        assert_eq!((answered(6), a.connections(), b.connections()), (6, 3, 3));

        // A silent pod is soon passed over, so the exact counts are taken with pods that refuse.
        let also_dead = Backend::dead();
        let format = "$upstream_addr|$upstream_bytes_sent|$proxy_upstream_name";
        for (mut spec, third, expected) in [
            (json!({"proxyStreamNextUpstreamTries": 0}), &silent, 3),
            (json!({"proxyStreamNextUpstreamTries": 1}), &also_dead, 1),
            (json!({"proxyStreamNextUpstream": false}), &also_dead, 1),
        ] {
            site.set_pods("web", &[&a, &dead, third]);
            (spec["proxyConnectTimeout"], spec["logFormatStream"]) = (json!("300ms"), json!(format));
            site.configure(with_service(spec.clone()));
            assert_eq!(answered(3), expected, "{spec}");
        }
        assert!(wait_for_line(&site, &format!(", {}|0, ", a.address)).ends_with("0, 1|tcp-app-web-80"));
        let newly_silent = Backend::unreachable();
        site.set_pods("web", &[&a, &newly_silent]);
        site.configure(with_service(
            json!({"proxyConnectTimeout": "300ms", "proxyStreamNextUpstreamTimeout": "100ms"}),
        ));
        assert_eq!(answered(2), 1);
    });
}

#[test]
fn only_silence_in_both_directions_ends_a_connection() {
    in_private_network(|| {
        let pod = reciting("a");
        let _site = serving(&[&pod], json!({"proxyStreamTimeout": 2})).start();
        let (mut idle, mut busy) = (dial(PORT).unwrap(), dial(PORT).unwrap());
        while !idle.closes_within(Duration::from_millis(100)) {
            busy.send(".").unwrap();
        }
        assert!(!busy.closes_within(Duration::from_millis(300)));
        assert!(busy.closes_within(PATIENCE));
    });
}

#[test]
fn ports_come_and_go_while_connections_stay() {
    in_private_network(|| {
        let (pod, other) = (echo(), reciting("other"));
        let mut site = serving(&[&pod], json!({})).service("other", &[&other]).start();
        let mut wire = dial(PORT).unwrap();
        assert!(wire.echoes() && dial(6379).is_err());
        site.configure(json!({"tcpServices": [entry(PORT, "other"), entry(6379, "web")]}));
        assert_eq!(ask(PORT, "x"), "other: x");
        assert!(wire.echoes() && dial(6379).unwrap().echoes());

        site.configure(json!({"tcpServices": []}));
        site.set_pods("web", &[]);
        wait_until("the ports are closed", || dial(PORT).is_err() && dial(6379).is_err());
        assert!(wire.echoes());
        site.configure(json!({"tcpServices": [entry(PORT, "other"), entry(6379, "absent")]}));
        assert_eq!((ask(PORT, "x"), ask(6379, "x")), ("other: x".into(), String::new()));
    });
}

#[test]
fn a_port_that_is_taken_is_named_and_tried_again() {
    in_private_network(|| {
        let (pod, squatter) = (echo(), TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).unwrap());
        let spec = json!({"tcpServices": [entry(PORT, "web"), entry(80, "web"), entry(6379, "web")]});
        let site = Site::builder()
            .service("web", &[&pod])
            .spec(spec)
            .flag("--http-listen=127.0.0.1:80")
            .start();
        site.wait_for_log(&["cannot listen on TCP port 5432", "in use"]);
        site.wait_for_log(&["cannot listen on TCP port 80", "reserved"]);
        assert!(dial(6379).unwrap().echoes());
        drop(squatter);
        wait_until("one port is left", || {
            site.metric("tidegate_stream_ports_unbound", &[]) == 1.0
        });
        assert!(dial(PORT).unwrap().echoes());
        assert_eq!(site.status(APP), 404);
    });
}

#[test]
fn a_stop_waits_for_open_connections() {
    in_private_network(|| {
        let pod = echo();
        let mut site = serving(&[&pod], json!({})).flag("--shutdown-grace-period=0").start();
        let mut wire = dial(PORT).unwrap();
        assert!(wire.echoes());
        site.terminate();
        wait_until("connections are refused", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).is_err()
        });
        assert!(wire.echoes() && site.exit_status().is_none());
        drop(wire);
        let exit = site.wait_for_exit();
        assert!(exit.success() && exit.stdout.contains(" TCP 200 8 8 "));
    });
}

#[test]
fn an_external_name_may_not_lead_to_a_denied_range() {
    in_private_network(|| {
        let pod = reciting("a");
        let ports = json!([{"port": 80, "targetPort": pod.address.port()}]);
        let spec = json!({"spec": {"type": "ExternalName", "externalName": pod.address.ip(), "ports": ports}});
        let mut site = serving(&[], json!({}))
            .with(objects::object("v1", "Service", "web", spec))
            .start();
        assert_eq!(ask(PORT, "x"), "a: x");
        site.configure(with_service(json!({"deniedUpstreamCIDRs": [pod.address.ip()]})));
        assert_eq!((ask(PORT, "x"), pod.connections()), (String::new(), 1));
        site.wait_for_log(&["deniedUpstreamCIDRs"]);
    });
}

#[test]
fn the_log_can_be_moved_or_turned_off() {
    in_private_network(|| {
        let (pod, file) = (reciting("a"), tempfile::NamedTempFile::new().unwrap());
        let mut site = serving(&[&pod], json!({})).start();
        let format = "$bytes_received $server_port $proxy_protocol_addr";
        for (count, switch) in ["disableStreamAccessLog", "disableAccessLog", "disableHTTPAccessLog"]
            .into_iter()
            .enumerate()
        {
            let mut spec =
                json!({"logFormatStream": format, "streamAccessLogPath": file.path(), "disableStreamAccessLog": false});
            spec[switch] = true.into();
            site.configure(with_service(spec));
            ask(PORT, "x".repeat(count + 1));
            site.wait_for_metric("tidegate_stream_sessions_total", &[], count as u32 + 1);
        }
        assert_eq!(site.stop().stdout, "");
        assert_eq!(io::read_to_string(file).unwrap(), "3 5432 -\n");
    });
}
