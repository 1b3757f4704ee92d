//! `tidegate crd`

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use crate::settings::{crd, policy};

#[derive(Clone, Copy, ValueEnum)]
enum Resource {
    Proxyconfigs,
    Routepolicies,
}

#[derive(Args)]
pub struct Flags {
    /// Print only this one.
    resource: Option<Resource>,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let definitions = match flags.resource {
        Some(Resource::Proxyconfigs) => vec![crd::definition()],
        Some(Resource::Routepolicies) => vec![policy::definition()],
        None => vec![crd::definition(), policy::definition()],
    };
    super::print(&serde_saphyr::to_string_multiple(&definitions)?)?;
    Ok(ExitCode::SUCCESS)
}
