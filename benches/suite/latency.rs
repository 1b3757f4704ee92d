//! Latency under requests that arrive at random, whether or not earlier ones have been answered.

use std::io::{Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use crate::meter::{Core, median, quantile};
use crate::peers;
use crate::stage::{Contender, END, Setup, Stage};
use crate::table::Table;

const CONNECTIONS: u64 = 32;
const SLICE: Duration = Duration::from_secs(1);

pub fn run(stage: &Stage, rounds: usize) -> Table {
    let contenders = Core::Proxy.pin(|| [peers::nginx(stage), stage.tidegate(Setup::default())]);
    let [full_load, _] = contenders
        .each_ref()
        .map(|each| slice(each, None).len() as f64 / SLICE.as_secs_f64());
    let rate = full_load / 2.0;
    let slices: Vec<_> = (0..rounds)
        .map(|_| contenders.each_ref().map(|each| slice(each, Some(rate))))
        .collect();
    let title = format!("Latency at {rate:.0} requests a second, half of what nginx sustains");
    let mut table = Table::new(&title, &["Proxy", "Median, ms", "p99, ms"]);
    for (index, name) in ["nginx", "tidegate"].into_iter().enumerate() {
        let figure = |share| median(slices.iter().map(|round| quantile(share, round[index].iter().copied())));
        table.row([
            name.into(),
            format!("{:.2}", figure(0.5)),
            format!("{:.2}", figure(0.99)),
        ]);
    }
    table
}

/// The milliseconds from when each request was due to the end of its response. Without a rate, all are due at once.
fn slice(contender: &Contender, rate: Option<f64>) -> Vec<f64> {
    let request = &contender.request("http");
    let client = |seed| {
        let (mut socket, bytes, mut buffer) = (request.dial().unwrap(), request.bytes(), [0; 4096]);
        let (mut random, mut latencies) = (fastrand::Rng::with_seed(seed), Vec::new());
        let mut gap = |rate| Duration::from_secs_f64(-(1.0 - random.f64()).ln() * CONNECTIONS as f64 / rate);
        let began = Instant::now();
        let mut due = began;
        loop {
            due = rate.map_or_else(Instant::now, |rate| due + gap(rate));
            if due > began + SLICE {
                return latencies;
            }
            thread::sleep(due.saturating_duration_since(Instant::now()));
            socket.write_all(&bytes).unwrap();
            let mut length = 0;
            while buffer[..length].last() != Some(&END) {
                let more = socket.read(&mut buffer[length..]).unwrap();
                length += more;
                assert!(
                    more > 0 && buffer.starts_with(b"HTTP/1.1 200"),
                    "{}",
                    buffer[..length].escape_ascii()
                );
            }
            latencies.push(due.elapsed().as_secs_f64() * 1e3);
        }
    };
    thread::scope(|scope| {
        let clients: Vec<_> =
            Core::Load.pin(|| (0..CONNECTIONS).map(|seed| scope.spawn(move || client(seed))).collect());
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}
