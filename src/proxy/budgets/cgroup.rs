//! The container's memory limit, and how near it is.
//!
//! Charges are estimates, and leave out the kernel's socket buffers. So the budget is also told what the cgroup
//! really has left.

use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::Duration;
use std::{fs, io, thread};

use super::Budgets;

/// Version 1 spells "no limit" as a number above this.
const UNLIMITED: u64 = 1 << 60;
/// The pause between two looks is the time in which what is left could be used up at this rate, in bytes a second.
const FASTEST_GROWTH: f64 = 8e9;
const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// The names that one version of cgroups has for its files, and for the page cache in `memory.stat`.
struct Version {
    limit: &'static str,
    usage: &'static str,
    cache: [&'static str; 2],
}

const V1: Version = Version {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};

const V2: Version = Version {
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

/// The cgroup of the process and those above it, any of which may have a limit.
struct Cgroups {
    version: Version,
    folders: Vec<PathBuf>,
}

impl Cgroups {
    /// `memberships` is the text of `/proc/self/cgroup`, and `root` is where cgroups are mounted.
    fn new(memberships: &str, root: &Path) -> Option<Self> {
        let path_under = |controller: &str| {
            memberships.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                let is_wanted = controllers.split(',').any(|each| each == controller);
                is_wanted.then(|| Path::new(path.trim_start_matches('/')))
            })
        };
        let (version, root, path) = match path_under("memory") {
            Some(path) => (V1, root.join("memory"), path),
            None => (V2, root.to_owned(), path_under("")?),
        };
        // A container may see its own cgroup at the root, and no folder of that path.
        let folders = path
            .ancestors()
            .map(|path| root.join(path))
            .filter(|folder| folder.exists());
        Some(Self {
            version,
            folders: folders.collect(),
        })
    }

    /// The lowest limit, and how much of it is in use. The page cache does not count, since the kernel takes it back.
    fn measure(&self) -> Option<(u64, u64)> {
        let limits = self.folders.iter().filter_map(|folder| {
            let limit = number_in(&folder.join(self.version.limit)).filter(|limit| *limit < UNLIMITED)?;
            Some((limit, folder))
        });
        let (limit, folder) = limits.min_by_key(|(limit, _)| *limit)?;
        let usage = number_in(&folder.join(self.version.usage)).unwrap_or(0);
        let statistics = fs::read_to_string(folder.join("memory.stat")).unwrap_or_default();
        let cache: u64 = statistics
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| self.version.cache.contains(name))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum();
        Some((limit, usage.saturating_sub(cache)))
    }
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// Keeps the memory budget in step with the cgroup, whose limit can change while the pod runs. It has a thread of its
/// own, since it matters most when the workers are busy.
pub fn follow(budgets: Weak<Budgets>) -> io::Result<()> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let Some(cgroups) = Cgroups::new(&memberships, Path::new("/sys/fs/cgroup")) else {
        return Ok(());
    };
    let look = move || {
        let budgets = budgets.upgrade()?;
        // A look that fails, as for want of a descriptor, changes nothing.
        let Some((limit, used)) = cgroups.measure() else {
            return Some(MAX_PAUSE);
        };
        budgets.resize(|sizing| sizing.cgroup = Some(limit));
        let left = (limit - limit / 8).saturating_sub(used);
        budgets.memory.set_ceiling(left);
        Some(Duration::from_secs_f64(left as f64 / FASTEST_GROWTH).clamp(MIN_PAUSE, MAX_PAUSE))
    };
    // The first look comes before any traffic.
    let mut next = look();
    let run = move || {
        while let Some(pause) = next {
            thread::sleep(pause);
            next = look();
        }
    };
    thread::Builder::new().name("cgroup".into()).spawn(run).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(memberships: &str, files: &[(&str, &str)]) -> Option<(u64, u64)> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Cgroups::new(memberships, root.path())?.measure()
    }

    #[test]
    fn version_2_is_read_without_its_page_cache() {
        let files = [
            ("memory.max", "1000\n"),
            ("memory.current", "700\n"),
            (
                "memory.stat",
                "anon 300\nfile 350\nsock 50\ninactive_file 200\nactive_file 100\n",
            ),
        ];
        assert_eq!(measure("0::/\n", &files), Some((1000, 400)));
        assert_eq!(measure("0::/\n", &[("memory.max", "max\n")]), None);
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let files = [
            ("pods/memory.max", "9000\n"),
            ("pods/a/memory.max", "1000\n"),
            ("pods/a/memory.current", "10\n"),
            ("pods/a/b/memory.max", "max\n"),
        ];
        assert_eq!(measure("0::/pods/a/b\n", &files), Some((1000, 10)));
    }

    #[test]
    fn version_1_is_found_at_the_root_of_a_container() {
        let memberships = "5:cpu,cpuacct:/x\n4:memory:/docker/abc\n0::/\n";
        let files = [
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "700\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n"),
        ];
        assert_eq!(measure(memberships, &files), Some((1000, 500)));
        let unlimited = [("memory/memory.limit_in_bytes", "9223372036854771712\n")];
        assert_eq!(measure(memberships, &unlimited), None);
    }
}
