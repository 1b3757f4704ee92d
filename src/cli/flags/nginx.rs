//! The flags of ingress-nginx that are not honoured, as hidden arguments.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

use crate::migrate::nginx_flags::{self, Fate, Flag};

/// Those that were given.
pub struct UnhonouredFlags(Vec<Flag>);

fn unhonoured() -> impl Iterator<Item = Flag> {
    nginx_flags::all().filter(|flag| flag.fate != Fate::Honoured)
}

impl UnhonouredFlags {
    pub fn report(&self) -> anyhow::Result<()> {
        for Flag { name, fate, .. } in &self.0 {
            match fate {
                Fate::Refused(replacement) => anyhow::bail!("--{name} is not used: {replacement}"),
                Fate::Ignored(reason) => tracing::warn!("--{name} has no effect: {reason}"),
                Fate::Honoured => {}
            }
        }
        Ok(())
    }
}

impl Args for UnhonouredFlags {
    fn augment_args(command: Command) -> Command {
        command.args(unhonoured().map(|flag| {
            let arg = Arg::new(flag.name).long(flag.name).action(ArgAction::Set).hide(true);
            if flag.is_switch {
                arg.num_args(0..=1).require_equals(true).default_missing_value("true")
            } else {
                arg
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for UnhonouredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let is_given = |flag: &Flag| {
            matches
                .get_one::<String>(flag.name)
                .is_some_and(|value| !value.is_empty())
        };
        Ok(Self(unhonoured().filter(is_given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::Cli;

    /// Each flag of ingress-nginx v1.15.1, with its default.
    fn inventory() -> impl Iterator<Item = (&'static str, &'static str)> {
        include_str!("../../migrate/testdata/flags.txt")
            .lines()
            .map(|line| line.split_once('\t').unwrap_or((line, "")))
    }

    #[test]
    fn the_table_has_every_flag_once() {
        let mut table: Vec<_> = nginx_flags::all()
            .map(|flag| (format!("--{}", flag.name), flag.is_switch))
            .collect();
        table.sort();
        let real = inventory().map(|(name, default)| (name.to_owned(), matches!(default, "true" | "false")));
        assert_eq!(table, Vec::from_iter(real.collect::<BTreeSet<_>>()));
    }

    #[test]
    fn every_flag_is_taken_in_each_spelling() {
        for (name, default) in inventory() {
            let spellings = match default {
                "true" | "false" => {
                    vec![
                        vec![name.into()],
                        vec![format!("{name}=true")],
                        vec![format!("{name}=false")],
                    ]
                }
                _ => vec![vec![format!("{name}={default}")], vec![name.into(), default.into()]],
            };
            for words in spellings {
                let parsed = Cli::try_parse_from([&["tidegate".into(), "run".into()], &words[..]].concat());
                assert!(parsed.is_ok(), "{words:?}: {}", parsed.err().unwrap());
            }
        }
    }

    #[test]
    fn each_flag_that_is_shown_has_its_variable() {
        let command = Cli::command();
        let shown = command
            .find_subcommand("run")
            .unwrap()
            .get_arguments()
            .filter(|arg| !arg.is_hide_set());
        for arg in shown.filter(|arg| arg.get_id() != "version") {
            let variable = format!("TIDEGATE_{}", arg.get_long().unwrap().to_uppercase().replace('-', "_"));
            assert_eq!(arg.get_env(), Some(variable.as_ref()));
        }
    }
}
