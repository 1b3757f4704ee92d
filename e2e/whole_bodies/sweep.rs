//! Seeded mixes of protocol, size, framing and client, against each reason that the proxy has to close.
//!
//! Which buffer holds the end of a response depends on its size, so the sizes cover them all.

use std::io;
use std::net::Shutdown;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, sleep};

use serde_json::{Value, json};

use super::LONG_PAUSE;
use super::clients::{Download, read_while_chatting};
use super::pod::{LARGEST, check, pod};
use crate::support::*;

const ROUNDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Client {
    KeepsAlive,
    /// It sends more requests behind one that says `Connection: close`.
    Closes,
    Http10,
    /// Its upload is answered early, and it goes on with it before it reads.
    Uploads,
    /// Its upload is answered early, so it closes its side.
    StopsUploading,
    /// It asks for an upgrade that the pod ignores.
    OffersUpgrade,
    /// Its second request is malformed, and gets the proxy's own answer.
    Blunders,
    /// Its second request is closed without an answer.
    IsTurnedAway,
    Tunnels,
    Http2 {
        window: u32,
        uploads: bool,
    },
}

const CLIENTS: [Client; 12] = [
    Client::KeepsAlive,
    Client::Closes,
    Client::Http10,
    Client::Uploads,
    Client::StopsUploading,
    Client::OffersUpgrade,
    Client::Blunders,
    Client::IsTurnedAway,
    Client::Tunnels,
    Client::Http2 {
        window: 65_535,
        uploads: false,
    },
    Client::Http2 {
        window: 6 << 20,
        uploads: false,
    },
    Client::Http2 {
        window: 1 << 20,
        uploads: true,
    },
];

#[derive(Debug)]
struct Case {
    client: Client,
    is_secure: bool,
    framing: &'static str,
    size: usize,
}

impl Case {
    fn draw(client: Client, round: usize, random: &mut fastrand::Rng) -> Self {
        let size = match (round, client) {
            (0, _) => random.usize(1..100_000),
            // Just past the window, so that h2 holds the end.
            (1, Client::Http2 { window, .. }) if (window as usize) < LARGEST => {
                window as usize + random.usize(1..99_000)
            }
            (1, _) => random.usize(100_000..2_500_000),
            // Around what the kernel takes on loopback, so that hyper or rustls holds the end.
            _ => random.usize(2_500_000..4_500_000),
        };
        let framing = random.choice(["length", "chunks", "close"]).unwrap();
        let framing = if client == Client::Tunnels { "tunnel" } else { framing };
        Self {
            client,
            is_secure: random.bool() || matches!(client, Client::Http2 { .. }),
            framing,
            size,
        }
    }

    /// Calls `pause` once the response has begun.
    fn run(&self, site: &Site, pause: impl FnOnce()) -> io::Result<()> {
        let root = if self.is_secure { SECURE_APP } else { APP };
        let request = site.request(&format!("{root}{}/{}", self.framing, self.size));
        if let Client::Http2 { window, uploads } = self.client {
            let download = Download::begin(&request.method(if uploads { "POST" } else { "GET" }), window, uploads)?;
            pause();
            return check(&download.finish()?, self.size);
        }
        let mut wire = request.connect()?;
        wire.send(self.opening(request))?;
        let mut response = wire.read_head()?;
        if self.client == Client::StopsUploading {
            wire.socket.shutdown(Shutdown::Write)?;
        }
        pause();
        if self.client != Client::StopsUploading {
            // A socket that the proxy has closed answers this with a reset. It fails if nothing was left to lose.
            let _ = wire.send("\r\n");
        }
        match self.client {
            Client::Tunnels => response.body = read_while_chatting(&mut wire)?,
            _ => wire.read_body(&mut response)?,
        }
        check(&response.body, self.size)
    }

    fn opening(&self, request: Request) -> Vec<u8> {
        let upload = |request: Request| {
            [
                request.method("POST").header("Content-Length", 1000).bytes(),
                "the start".into(),
            ]
            .concat()
        };
        let upgrade = |request: Request, to| request.header("Connection", "Upgrade").header("Upgrade", to);
        match self.client {
            Client::Closes => [
                request.clone().header("Connection", "close").bytes(),
                request.bytes().repeat(500),
            ]
            .concat(),
            Client::Http10 => format!("GET {} HTTP/1.0\r\nHost: {}\r\n\r\n", request.target, request.host).into(),
            Client::Uploads | Client::StopsUploading => upload(request),
            Client::OffersUpgrade => upload(upgrade(request, "h2c")),
            Client::Blunders => [request.bytes(), "no request\r\n\r\n".into()].concat(),
            Client::IsTurnedAway => [
                request.bytes(),
                "GET / HTTP/1.1\r\nHost: shut.example.com\r\n\r\n".into(),
            ]
            .concat(),
            Client::Tunnels => upgrade(request, "websocket").bytes(),
            Client::KeepsAlive | Client::Http2 { .. } => request.bytes(),
        }
    }
}

/// All clients pause together. `meanwhile` runs once every response has begun.
fn sweep(seed: u64, mut spec: Value, meanwhile: impl FnOnce(&Site)) -> Site {
    let (pod, mut random) = (pod(), fastrand::Rng::with_seed(seed));
    spec["allowSnippetAnnotations"] = true.into();
    let shut = Ingress::new("shut").annotation("configuration-snippet", "return 444;");
    let site = Site::serving(&[&pod])
        .with(shut)
        .spec(spec)
        .flag("--shutdown-grace-period=0")
        .start();
    let mixes = (0..ROUNDS).flat_map(|round| CLIENTS.map(|client| (client, round)));
    let cases: Vec<_> = mixes
        .map(|(client, round)| Case::draw(client, round, &mut random))
        .collect();
    let (paused, gate) = (AtomicUsize::new(0), Gate::default());
    let pause = || {
        paused.fetch_add(1, SeqCst);
        gate.wait();
    };
    let losses: Vec<_> = thread::scope(|scope| {
        let (site, pause) = (&site, &pause);
        let clients: Vec<_> = cases
            .iter()
            .map(|case| (case, scope.spawn(move || case.run(site, pause))))
            .collect();
        let failed = || clients.iter().filter(|(_, client)| client.is_finished()).count();
        wait_until("every response has begun", || {
            paused.load(SeqCst) + failed() == cases.len()
        });
        meanwhile(site);
        sleep(LONG_PAUSE);
        gate.open();
        let outcomes = clients.into_iter().map(|(case, client)| (case, client.join().unwrap()));
        outcomes
            .filter_map(|(case, outcome)| Some(format!("{case:?}: {}", outcome.err()?)))
            .collect()
    });
    assert!(losses.is_empty(), "seed {seed}:\n{}", losses.join("\n"));
    site
}

#[test]
fn at_a_drain() {
    assert!(sweep(1, json!({}), |site| site.terminate()).wait_for_exit().success());
}

#[test]
fn at_the_last_request_of_a_connection() {
    sweep(2, json!({"keepAliveRequests": 1}), |_| {});
}

#[test]
fn when_the_timers_of_a_connection_run_out() {
    sweep(3, json!({"keepAlive": 1, "clientBodyTimeout": 1}), |_| {});
}
