//! The objects that `check` and `explain` look at.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;

use super::compile::CompileFlags;
use super::connection::ConnectionFlags;
use super::nginx::UnhonouredFlags;
use crate::report::{Inputs, World};

#[derive(Args)]
pub struct InputFlags {
    /// Files and folders of YAML or JSON; `-` is standard input. With none, the current cluster is read.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the current cluster too, as it would be once the files are applied. Nothing is written to it.
    #[arg(long)]
    cluster: bool,
    /// The namespace of the objects in files that name none.
    #[arg(short, long, value_name = "NAMESPACE", default_value = "default")]
    namespace: String,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    compile: CompileFlags,
    /// Taken, so that the flags of `run` that bear on routes can be given as they are.
    #[command(flatten)]
    _unhonoured: UnhonouredFlags,
}

impl InputFlags {
    pub fn world(&self, stage: &dyn Fn(String)) -> anyhow::Result<World> {
        let is_live = self.cluster || self.paths.is_empty();
        let mut inputs = Inputs::new(self.compile.options(!is_live)?, self.compile.setting_texts());
        let mut paths = self.paths.iter().filter(|path| path.as_os_str() != "-");
        if let Some((path, error)) = paths.find_map(|path| Some((path, path.metadata().err()?))) {
            bail!("{}: {error}", path.display());
        }
        inputs.read_files(&self.paths, &self.namespace, stage)?;
        if !is_live {
            return Ok(inputs.compile(stage));
        }
        crate::cli::runtime()?.block_on(async {
            inputs
                .compile_with_cluster(&self.connection.for_user().client()?, &self.compile.scope(), stage)
                .await
        })
    }
}
