//! What a process costs, from `/proc`, and which core it runs on.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::support::Process;

#[derive(Clone, Copy)]
pub enum Core {
    Proxy,
    /// The clients and the backend.
    Load,
}

impl Core {
    /// The processes and threads that `start` starts stay on this core.
    pub fn pin<T>(self, start: impl FnOnce() -> T) -> T {
        let (allowed, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        let core = (0..CpuSet::MAX_CPU)
            .filter(|core| allowed.is_set(*core))
            .nth(self as usize);
        one.set(core.expect("the benchmarks need two cores"));
        sched_setaffinity(None, &one).unwrap();
        let started = start();
        sched_setaffinity(None, &allowed).unwrap();
        started
    }
}

/// The name of each thread, and its user plus system time in seconds.
pub fn threads(process: &Process) -> impl Iterator<Item = (String, f64)> {
    fs::read_dir(format!("/proc/{}/task", process.id()))
        .unwrap()
        .filter_map(|task| {
            let read = |name| fs::read_to_string(task.as_ref().ok()?.path().join(name)).ok();
            let nanoseconds: f64 = read("schedstat")?.split(' ').next()?.parse().ok()?;
            Some((read("comm")?.trim().to_owned(), nanoseconds / 1e9))
        })
}

pub fn cpu_seconds(process: &Process) -> f64 {
    threads(process).map(|(_, seconds)| seconds).sum()
}

/// The proportional set size, which counts the program's own pages too.
pub fn memory_mib(process: &Process) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.id())).unwrap();
    let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

pub fn quantile(share: f64, values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(0.5, values)
}
