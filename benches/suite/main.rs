//! The benchmarks. `docs/performance.md` gives the method.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a benchmark fails"
)]

#[path = "../../test-support/mod.rs"]
mod support;

mod bursts;
mod cgroup;
mod files;
mod gateways;
mod headroom;
mod idle;
mod latency;
mod meter;
mod overload;
mod peers;
mod scale;
mod speed;
mod stage;
mod table;
mod workers;

use std::process::{Command, ExitCode};

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// CPU for each request, beside nginx, HAProxy and Traefik.
    Speed,
    /// What the access log, annotations, many hosts and many paths add to that.
    Features,
    /// CPU for a hit of the cache, beside nginx's.
    Cache,
    /// What ModSecurity adds. It needs a binary with the feature `waf`, and runs only when it is named.
    Waf,
    /// Two workers beside two processes.
    Workers,
    /// Latency at half load, beside nginx.
    Latency,
    /// The memory of idle connections.
    Idle,
    /// Start, memory and the cost of a change, with many Ingresses in a real API server.
    Scale,
    /// The same from files, with ten times as many too.
    Files,
    /// The cost of a change when they all share one host.
    Crowded,
    /// Memory and the delay of a new route and of its status, with many HTTPRoutes; and a request's CPU beside an Ingress's.
    Gateways,
    /// A bystander's requests beside every kind of overload at once, in a cgroup. It needs root.
    Overload,
    /// Large loads that must fit the default budgets.
    Headroom,
    /// `tidegate check` on many Ingresses.
    Check,
}

/// Measures the binary that TIDEGATE_BINARY names, and exits with 1 if it misses a target.
#[derive(Parser)]
struct Flags {
    /// With none, all are run.
    parts: Vec<Part>,
    /// How many times each measurement is repeated.
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// For `crowded`, and for `scale`, which also measures a tenth as many.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(10..))]
    ingresses: u32,
    /// For `gateways`.
    #[arg(long, default_value_t = 5_000, value_parser = clap::value_parser!(u16).range(1..))]
    routes: u16,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    support::network::enter_private_network();
    // As on loopback. Otherwise a proxy that pools few connections pays for a search among spent ports.
    std::fs::write("/proc/sys/net/ipv4/tcp_tw_reuse", "1").unwrap();
    let binary = support::tidegate().get_program().to_owned();
    println!("Measuring {}", binary.display());

    let (stage, rounds) = (stage::Stage::new(), flags.rounds.into());
    let mut all_met = true;
    let usual: Vec<_> = Part::value_variants()
        .iter()
        .copied()
        .filter(|part| !matches!(part, Part::Waf))
        .collect();
    for part in if flags.parts.is_empty() { &usual } else { &flags.parts } {
        let measures_cpu = matches!(
            part,
            Part::Speed | Part::Features | Part::Cache | Part::Waf | Part::Gateways
        );
        stage.move_backend(if measures_cpu {
            meter::Core::Proxy
        } else {
            meter::Core::Load
        });
        all_met &= match part {
            Part::Speed => speed::beside_peers(&stage, rounds).print(),
            Part::Features => speed::features(&stage, rounds).print(),
            Part::Cache => speed::cache(&stage, rounds).print(),
            Part::Waf => speed::firewall(&stage, rounds).print(),
            Part::Workers => workers::run(&stage, rounds).print(),
            Part::Latency => latency::run(&stage, rounds).print(),
            Part::Idle => idle::run(&stage).print(),
            Part::Scale => scale::run(flags.ingresses as usize, rounds).print(),
            Part::Files => files::run(flags.ingresses as usize, rounds).print(),
            Part::Crowded => scale::crowded(flags.ingresses as usize, rounds).print(),
            Part::Gateways => {
                gateways::scale(flags.routes.into(), rounds).print() & gateways::cost(&stage, rounds).print()
            }
            Part::Overload => overload::run(&stage).print(),
            Part::Headroom => headroom::run().print(),
            Part::Check => Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/check"))
                .arg(&binary)
                .status()
                .unwrap()
                .success(),
        };
    }
    ExitCode::from(u8::from(!all_met))
}
