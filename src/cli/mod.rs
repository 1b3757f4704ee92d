//! The command line. This is the only module that joins the control plane to the proxy.

mod check;
mod compare;
mod completions;
mod convert;
mod crd;
mod dump;
mod echo;
mod explain;
mod flags;
mod live;
mod migrate;
mod progress;
mod purge;
mod reference;
mod run;
mod try_waf_rules;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::live::tables;

/// The status of a command that could not do its work. 1 is for one that did, and found faults.
const TROUBLE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  tidegate migrate > proxyconfig.yaml
  tidegate check --cluster proxyconfig.yaml
  tidegate explain https://shop.example.com/cart
  tidegate convert --host shop.example.com
  tidegate routes -n shop
  tidegate ui
  tidegate run --files examples/";

/// A Kubernetes Ingress controller and proxy that serves ingress-nginx's Ingresses unchanged.
#[derive(Parser)]
#[command(name = "tidegate", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller and the proxy.
    Run(Box<flags::run::RunFlags>),
    /// Print the CustomResourceDefinitions of ProxyConfig and RoutePolicy.
    #[command(after_help = "Example:\n  tidegate crd | kubectl apply -f -")]
    Crd(crd::Flags),
    /// Say what would become of each Ingress, in files or in a cluster.
    Check(Box<check::Flags>),
    /// Say what would become of one request, without sending it.
    Explain(Box<explain::Flags>),
    /// Make a ProxyConfig from the settings of ingress-nginx or Traefik.
    Migrate(Box<migrate::Flags>),
    /// Turn Ingresses into a Gateway, routes and policies that answer alike.
    Convert(Box<convert::Flags>),
    /// Send the same requests to two proxies, and report where their answers differ.
    Compare(Box<compare::Flags>),
    /// List the routes that the replicas serve now.
    #[command(visible_alias = "ingresses")]
    Routes(Box<live::TableFlags>),
    /// List the backends that the replicas send to now, with their endpoints.
    Backends(Box<live::TableFlags>),
    /// List the certificates that the replicas serve now, by expiry.
    #[command(visible_alias = "certs")]
    Certificates(Box<live::TableFlags>),
    /// Open a live page of the replicas, their routes, certificates and own answers.
    Ui(Box<live::UiFlags>),
    /// Drop cached responses on every replica.
    Purge(Box<purge::Flags>),
    /// Print all that the replica in this pod serves, as JSON.
    Dump(dump::Dump),
    /// Print the completions for a shell.
    Completions(completions::Flags),
    /// Print a reference page, in Markdown.
    Reference(reference::Flags),
    #[command(name = crate::waf::trial::COMMAND, hide = true)]
    TryWafRules,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse_from(arguments()).command {
        Command::Run(flags) => run::run(&flags),
        Command::Dump(flags) => dump::run(flags).map(|()| ExitCode::SUCCESS),
        Command::Crd(flags) => crd::run(&flags),
        Command::Check(flags) => check::run(&flags),
        Command::Explain(flags) => explain::run(&flags),
        Command::Convert(flags) => convert::run(&flags),
        Command::Compare(flags) => compare::run(&flags),
        Command::Routes(flags) => live::print_table(&flags, tables::routes),
        Command::Backends(flags) => live::print_table(&flags, tables::backends),
        Command::Certificates(flags) => live::print_table(&flags, tables::certificates),
        Command::Ui(flags) => live::serve_page(&flags),
        Command::Purge(flags) => purge::run(&flags),
        Command::Completions(flags) => completions::run(&flags),
        Command::Migrate(flags) => migrate::run(&flags),
        Command::Reference(flags) => reference::run(&flags),
        Command::TryWafRules => try_waf_rules::run(),
    };
    result.unwrap_or_else(|error| {
        say(crate::report::printable(&format!("error: {error:#}")));
        ExitCode::from(TROUBLE)
    })
}

/// The process's arguments. Inside a pod, `check`, `explain` and `convert` start from the flags of its replica.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments
        .get(1)
        .is_some_and(|command| ["check", "explain", "convert"].iter().any(|name| command == name))
    {
        arguments.splice(2..2, flags::of_run::of_this_pod().unwrap_or_default());
    }
    arguments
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
