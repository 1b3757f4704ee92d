//! The commands that only look: `check`, `explain`, `convert`, `migrate` and `completions`.

pub mod agreement;
mod check;
mod cluster;
mod compare;
pub mod convert;
mod explain;
mod files;
mod manual;
mod migrate_config_map;
mod migrate_install;
mod migrate_nginx;
mod migrate_traefik;
mod migrate_versions;
mod repositories;
mod streams;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// The output, which is JSON or YAML.
    #[track_caller]
    pub fn parsed(&self) -> Value {
        serde_saphyr::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }

    #[track_caller]
    pub fn says(&self, words: &[&str]) {
        let mut lines = self.stdout.lines().chain(self.stderr.lines());
        let is_it = |line: &str| words.iter().all(|word| line.contains(word));
        assert!(
            lines.any(is_it),
            "no line has {words:?}:\n{}{}",
            self.stdout,
            self.stderr
        );
    }
}

/// Runs the binary in a new folder that holds these files. The one named `-` is also its standard input.
pub fn run(arguments: &[&str], files: &[(&str, impl AsRef<[u8]>)]) -> Ran {
    let (folder, mut command) = (TempDir::new().unwrap(), tidegate());
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        if *name == "-" {
            command.stdin(fs::File::open(path).unwrap());
        }
    }
    let output = command.current_dir(folder.path()).args(arguments).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran {
        code: output
            .status
            .code()
            .unwrap_or_else(|| panic!("{arguments:?} was killed: {stderr}")),
        stdout,
        stderr,
    }
}

pub fn yaml(objects: impl IntoIterator<Item = Value>) -> String {
    objects
        .into_iter()
        .map(|object| format!("---\n{}", serde_saphyr::to_string(&object).unwrap()))
        .collect()
}

/// The entry for an Ingress in the JSON of `check`.
#[track_caller]
fn entry<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["ingresses"]
        .as_array()
        .unwrap()
        .iter()
        .find(|each| each["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {report:#}"))
}

#[track_caller]
fn finding<'a>(checked: &'a Value, level: &str, words: &str) -> &'a Value {
    let is_it = |each: &&Value| each["level"] == level && each.to_string().contains(words);
    let found = checked["findings"].as_array().unwrap().iter().find(is_it);
    found.unwrap_or_else(|| panic!("no {level} finding has {words:?}: {checked:#}"))
}

#[test]
fn each_shell_has_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let script = stdout_of(tidegate().args(["completions", shell]));
        assert!(script.contains("explain") && script.contains("http-listen"), "{shell}");
    }
}

#[test]
fn the_help_has_examples() {
    for command in [
        "run",
        "check",
        "explain",
        "migrate",
        "crd",
        "completions",
        "compare",
        "routes",
        "backends",
        "certificates",
        "ui",
    ] {
        let help = stdout_of(tidegate().args([command, "--help"]));
        assert!(
            help.split_once("\nExample")
                .unwrap()
                .1
                .contains(&format!("tidegate {command}")),
            "{help}"
        );
    }
}
