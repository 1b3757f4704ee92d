//! The command line. This is the only module that joins the control plane to the proxy.

mod compile_flags;
mod connection_flags;
mod crd;
mod listen_flags;
mod migrate;
mod nginx_flags;
mod operator_flags;
mod reference;
mod run;
mod run_flags;
mod telemetry_flags;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The status of a command that could not do its work. 1 is for one that did, and found faults.
const TROUBLE: u8 = 2;

/// A Kubernetes Ingress controller and proxy that serves ingress-nginx's Ingresses unchanged.
#[derive(Parser)]
#[command(name = "tidegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller and the proxy.
    Run(Box<run_flags::RunFlags>),
    /// Print the CustomResourceDefinition of ProxyConfig.
    #[command(after_help = "Example:\n  tidegate crd | kubectl apply -f -")]
    Crd,
    /// Make a ProxyConfig from the settings of ingress-nginx.
    Migrate(migrate::Flags),
    /// Print a reference page, in Markdown.
    Reference(reference::Flags),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(flags) => run::run(&flags),
        Command::Crd => crd::run(),
        Command::Migrate(flags) => migrate::run(&flags),
        Command::Reference(flags) => reference::run(&flags),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error:#}"));
        ExitCode::from(TROUBLE)
    })
}

/// Writes to stdout. A reader that has left, as `head` does, is no error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to stderr.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
