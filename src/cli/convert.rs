//! `tidegate convert`

use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::Args;

use super::explain::say_what_is_left_out;
use super::flags::input::InputFlags;
use super::progress;
use crate::report::convert::{self, Wanted};
use crate::report::printable;

const EXAMPLES: &str = "\
The objects go to stdout, and what is left to do to stderr. Nothing is written to the cluster.
The exit status is 1 when a host stays on its Ingresses or something cannot be read, and 2 when nothing was converted \
for another reason.

Examples:
  tidegate convert > routes.yaml                             every Ingress of the current cluster
  tidegate convert --host shop.example.com | kubectl apply -f -
  tidegate convert manifests/ proxyconfig.yaml";

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// Convert only this host, or `_` for the rules without one. It may be given several times.
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<String>,
    /// The namespace of the Gateways. By default it is the one that is watched, or else tidegate's own.
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    gateway_namespace: Option<String>,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let wanted = Wanted {
        hosts: flags.hosts.clone(),
        gateway_namespace: flags.gateway_namespace.clone(),
    };
    let mut world = ManuallyDrop::new(progress::show(|stage| flags.input.world(stage))?);
    say_what_is_left_out(&world);
    let is_whole = world.left_out().next().is_none();
    let conversion =
        progress::show(|stage| convert::convert(&mut world, &wanted, stage)).map_err(anyhow::Error::msg)?;
    super::print(&conversion.to_yaml()?)?;
    for line in conversion.advice() {
        super::say(printable(&line));
    }
    Ok(ExitCode::from(u8::from(!is_whole || !conversion.staying.is_empty())))
}

fn namespace(text: &str) -> Result<String, String> {
    let is_label = text
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if is_label && (1..=63).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("it is not the name of a namespace".into())
    }
}
