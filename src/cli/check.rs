//! `tidegate check`

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Args, ValueEnum};

use super::flags::input::InputFlags;
use super::progress;
use crate::report::check::{self, Html, Outcome, Terminal};

const EXAMPLES: &str = "\
The exit status is 1 when something reaches --fail-on or cannot be read, and 2 when nothing was checked.

Examples:
  tidegate check                                    every Ingress of the current cluster
  tidegate migrate | tidegate check --cluster -     the same, with ingress-nginx's settings
  tidegate check manifests/ proxyconfig.yaml
  tidegate check --var DOMAIN=example.com --waf clusters/
  helm template . | tidegate check --fail-on warned -
  tidegate check --output html > report.html";

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Warned,
    Closed,
    Refused,
    Never,
}

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// The form of the report, which goes to stdout.
    #[arg(short, long, value_name = "FORM", default_value = "text", ignore_case = true)]
    output: Output,
    /// Exit with 1 on this verdict or a worse one.
    #[arg(long, value_name = "VERDICT", default_value = "closed", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    // Freeing the objects one by one, just before the exit, would take a tenth of the run.
    let report = progress::show(|stage| {
        flags
            .input
            .world(stage)
            .map(|world| check::check(&ManuallyDrop::new(world)))
    })?;
    let colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    super::print(&match flags.output {
        Output::Text => Terminal {
            report: &report,
            colour,
        }
        .to_string(),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
        Output::Html => Html {
            report: &report,
            subject: &flags.input.subject(),
            time: jiff::Timestamp::now(),
        }
        .to_string(),
    })?;
    let fails = match flags.fail_on {
        FailOn::Warned => report.reaches(Outcome::Warned),
        FailOn::Closed => report.reaches(Outcome::Closed),
        FailOn::Refused => report.reaches(Outcome::Refused),
        FailOn::Never => false,
    };
    ensure!(
        fails || !report.checked_none,
        "no Ingress was checked; the report says why, if the input has any"
    );
    Ok(ExitCode::from(u8::from(fails)))
}
