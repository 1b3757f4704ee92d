//! Many Ingresses in files of a hundred, each with its own host and Service, and no cluster.

use std::fs;
use std::thread::sleep;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use crate::meter::{cpu_seconds, median, memory_mib};
use crate::scale::{ADDRESS, BETWEEN_CHANGES, SETTLING, wait_until_served};
use crate::stage::{listening, service};
use crate::support::{Ingress, Launch};
use crate::table::Table;

const IN_EACH_FILE: usize = 100;

pub fn run(count: usize, rounds: usize) -> Table {
    let headings = [
        "Ingresses",
        "Start, s",
        "Memory, MiB",
        "Peak, MiB",
        "CPU for a changed file, ms",
    ];
    let mut table = Table::new("Scale from files", &headings);
    for count in [count, 10 * count] {
        let folder = TempDir::new().unwrap();
        let write = |file: usize, more: Option<Ingress>| {
            let site = |n| {
                service(&format!("s{n}"))
                    .into_iter()
                    .chain([Ingress::new(&format!("i{n}")).to(&format!("s{n}")).into()])
            };
            let objects = (file * IN_EACH_FILE..(file + 1) * IN_EACH_FILE)
                .flat_map(site)
                .chain(more.map(Value::from));
            fs::write(
                folder.path().join(format!("{file}.yaml")),
                String::from_iter(objects.map(|each| format!("---\n{each}\n"))),
            )
            .unwrap();
        };
        for file in 0..count.div_ceil(IN_EACH_FILE) {
            write(file, None);
        }
        let began = Instant::now();
        let process = listening(Launch::new(), ADDRESS)
            .flag(format!("--files={}", folder.path().display()))
            .process();
        wait_until_served("i0");
        let start = began.elapsed().as_secs_f64();
        sleep(SETTLING * 2);
        let cost = median((0..rounds).map(|round| {
            let (name, before) = (format!("new{round}"), cpu_seconds(&process));
            write(0, Some(Ingress::new(&name).to("s0")));
            wait_until_served(&name);
            sleep(BETWEEN_CHANGES);
            (cpu_seconds(&process) - before) * 1e3
        }));
        let figures = [
            start,
            memory_mib(&process),
            process.peak_memory() as f64 / f64::from(1 << 20),
            cost,
        ];
        table.row(
            [count.to_string()]
                .into_iter()
                .chain(figures.map(|figure| format!("{figure:.1}"))),
        );
    }
    table
}
