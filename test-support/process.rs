//! Child processes: the binary under test and the tools of `scripts/fetch-tools`.

use std::env;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, holds_within, wait_for};

const PRINTED_LINES: usize = 30;

/// The binary under test, in the repository's root. `TIDEGATE_BINARY` names another than cargo's.
pub fn tidegate() -> Command {
    isolated(&path::absolute(variable("TIDEGATE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tidegate").into())).unwrap())
}

/// The binary of an earlier release, if `TIDEGATE_RELEASED_BINARY` names one.
pub fn released_tidegate() -> Option<Command> {
    Some(isolated(
        &path::absolute(variable("TIDEGATE_RELEASED_BINARY")?).unwrap(),
    ))
}

/// One of the programs of `scripts/fetch-tools`, in the repository's root.
pub fn tool(name: &str) -> Command {
    let path = tools_folder().join(name);
    assert!(
        path.exists(),
        "{} is missing: run scripts/fetch-tools, `make test` or `make bench`",
        path.display()
    );
    isolated(&path)
}

/// Where `scripts/fetch-tools` puts what it fetches.
pub fn tools_folder() -> PathBuf {
    let cache = variable("XDG_CACHE_HOME")
        .or_else(|| Some(variable("HOME")?.join(".cache")))
        .unwrap_or_default();
    variable("TIDEGATE_TOOLS").unwrap_or_else(|| cache.join("tidegate/tools-1"))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The developer's own cluster, proxy and settings stay out of reach.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stdin(Stdio::null())
        .env_clear();
    command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE"));
    command.env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A program that has ended, with all that it wrote.
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    /// The JSON lines on stderr.
    pub fn logs(&self) -> Vec<Value> {
        self.stderr
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// How many lines on stderr have `words`.
    pub fn lines_with(&self, words: &str) -> usize {
        self.stderr.lines().filter(|line| line.contains(words)).count()
    }
}

impl Deref for Exit {
    type Target = ExitStatus;

    fn deref(&self) -> &ExitStatus {
        &self.status
    }
}

/// A running program whose output is kept. Dropping it kills it, and a failing test prints the end of its log.
///
/// A line is written some time after what it tells of, so the output so far proves nothing and cannot be read here.
/// Wait for a line that must come. To count lines, or to see that one is absent, end the program and read its [`Exit`].
pub struct Process {
    child: Child,
    name: String,
    output: TempDir,
    /// How many lines [`Self::next_stdout_line`] has returned.
    lines_taken: AtomicUsize,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        let name = command.get_program().to_string_lossy().into_owned();
        Self {
            child,
            name,
            output,
            lines_taken: AtomicUsize::new(0),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The first line on stderr that has all of `words`.
    #[track_caller]
    pub fn wait_for_log(&self, words: &[&str]) -> String {
        wait_for(&format!("a log line with {words:?}"), || {
            self.line_with("stderr", words)
        })
    }

    /// The first line on stdout, where the access log goes, that has all of `words`.
    #[track_caller]
    pub fn wait_for_stdout(&self, words: &[&str]) -> String {
        wait_for(&format!("a line on stdout with {words:?}"), || {
            self.line_with("stdout", words)
        })
    }

    /// Each call waits for one more line.
    #[track_caller]
    pub fn next_stdout_line(&self) -> String {
        let index = self.lines_taken.fetch_add(1, Relaxed);
        wait_for("one more line on stdout", || {
            self.whole_lines("stdout").into_iter().nth(index)
        })
    }

    /// Waits for a program to come up. If it exits first, the test fails at once with what it wrote.
    #[track_caller]
    pub fn wait_until_up(&mut self, mut is_up: impl FnMut(&Self) -> bool) {
        // An API server is slow to start on a busy machine.
        let in_time = holds_within(3 * PATIENCE, || self.exit_status().is_some() || is_up(self));
        let status = self.exit_status();
        let (stdout, stderr) = (self.tail("stdout"), self.tail("stderr"));
        assert!(
            in_time && status.is_none(),
            "{} did not come up ({status:?}):\n{stdout}\n{stderr}",
            self.name
        );
    }

    /// Waits for a program to log, as it comes up, a line that `is_wanted`.
    #[track_caller]
    pub(super) fn announcement(&mut self, is_wanted: impl Fn(&str) -> bool) -> String {
        let find = |process: &Self| process.whole_lines("stderr").into_iter().find(|line| is_wanted(line));
        self.wait_until_up(|process| find(process).is_some());
        find(self).unwrap()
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
    pub fn wait_for_exit(&mut self) -> Exit {
        let status = wait_for("the process to exit", || self.exit_status());
        Exit {
            status,
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
        }
    }

    /// Ends it in good order: tidegate finishes the requests in flight, then writes every line and span that is queued.
    #[track_caller]
    pub fn stop(&mut self) -> Exit {
        assert_eq!(self.exit_status(), None, "it has exited by itself");
        self.signal(Signal::INT);
        let exit = self.wait_for_exit();
        assert!(exit.success(), "it stopped with {}", exit.status);
        exit
    }

    /// Like [`Self::stop`], but requests in flight are cut off and leave no line, and any exit status will do.
    #[track_caller]
    pub fn stop_at_once(&mut self) -> Exit {
        // tidegate stops waiting for requests at the second SIGINT.
        holds_within(PATIENCE, || {
            let has_exited = self.exit_status().is_some();
            if !has_exited {
                self.signal(Signal::INT);
            }
            has_exited
        });
        self.wait_for_exit()
    }

    /// The bytes of memory that no file backs.
    pub fn memory(&self) -> u64 {
        self.status_bytes("RssAnon:")
    }

    /// The most bytes that it has ever had in memory, its program's pages included.
    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, label: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// The size of the files in `folder` that it has open, even those without a name.
    pub fn bytes_open_in(&self, folder: &Path) -> u64 {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap();
        let size = |link: PathBuf| {
            let is_inside = fs::read_link(&link).ok()?.starts_with(folder);
            Some(fs::metadata(link).ok().filter(|_| is_inside)?.len())
        };
        descriptors.filter_map(|entry| size(entry.ok()?.path())).sum()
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
        let limits = Rlimit {
            current: limit.or(maximum),
            maximum,
        };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limits).unwrap();
    }

    pub fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap();
        descriptors
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .collect()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }

    /// Leaves out a last line that is still being written.
    fn whole_lines(&self, name: &str) -> Vec<String> {
        self.read(name)
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .map(str::to_owned)
            .collect()
    }

    fn line_with(&self, name: &str, words: &[&str]) -> Option<String> {
        self.whole_lines(name)
            .into_iter()
            .find(|line| words.iter().all(|word| line.contains(word)))
    }

    fn tail(&self, name: &str) -> String {
        let lines = self.whole_lines(name);
        lines[lines.len().saturating_sub(PRINTED_LINES)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let has_failed = self.exit_status().is_some_and(|status| !status.success());
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() && (has_failed || self.name.ends_with("tidegate")) {
            eprintln!("---- {}\n{}", self.name, self.tail("stderr"));
        }
    }
}
