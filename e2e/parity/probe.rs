//! Sends a probe.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};

use super::case::{Probe, content};
use super::describe::describe;
use super::pods::Pods;
use crate::support::{Message, Request, TlsOptions, network, pki};

/// The cookies that a case's responses have set, oldest first.
#[derive(Default)]
pub struct Cookies(Vec<(String, String)>);

impl Cookies {
    pub fn header(&self) -> String {
        self.0
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn remember(&mut self, response: &Message) {
        for cookie in response.header_values("set-cookie") {
            let pair = cookie.split(';').next().unwrap_or_default();
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            match self.0.iter_mut().find(|(held, _)| held == name) {
                Some((_, held)) => *held = value.to_owned(),
                None => self.0.push((name.to_owned(), value.to_owned())),
            }
        }
    }
}

pub struct Outcome {
    /// A number, `closed` or `no answer`.
    pub status: Value,
    pub certificate: Option<String>,
    pub response: Message,
}

/// What the client and the backends saw, in the form of a probe's `expect`.
pub fn run(probe: &Probe, pods: &Pods, cookies: &mut Cookies) -> Value {
    thread::sleep(Duration::from_secs_f64(probe.before));
    pods.answer_with(&probe.replies);
    if let Some(times) = probe.repeat {
        return tally(probe, times, pods, cookies);
    }
    let outcome = exchange(probe, cookies);
    thread::sleep(Duration::from_secs_f64(probe.after));
    let described = describe(probe, &outcome, pods.take_seen(), cookies);
    cookies.remember(&outcome.response);
    described
}

/// One request on a new connection.
pub fn exchange(probe: &Probe, cookies: &Cookies) -> Outcome {
    let request = request(probe, cookies);
    let mut certificate = None;
    let mut attempt = || -> io::Result<Message> {
        let mut wire = request.connect()?;
        certificate = wire.tls.clone().and_then(|tls| tls.peer);
        // An early refusal may close the connection under a large body.
        let _ = wire.send(probe.raw.as_deref().map_or_else(|| request.bytes(), latin1));
        let mut response = wire.read_response(probe.method())?;
        if response.status() == 101 {
            wire.send("tunnel")?;
            response.body = wire.read_bytes("tunnel".len())?;
        }
        Ok(response)
    };
    let (status, response) = match attempt() {
        Ok(response) => (json!(response.status()), response),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            (json!("no answer"), Message::default())
        }
        Err(_) => (json!("closed"), Message::default()),
    };
    Outcome {
        status,
        certificate,
        response,
    }
}

fn request(probe: &Probe, cookies: &Cookies) -> Request {
    let secure = probe.url().starts_with("https:");
    let address = probe
        .to
        .as_ref()
        .map_or(network::NODE, |address| address.parse().unwrap());
    let mut request = Request::new((address, if secure { 443 } else { 80 }).into(), probe.url())
        .method(probe.method())
        .body(content(probe.size, probe.body.as_deref(), ""))
        .from(probe.from.as_deref().unwrap_or("203.0.113.10"))
        .preamble(latin1(&probe.preamble))
        .timeout(Duration::from_secs_f64(probe.timeout.unwrap_or(20.0)));
    request.headers.clone_from(&probe.headers.0);
    if probe.send_cookies && !cookies.0.is_empty() {
        request = request.header("Cookie", cookies.header());
    }
    request.tls = secure.then(|| tls_options(probe));
    if probe.chunked { request.chunked() } else { request }
}

fn tls_options(probe: &Probe) -> TlsOptions {
    let version = probe.tls_version.as_deref().map(|version| match version {
        "1.2" => &TLS12,
        "1.3" => &TLS13,
        other => panic!("the test client cannot speak TLS {other}"),
    });
    let identity = probe.client_cert.as_ref().map(|client| {
        let authority = client.ca.as_deref().unwrap_or("ca");
        pki::Order {
            name: &client.name,
            hosts: &[],
            authority,
            expired: client.expired,
            rsa: true,
        }
        .issue()
    });
    TlsOptions {
        sni: probe.sni.clone(),
        version,
        ciphers: probe.ciphers.clone(),
        identity,
        alpn: Vec::new(),
    }
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap()).collect()
}

/// Sends the probe many times, with `{n}` in its URL and headers counting up, and counts the outcomes.
fn tally(probe: &Probe, times: usize, pods: &Pods, cookies: &Cookies) -> Value {
    let (next, statuses) = (AtomicUsize::new(0), Mutex::new(BTreeMap::<String, u64>::new()));
    let client = || {
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && number < times
        {
            let mut numbered = Probe {
                url: Some(probe.url().to_owned()),
                ..probe.clone()
            };
            for text in numbered
                .headers
                .0
                .iter_mut()
                .map(|(_, value)| value)
                .chain(&mut numbered.url)
            {
                *text = text.replace("{n}", &number.to_string());
            }
            let status = exchange(&numbered, cookies).status.to_string().replace('"', "");
            *statuses.lock().entry(status).or_default() += 1;
        }
    };
    thread::scope(|scope| {
        for _ in 0..probe.parallel.unwrap_or(1) {
            scope.spawn(client);
        }
    });

    let (mut services, mut distinct) = (BTreeMap::<String, u64>::new(), BTreeSet::new());
    for seen in pods.take_seen() {
        *services.entry(seen.service.clone()).or_default() += 1;
        distinct.insert((seen.service, seen.pod));
    }
    json!({"statuses": statuses.into_inner(), "services": services, "pods": distinct.len()})
}
