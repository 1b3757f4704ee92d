//! Large but ordinary loads, which the default budgets must leave alone.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

use crate::support::bulk::{MIB, Tap, drain, pattern};
use crate::support::*;
use crate::table::Table;

const WEBSOCKETS: usize = 10_000;
const UPLOADS: usize = 2_000;
const LONE_UPLOAD: usize = 5 << 30;

pub fn run() -> Table {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut table = Table::new(
        "Ordinary loads under the default budgets",
        &["Load", "Peak memory, MiB", "Failed", "Target"],
    );
    let mut row = |load: String, site: &Site, failed: usize| {
        let target = table.at_most(0.0, failed as f64);
        table.row([load, (site.peak_memory() >> 20).to_string(), failed.to_string(), target]);
    };

    let listener = TcpListener::bind(network::pod_address()).unwrap();
    let slice = objects::slice_at("web", 0, listener.local_addr().unwrap(), json!({"ready": true}));
    let site = Site::serving(&[]).with(slice).start();
    // Each takes two descriptors, and one backend may have seven eighths of them.
    let count = WEBSOCKETS.min(site.metric("tidegate_connection_budget_descriptors", &[]) as usize / 8 * 7 / 2);
    let note = if count < WEBSOCKETS {
        ", as many as `ulimit -Hn` allows"
    } else {
        ""
    };
    row(
        format!("{count} idle WebSockets{note}"),
        &site,
        websockets(&site, listener, count),
    );

    let pod = Backend::scripted(|wire| {
        let length = wire.read_head()?.header("content-length").unwrap().parse().unwrap();
        drain(wire, length)?;
        wire.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    });
    let start = |spec: Value| Site::serving(&[&pod]).spec(spec).start();
    for (kind, is_buffered) in [("streamed", false), ("buffered", true)] {
        let site = start(json!({"proxyRequestBuffering": is_buffered}));
        row(
            format!("{UPLOADS} uploads of 1 MiB at once, {kind}"),
            &site,
            uploads(&site),
        );
    }
    let site = start(json!({"proxyRequestBuffering": true, "proxyBodySize": 0}));
    let mut wire = upload_of(&site, LONE_UPLOAD).begin();
    let response = Tap::new(LONE_UPLOAD).pour(&mut wire).and_then(|()| wire.read_head());
    row(
        "One buffered upload of 5 GiB".into(),
        &site,
        usize::from(!is_served(response)),
    );
    table
}

fn upload_of(site: &Site, size: usize) -> Request {
    site.request(APP).method("PUT").header("Content-Length", size)
}

fn is_served(response: io::Result<Message>) -> bool {
    response.is_ok_and(|response| response.status() == 200)
}

/// Opens them all, and returns how many then fail to carry a byte.
fn websockets(site: &Site, listener: TcpListener, count: usize) -> usize {
    let accept = move |_| {
        let mut wire = Wire::plain(listener.accept().unwrap().0).unwrap();
        wire.read_head().unwrap();
        wire.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            .unwrap();
        wire.socket
    };
    let pod = thread::spawn(move || Vec::from_iter((0..count).map(accept)));
    let clients = Vec::from_iter((0..count).map(|_| site.request(APP).upgrade().socket));
    let carries =
        |(mut client, mut pod): (&TcpStream, &TcpStream)| pod.write_all(b"!").and(client.read_exact(&mut [0])).is_ok();
    clients
        .iter()
        .zip(&pod.join().unwrap())
        .filter(|pair| !carries(*pair))
        .count()
}

/// Sends the bodies a piece at a time in turn, so that all are in flight together. Returns how many fail.
fn uploads(site: &Site) -> usize {
    let mut wires = Vec::from_iter((0..UPLOADS).map(|_| upload_of(site, MIB).begin()));
    for piece in pattern(MIB).chunks(64 << 10) {
        wires.retain_mut(|wire| wire.send(piece).is_ok());
    }
    wires.retain_mut(|wire| is_served(wire.read_head()));
    UPLOADS - wires.len()
}
