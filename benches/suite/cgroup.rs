//! A cgroup with a memory limit, as a container has.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Cgroup {
    folder: PathBuf,
    /// The one that the benchmark itself is in.
    home: PathBuf,
    peak_file: &'static str,
}

impl Cgroup {
    pub fn with_limit(bytes: u64) -> Self {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let path_after = |marker| memberships.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let (root, name) = (
            Path::new("/sys/fs/cgroup"),
            format!("tidegate-bench-{}", std::process::id()),
        );
        let (cgroup, limit_file) = match path_after(":memory:/") {
            Some(path) => {
                let home = root.join("memory").join(path);
                let cgroup = Self {
                    folder: home.join(name),
                    home,
                    peak_file: "memory.max_usage_in_bytes",
                };
                (cgroup, "memory.limit_in_bytes")
            }
            // In version 2, a cgroup that has processes cannot limit its children.
            None => {
                let home = root.join(path_after("::/").unwrap());
                (
                    Self {
                        folder: root.join(name),
                        home,
                        peak_file: "memory.peak",
                    },
                    "memory.max",
                )
            }
        };
        fs::create_dir(&cgroup.folder).expect("making a cgroup needs root");
        fs::write(cgroup.folder.join(limit_file), bytes.to_string()).unwrap();
        cgroup
    }

    /// The processes that `start` starts stay in the cgroup.
    pub fn holding<T>(&self, start: impl FnOnce() -> T) -> T {
        let move_to = |folder: &Path| fs::write(folder.join("cgroup.procs"), std::process::id().to_string()).unwrap();
        move_to(&self.folder);
        let started = start();
        move_to(&self.home);
        started
    }

    /// The most bytes that it has ever used, with the page cache.
    pub fn peak(&self) -> u64 {
        fs::read_to_string(self.folder.join(self.peak_file))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
