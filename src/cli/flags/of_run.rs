//! The flags of `tidegate run`, as `check` and `explain` take them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use super::run::RunFlags;

/// The flags that have no bearing on a report. They are taken, so that an install's flags can be given as they are.
pub struct OtherRunFlags;

impl Args for OtherRunFlags {
    fn augment_args(command: Command) -> Command {
        let run = RunFlags::augment_args(Command::new("run"));
        let is_new = |id: &clap::Id| id != "files" && command.get_arguments().all(|own| own.get_id() != id);
        let others = run.get_arguments().filter(|flag| is_new(flag.get_id()));
        let others: Vec<_> = others.map(|flag| flag.clone().env(None).hide(true)).collect();
        command.args(others)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for OtherRunFlags {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), Error> {
        Ok(())
    }
}

/// The flags of the replica that runs in the same pod as this process, if any. Its variables are this process's too.
pub fn of_this_pod() -> Option<Vec<OsString>> {
    let identity = ["POD_NAMESPACE", "POD_NAME"].map(|name| Some(format!("{name}={}", env::var(name).ok()?)));
    let [Some(namespace), Some(name)] = identity else {
        return None;
    };
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let words = |file: &str| {
            let bytes = fs::read(process.path().join(file)).ok()?;
            let words = bytes.strip_suffix(b"\0")?.split(|byte| *byte == 0);
            Some(Vec::from_iter(words.map(|word| OsString::from_vec(word.to_vec()))))
        };
        let command = words("cmdline")?;
        let [program, subcommand, flags @ ..] = &command[..] else {
            return None;
        };
        let reads_files = flags.iter().any(|flag| flag.as_encoded_bytes().starts_with(b"--files"));
        if subcommand != "run" || !program.to_string_lossy().contains("tidegate") || reads_files {
            return None;
        }
        let variables = words("environ")?;
        let is_this_pod = [&namespace, &name].iter().all(|each| variables.contains(&each.into()));
        is_this_pod.then(|| flags.to_vec())
    })
}
