//! `tidegate migrate`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, bail, ensure};
use clap::{Args, Command, FromArgMatches};

use super::flags::connection::ConnectionFlags;
use super::flags::run::RunFlags;
use crate::base::key::Key;
use crate::migrate::{self, Choice, Loss, Migration, Note, Version, cluster};
use crate::report::printable;
use crate::sources::manifest::{self, Contents, Document, Problem};

const EXAMPLES: &str = "\
The ProxyConfig goes to stdout. The flags for `tidegate run`, and each setting that is not carried over, go to stderr.
The exit status is 1 when a guard is not carried over or the result would not be accepted, and 2 when the input cannot
be used.

Examples:
  tidegate migrate --chart-values tidegate-values.yaml > proxyconfig.yaml     the controller in the current cluster
  tidegate migrate configmap.yaml deployment.yaml service.yaml
  helm get values ingress-nginx -n ingress-nginx -o yaml | tidegate migrate -n ingress-nginx --from-version 4.11.3 -
  tidegate migrate traefik.toml
  tidegate migrate -- --providers.kubernetesingressnginx.proxybodysize=8388608";

/// The first line of the chart's values. Only a file that has it is overwritten.
const HEADING: &str = "# Values for tidegate's chart, made by `tidegate migrate`.\n";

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
    /// Write values for tidegate's Helm chart to this file: its Services, scaling, placement, resources and flags.
    #[arg(long, value_name = "FILE")]
    chart_values: Option<PathBuf>,
    /// The name of the ProxyConfig. Each controller of a cluster needs its own.
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: Option<String>,
    /// The version of ingress-nginx, such as 1.11.3, or of its chart, such as 4.11.3, whose defaults apply.
    #[arg(long, value_name = "VERSION", value_parser = Version::parse)]
    from_version: Option<Version>,
    /// The old controller's namespace, where the input does not say.
    #[arg(short, long, value_name = "NAMESPACE", value_parser = name)]
    namespace: Option<String>,
    /// The controller's Deployment, DaemonSet, HelmRelease or Application, where there are several.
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
        namespace: flags.namespace.clone(),
        version: flags.from_version,
        name: flags.name.clone(),
    };
    let (documents, notes, ingresses) = if flags.paths.is_empty() && flags.arguments.is_empty() {
        super::runtime()?.block_on(async {
            let client = flags.connection.for_user().client()?;
            let mut documents = cluster::fetch_controller(&client, &choice).await?;
            let notes = cluster::fetch_install(&client, &choice, &mut documents).await?;
            anyhow::Ok((documents, notes, cluster::fetch_ingresses(&client).await?))
        })?
    } else {
        let contents = read(&flags.paths)?;
        let note = |repeat: &Problem| Note::new(Loss::Nuance, &repeat.to_string(), "the last value counts, as in Helm");
        (contents.documents, contents.repeats.iter().map(note).collect(), None)
    };
    let mut migration = migrate::migrate(&documents, &flags.arguments, &choice).map_err(Error::msg)?;
    migration.notes.extend(notes);
    match ingresses {
        Some(ingresses) => {
            migration.share_hosts_of(&ingresses);
            migration.choose_image_for(&ingresses);
        }
        None => migration.share_every_host(),
    }
    if let Err(cause) = try_flags(&migration.flags) {
        migration.note(Loss::Refusal, "the flags", cause);
    }
    match &flags.chart_values {
        Some(file) => {
            write_chart_values(file, &migration).with_context(|| format!("--chart-values={}", file.display()))?
        }
        None => migration.drop_chart_values(),
    }
    super::print(&migration.yaml()?)?;
    advise(&migration);
    Ok(ExitCode::from(u8::from(migration.has_failed())))
}

fn name(text: &str) -> Result<String, &'static str> {
    if manifest::is_dns_name(text) {
        Ok(text.into())
    } else {
        Err("write lower-case letters, digits and hyphens")
    }
}

/// Says why `tidegate run` would refuse the flags.
fn try_flags(flags: &[String]) -> Result<(), String> {
    let command = RunFlags::augment_args(Command::new("run").no_binary_name(true).args_override_self(true));
    let parsed = command
        .try_get_matches_from(flags)
        .and_then(|matches| RunFlags::from_arg_matches(&matches));
    let first_line = |error: clap::Error| {
        error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .replace("error: ", "")
    };
    let flags = parsed.map_err(first_line)?;
    flags.compile.options(false).map_err(|error| error.to_string())?;
    flags.telemetry.options(&flags.compile.controller_class).map(drop)
}

fn write_chart_values(file: &Path, migration: &Migration) -> anyhow::Result<()> {
    // `helm` has a flag of nearly this name that reads a file, so this may be the old release's only copy.
    if file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        let is_ours = std::fs::read(file)?.starts_with(HEADING.as_bytes());
        ensure!(
            is_ours,
            "the file exists, and `migrate` did not make it; name a new one"
        );
    }
    Ok(std::fs::write(
        file,
        HEADING.to_owned() + &migration.chart_values_as_yaml()?,
    )?)
}

/// What cannot be read may hold a guard, so any fault stops the command.
fn read(paths: &[PathBuf]) -> anyhow::Result<Contents> {
    let (files, problems) = manifest::find(paths);
    let mut all = Contents {
        problems,
        ..Contents::default()
    };
    for file in files {
        let is_toml = file
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let contents = if is_toml {
            read_toml(&file)
        } else {
            Contents::read(&file)
        };
        // An earlier result may lie in the same folder.
        if !is_earlier_result(&file) {
            all.documents.extend(contents.documents);
            all.problems.extend(contents.problems);
            all.repeats.extend(contents.repeats);
        }
    }
    match all.problems.first() {
        Some(problem) => bail!("{problem}"),
        None => Ok(all),
    }
}

fn is_earlier_result(file: &Path) -> bool {
    file.is_file() && manifest::read_file(file).is_ok_and(|text| text.starts_with(HEADING))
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
        ..Contents::default()
    })
}

fn advise(migration: &Migration) {
    if !migration.flags.is_empty() {
        let flags: Vec<_> = migration.flags.iter().map(|flag| shell_word(flag)).collect();
        super::say(format_args!("flags to use: {}", printable(&flags.join(" "))));
    }
    if let Some(version) = &migration.version {
        super::say(printable(&format!("version: {version}")));
    }
    let mut notes: Vec<_> = migration.notes.iter().collect();
    notes.sort_by_key(|note| note.loss);
    for note in notes {
        let label = match note.loss {
            Loss::Nuance => "differs",
            Loss::Opening => "kept open",
            Loss::Setting => "not carried over",
            Loss::Object => "goes with the old install",
            Loss::Guard => "GUARD NOT CARRIED OVER",
            Loss::Refusal => "NOT ACCEPTED",
        };
        super::say(printable(&format!("{label}: {}: {}", note.setting, note.reason)));
        if let Some(command) = &note.command {
            super::say(printable(&format!("  to save it: {command}")));
        }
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
