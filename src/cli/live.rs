//! `tidegate routes`, `backends`, `certificates` and `ui`: what the replicas serve now.

use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::process::{ExitCode, Stdio};

use anyhow::Context;
use clap::{Args, ValueEnum};
use tokio::net::TcpListener;

use super::flags::install::InstallFlags;
use super::progress;
use crate::live::Fleet;
use crate::live::tables::Table;
use crate::live::ui::Page;
use crate::report::printable;

pub const TABLE_EXAMPLES: &str = "\
It needs the rights to list tidegate's pods and to port-forward to them. The exit status is 1 when some did not answer.

Examples:
  tidegate routes -n shop
  tidegate backends -o wide
  tidegate certificates -o json
  tidegate routes --admin 127.0.0.1:10254    beside a replica, without a cluster";

const UI_EXAMPLES: &str = "\
It needs the rights to list tidegate's pods and to port-forward to them.

Examples:
  tidegate ui
  tidegate ui --admin 127.0.0.1:10254    beside a replica, without a cluster";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    Text,
    Wide,
    Json,
}

#[derive(Args)]
#[command(after_help = TABLE_EXAMPLES)]
pub struct TableFlags {
    /// Show only this namespace.
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// Show every namespace, which is the default.
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The form of the table.
    #[arg(short, long, value_name = "FORM", default_value = "text", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    install: InstallFlags,
}

pub fn print_table(flags: &TableFlags, make: fn(&Fleet) -> Table) -> anyhow::Result<ExitCode> {
    let fleet = progress::show(|stage| {
        stage("asking the replicas".into());
        super::runtime()?.block_on(async { Fleet::fetch(&flags.install.install()?).await })
    })?;
    let mut table = make(&fleet);
    if let Some(namespace) = flags.namespace.as_ref().filter(|_| !flags.all_namespaces) {
        table.keep_namespace(namespace);
    }
    match flags.output {
        Output::Json => super::print(&(serde_json::to_string_pretty(&table.into_json())? + "\n"))?,
        _ if table.is_empty() => match &flags.namespace {
            Some(namespace) => super::say(format_args!("the replicas serve none in the namespace {namespace}")),
            None => super::say("the replicas serve none"),
        },
        output => super::print(&table.as_text(output == Output::Wide)?)?,
    }
    for failure in fleet.failures() {
        super::say(printable(&failure));
    }
    Ok(ExitCode::from(u8::from(fleet.failures().next().is_some())))
}

#[derive(Args)]
#[command(after_help = UI_EXAMPLES)]
pub struct UiFlags {
    /// The port on 127.0.0.1 to serve the page on. 0 takes a free one.
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Do not open the page in a browser. None is opened either when stdout is no terminal.
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    install: InstallFlags,
}

pub fn serve_page(flags: &UiFlags) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let listening = TcpListener::bind((Ipv4Addr::LOCALHOST, flags.port)).await;
        let listener = listening.with_context(|| format!("--port: cannot listen on {}", flags.port))?;
        let page = Page::open(flags.install.install()?).await?;
        let url = page.url(listener.local_addr()?);
        super::print(&format!("{url}\n"))?;
        super::say("The page is served at this address until you press Ctrl+C.");
        if !flags.no_browser && std::io::stdout().is_terminal() {
            let mut opener = tokio::process::Command::new("xdg-open");
            // Without a desktop, the address that was printed has to do.
            let _ = opener
                .arg(url)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn();
        }
        match page.serve(listener).await {}
    })
}
