//! What a process costs, from `/proc`, and which core it runs on.

use std::fs;
use std::sync::LazyLock;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::support::Process;

#[derive(Clone, Copy)]
pub enum Core {
    Proxy,
    /// The clients and the backend, where times are measured. For CPU they share the proxy's core, or they would be the limit.
    Load,
}

impl Core {
    fn set(self) -> CpuSet {
        static ALLOWED: LazyLock<CpuSet> = LazyLock::new(|| sched_getaffinity(None).unwrap());
        let core = (0..CpuSet::MAX_CPU)
            .filter(|core| ALLOWED.is_set(*core))
            .nth(self as usize);
        let mut one = CpuSet::new();
        one.set(core.expect("the benchmarks need two cores"));
        one
    }

    /// The processes and threads that `start` starts stay on this core.
    pub fn pin<T>(self, start: impl FnOnce() -> T) -> T {
        let before = sched_getaffinity(None).unwrap();
        sched_setaffinity(None, &self.set()).unwrap();
        let started = start();
        sched_setaffinity(None, &before).unwrap();
        started
    }

    /// Moves one thread here.
    pub fn take(self, thread: u32) {
        sched_setaffinity(Pid::from_raw(thread as i32), &self.set()).unwrap();
    }
}

pub struct Thread {
    pub id: u32,
    pub name: String,
    /// Its user plus system time.
    pub seconds: f64,
}

pub fn threads(process: &Process) -> impl Iterator<Item = Thread> {
    fs::read_dir(format!("/proc/{}/task", process.id()))
        .unwrap()
        .filter_map(|task| {
            let read = |name| fs::read_to_string(task.as_ref().ok()?.path().join(name)).ok();
            let nanoseconds: f64 = read("schedstat")?.split(' ').next()?.parse().ok()?;
            Some(Thread {
                id: task.as_ref().ok()?.file_name().to_str()?.parse().ok()?,
                name: read("comm")?.trim().to_owned(),
                seconds: nanoseconds / 1e9,
            })
        })
}

pub fn cpu_seconds(process: &Process) -> f64 {
    threads(process).map(|thread| thread.seconds).sum()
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
