//! `tidegate completions`

use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
#[command(after_help = "Example:\n  source <(tidegate completions bash)")]
pub struct Flags {
    shell: Shell,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut super::Cli::command(), "tidegate", &mut script);
    super::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
