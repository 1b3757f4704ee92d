//! `tidegate crd`

use std::process::ExitCode;

pub fn run() -> anyhow::Result<ExitCode> {
    super::print(&crate::settings::crd::yaml()?)?;
    Ok(ExitCode::SUCCESS)
}
