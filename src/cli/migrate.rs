//! `tidegate migrate`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, bail};
use clap::Args;

use crate::migrate;
use crate::model::key::Key;
use crate::sources::manifest::{self, Contents};

#[derive(Args)]
pub struct Flags {
    /// Files or folders that hold the controller's ConfigMap, and those of its headers. `-` is standard input.
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The controller's ConfigMap, where the input has several.
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = Key::parse)]
    configmap: Option<Key>,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let (files, mut problems) = manifest::find(&flags.paths);
    let mut documents = Vec::new();
    for file in files {
        let contents = Contents::parse(&file.to_string_lossy(), &manifest::read_file(&file).map_err(Error::msg)?);
        documents.extend(contents.documents);
        problems.extend(contents.problems);
    }
    if let Some(problem) = problems.first() {
        bail!("{problem}");
    }
    let migration = migrate::from_config_maps(&documents, flags.configmap.as_ref()).map_err(Error::msg)?;
    super::print(&migration.yaml()?)?;
    for note in &migration.notes {
        let label = if note.guard { "GUARD NOT CARRIED OVER" } else { "not carried over" };
        super::say(format_args!("{label}: {}: {}", note.setting, note.reason));
    }
    Ok(ExitCode::from(u8::from(migration.lost_a_guard())))
}
