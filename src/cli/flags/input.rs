//! The objects that `check`, `explain` and `convert` look at.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;

use super::compile::CompileFlags;
use super::connection::ConnectionFlags;
use super::of_run::OtherRunFlags;
use crate::report::{Inputs, Variables, World};
use crate::sources::manifest;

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
    /// A value for the placeholder ${NAME} in the files. It may be given several times.
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,
    /// Give the verdicts of the image with ModSecurity, even if this build lacks it.
    #[arg(long)]
    waf: bool,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    _of_run: OtherRunFlags,
}

impl InputFlags {
    /// Names what is read, for the head of a page.
    pub fn subject(&self) -> String {
        let is_live = self.cluster || self.paths.is_empty();
        let cluster = is_live.then(|| format!("Cluster {}", self.connection.for_user().cluster_name()));
        let paths = self.paths.iter().map(|path| manifest::name(path));
        Vec::from_iter(cluster.into_iter().chain(paths)).join(", ")
    }

    pub fn world(&self, stage: &dyn Fn(String)) -> anyhow::Result<World> {
        let is_live = self.cluster || self.paths.is_empty();
        let mut flags = self.compile.clone();
        if !is_live && flags.scope().selector.is_some() {
            crate::cli::say("--watch-namespace-selector needs --cluster, so every namespace of the files counts");
            flags.watch_namespace_selector = None;
        }
        let mut options = flags.options(!is_live)?;
        if self.waf {
            options.environment.waf = flags.waf_loader()?.assuming_engine().into();
        }
        let mut inputs = Inputs::new(options, flags.setting_texts());
        let mut paths = self.paths.iter().filter(|path| path.as_os_str() != "-");
        if let Some((path, error)) = paths.find_map(|path| Some((path, path.metadata().err()?))) {
            bail!("{}: {error}", path.display());
        }
        let variables = Variables::from_iter(self.variables.iter().cloned());
        inputs.read_files(&self.paths, &self.namespace, &variables, stage)?;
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

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
