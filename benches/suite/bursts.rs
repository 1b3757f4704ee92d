//! Short bursts of load, which the contenders take in turn so that a drift in the machine's speed hits all alike.

use std::thread::sleep;
use std::time::Duration;

use crate::meter::{Core, cpu_seconds, median};
use crate::peers::installed;
use crate::stage::{Contender, HOST};
use crate::support::stdout_of;

/// For a proxy to write out its log and close its connections.
const SETTLING: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    scheme: &'static str,
    file: &'static str,
    connections: u32,
    requests: u32,
    is_http2: bool,
}

pub const HTTP: Workload = Workload {
    name: "http",
    scheme: "http",
    file: "small",
    connections: 64,
    requests: 6400,
    is_http2: false,
};
pub const HTTPS: Workload = Workload {
    name: "https",
    scheme: "https",
    connections: 32,
    requests: 9600,
    ..HTTP
};
pub const H2: Workload = Workload {
    name: "h2",
    scheme: "https",
    connections: 8,
    is_http2: true,
    ..HTTP
};
pub const LARGE: Workload = Workload {
    name: "1mib",
    file: "large",
    connections: 8,
    requests: 320,
    ..HTTP
};
pub const HANDSHAKE: Workload = Workload {
    name: "handshake",
    connections: 100,
    requests: 100,
    ..HTTPS
};
pub const ONE_EACH: Workload = Workload {
    name: "a new connection for each request",
    connections: 500,
    requests: 500,
    ..HTTP
};
pub const FEW: Workload = Workload {
    connections: 8,
    requests: 320,
    ..HTTP
};

impl Workload {
    /// Every request must succeed.
    pub fn send(&self, to: &Contender) {
        let Self {
            name,
            scheme,
            file,
            connections,
            requests,
            is_http2,
        } = self;
        let mut h2load = installed("h2load", "nghttp2-client");
        h2load.arg(if *is_http2 { "-m16" } else { "--h1" }).args([
            &format!("-c{connections}"),
            &format!("-n{requests}"),
            "--connection-inactivity-timeout=30",
            "--groups=X25519",
            "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
            &format!("--connect-to={}", to.socket(scheme)),
            &format!("{scheme}://{HOST}{}/{file}", to.folder),
        ]);
        let report = stdout_of(&mut h2load);
        let is_whole = report.contains(&format!(" {requests} succeeded"))
            && report.contains(&format!(" {requests} {}", if to.redirects { "3xx" } else { "2xx" }));
        assert!(
            is_whole && report.contains("protocol: h2") == *is_http2,
            "{name} on {}:\n{report}",
            to.address
        );
    }

    /// Microseconds of the proxy's CPU for each request of one burst.
    fn cost(&self, of: &Contender) -> f64 {
        let before = cpu_seconds(&of.process);
        Core::Proxy.pin(|| self.send(of));
        sleep(SETTLING);
        (cpu_seconds(&of.process) - before) * 1e6 / f64::from(self.requests)
    }

    /// After a round to warm up.
    pub fn compare(&self, contenders: &[Contender], rounds: usize) -> Costs {
        let mut all: Vec<_> = (0..=rounds)
            .map(|_| contenders.iter().map(|each| self.cost(each)).collect())
            .collect();
        Costs(all.split_off(1))
    }
}

/// By round, then by contender.
pub struct Costs(Vec<Vec<f64>>);

impl Costs {
    pub fn microseconds(&self, contender: usize) -> f64 {
        median(self.0.iter().map(|round| round[contender]))
    }

    /// To the first contender's cost in the same round.
    pub fn ratio(&self, contender: usize) -> f64 {
        median(self.0.iter().map(|round| round[contender] / round[0]))
    }
}
