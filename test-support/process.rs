//! Child processes: the binary under test and the tools of `scripts/fetch-tools`.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use tempfile::TempDir;

use super::wait_for;

const PRINTED_LINES: usize = 30;

/// The binary under test, in the repository's root. `TIDEGATE_BINARY` names another than cargo's.
pub fn tidegate() -> Command {
    isolated(&path::absolute(variable("TIDEGATE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tidegate").into())).unwrap())
}

/// One of the programs of `scripts/fetch-tools`, in the repository's root.
pub fn tool(name: &str) -> Command {
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))).unwrap_or_default();
    let path = variable("TIDEGATE_TOOLS").unwrap_or_else(|| cache.join("tidegate/tools-1")).join(name);
    assert!(path.exists(), "{} is missing: run scripts/fetch-tools, `make test` or `make bench`", path.display());
    isolated(&path)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The developer's own cluster, proxy and settings stay out of reach.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::null()).env_clear();
    command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE"));
    command.env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A running program whose output is kept. Dropping it kills it, and a failing test prints the end of its log.
pub struct Process {
    child: Child,
    name: String,
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Self { child, name: command.get_program().to_string_lossy().into_owned(), output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.exit_status())
    }

    /// The bytes of memory that no file backs.
    pub fn memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    pub fn cpu_time(&self) -> Duration {
        // The fields after the name, of which the twelfth and thirteenth are user and system time in hundredths.
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        Duration::from_millis(10 * times.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
    }

    /// `None` gives it all that it may have.
    pub fn limit_descriptors(&self, limit: Option<u64>) {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let limits = Rlimit { current: limit.or(maximum), maximum };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limits).unwrap();
    }

    pub fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap();
        descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() && self.name.ends_with("tidegate") {
            let log = self.stderr();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- {}\n{}", self.name, lines[lines.len().saturating_sub(PRINTED_LINES)..].join("\n"));
        }
    }
}
