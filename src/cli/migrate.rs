//! `tidegate migrate`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Error, bail};
use clap::Args;

use super::flags::connection::ConnectionFlags;
use crate::base::key::Key;
use crate::migrate::{self, Choice, Loss, Migration, cluster};
use crate::report::printable;
use crate::sources::manifest::{self, Contents, Document, Problem};

const EXAMPLES: &str = "\
The ProxyConfig goes to stdout. The flags for `tidegate run`, and each setting that is not carried over, go to stderr.
The exit status is 1 when a guard is not carried over, and 2 when the input cannot be used.

Examples:
  tidegate migrate > proxyconfig.yaml                  the controller in the current cluster
  tidegate migrate configmap.yaml deployment.yaml
  helm get values ingress-nginx -n ingress-nginx -o yaml | tidegate migrate -
  tidegate migrate traefik.toml
  tidegate migrate -- --providers.kubernetesingressnginx.proxybodysize=8388608";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Flags {
    /// Files or folders with the controller's ConfigMaps, workload, Helm values or flags, or Traefik's YAML or TOML.
    /// `-` is standard input. With none, and no flags, the current cluster is read.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The controller's own flags.
    #[arg(value_name = "FLAG", last = true)]
    arguments: Vec<String>,
    /// The controller's Deployment or DaemonSet, where there are several.
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = Key::parse)]
    controller: Option<Key>,
    /// The controller's ConfigMap, where there are several.
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = Key::parse)]
    configmap: Option<Key>,
    #[command(flatten)]
    connection: ConnectionFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let choice = Choice {
        workload: flags.controller.clone(),
        config_map: flags.configmap.clone(),
    };
    let (documents, ingresses) = if flags.paths.is_empty() && flags.arguments.is_empty() {
        super::runtime()?.block_on(async {
            let client = flags.connection.for_user().client()?;
            anyhow::Ok((
                cluster::fetch(&client, &choice).await?,
                cluster::fetch_ingresses(&client).await?,
            ))
        })?
    } else {
        (read(&flags.paths)?, None)
    };
    let mut migration = migrate::migrate(&documents, &flags.arguments, &choice).map_err(Error::msg)?;
    match ingresses {
        Some(ingresses) => migration.share_hosts_of(&ingresses),
        None => migration.share_every_host(),
    }
    super::print(&migration.yaml()?)?;
    advise(&migration);
    Ok(ExitCode::from(u8::from(migration.lost_a_guard())))
}

/// What cannot be read may hold a guard, so any fault stops the command.
fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let (files, mut problems) = manifest::find(paths);
    let mut documents = Vec::new();
    for file in files {
        let is_toml = file
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let contents = if is_toml {
            read_toml(&file)
        } else {
            Contents::read(&file)
        };
        documents.extend(contents.documents);
        problems.extend(contents.problems);
    }
    match problems.first() {
        Some(problem) => bail!("{problem}"),
        None => Ok(documents),
    }
}

fn read_toml(path: &Path) -> Contents {
    let document = manifest::read_file(path).and_then(|text| {
        let json = toml::from_str(&text).map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| before.matches('\n').count() as u64 + 1);
            Problem {
                line,
                ..Problem::of_file(path.display(), error.message())
            }
        })?;
        Ok(Document::without_lines(&path.to_string_lossy(), json))
    });
    document.map_or_else(Contents::from, |document| Contents {
        documents: vec![document],
        problems: Vec::new(),
    })
}

fn advise(migration: &Migration) {
    if !migration.flags.is_empty() {
        let flags: Vec<_> = migration.flags.iter().map(|flag| shell_word(flag)).collect();
        super::say(format_args!("flags to use: {}", printable(&flags.join(" "))));
    }
    let mut notes: Vec<_> = migration.notes.iter().collect();
    notes.sort_by_key(|note| note.loss);
    for note in notes {
        let label = match note.loss {
            Loss::Nuance => "differs",
            Loss::Opening => "kept open",
            Loss::Setting => "not carried over",
            Loss::Guard => "GUARD NOT CARRIED OVER",
        };
        super::say(printable(&format!("{label}: {}: {}", note.setting, note.reason)));
    }
}

fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=.,:/".contains(c));
    if is_plain {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
