//! Whether two workers get in each other's way, and how evenly they share the load.

use std::thread;

use crate::bursts::{H2, HTTP, HTTPS, Workload};
use crate::meter::{Core, cpu_seconds, median, threads};
use crate::stage::{Contender, Setup, Stage, app};
use crate::table::Table;

/// Two workers of one process are held to two processes of one worker, which have no memory in common.
pub fn run(stage: &Stage, rounds: usize) -> Table {
    let setup = |workers| Setup {
        ingresses: vec![app().annotation("limit-rps", "1000000")],
        access_log: true,
        workers,
        ..Setup::default()
    };
    let [together, first, second] = [2, 1, 1].map(|workers| stage.tidegate(setup(workers)));
    for (contender, name, core) in [
        (&together, "worker-0", Core::Proxy),
        (&together, "worker-1", Core::Load),
        (&first, "worker-0", Core::Proxy),
        (&second, "worker-0", Core::Load),
    ] {
        core.take(
            threads(&contender.process)
                .find(|thread| thread.name == name)
                .unwrap()
                .id,
        );
    }
    let headings = [
        "Workload",
        "CPU, as a ratio to two processes'",
        "Target",
        "The busier worker's share, %",
    ];
    let mut table = Table::new("Two workers, with the access log and a rate limit", &headings);
    for workload in [HTTP, HTTPS, H2] {
        let ratios = (0..3 * rounds).map(|_| {
            let apart = || cpu_seconds(&first.process) + cpu_seconds(&second.process);
            let before = (cpu_seconds(&together.process), apart());
            send_from_both_cores(workload, [&together, &together]);
            send_from_both_cores(workload, [&first, &second]);
            (cpu_seconds(&together.process) - before.0) / (apart() - before.1)
        });
        let ratio = median(ratios);
        let spent = ["worker-0", "worker-1"].map(|name| {
            threads(&together.process)
                .find(|thread| thread.name == name)
                .unwrap()
                .seconds
        });
        let (target, share) = (
            table.at_most(1.05, ratio),
            100.0 * spent[0].max(spent[1]) / (spent[0] + spent[1]),
        );
        table.row([
            workload.name.into(),
            format!("{ratio:.2}"),
            target,
            format!("{share:.1}"),
        ]);
    }
    table
}

/// Each core sends to both, so that each worker has clients on its own core and on the other.
fn send_from_both_cores(workload: Workload, to: [&Contender; 2]) {
    thread::scope(|scope| {
        for core in [Core::Proxy, Core::Load] {
            for contender in to {
                scope.spawn(move || core.pin(|| workload.send(contender)));
            }
        }
    });
}
