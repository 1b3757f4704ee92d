//! `tidegate purge`: drops cached responses on every replica.

use std::process::ExitCode;

use clap::Args;
use futures::future::join_all;
use http::Method;

use super::flags::install::InstallFlags;
use crate::live::Replica;
use crate::model::route::caching::Purge;
use crate::report::printable;
use crate::telemetry::admin::CACHE_PATH;

const EXAMPLES: &str = "\
It needs the rights to list tidegate's pods and to port-forward to them. The exit status is 1 when some did not answer.

Examples:
  tidegate purge shop.example.com               all of a host
  tidegate purge shop.example.com/logo.png      one path, with any query
  tidegate purge 'shop.example.com/static/*'    every path with this start
  tidegate purge '*'                            everything";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Flags {
    /// Hosts or URLs. A * at the end stands for any rest.
    #[arg(value_name = "URL", required = true, value_parser = |text: &str| Purge::parse(text).map(|_| text.to_owned()))]
    urls: Vec<String>,
    #[command(flatten)]
    install: InstallFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let outcomes = super::runtime()?.block_on(async {
        let replicas = flags.install.install()?.replicas().await?;
        anyhow::Ok(
            join_all(
                replicas
                    .iter()
                    .map(async |each| (each.name(), purge(each, &flags.urls).await)),
            )
            .await,
        )
    })?;
    for (name, outcome) in &outcomes {
        match outcome {
            Ok(count) => super::print(&format!("{name}: {count} purged\n"))?,
            Err(error) => super::say(printable(&format!("{name} may still have them: {error:#}"))),
        }
    }
    Ok(ExitCode::from(u8::from(
        outcomes.iter().any(|(_, outcome)| outcome.is_err()),
    )))
}

async fn purge(replica: &Replica, urls: &[String]) -> anyhow::Result<usize> {
    let mut count = 0;
    for url in urls {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("url", url)
            .finish();
        count +=
            serde_json::from_slice::<usize>(&replica.ask(Method::DELETE, &format!("{CACHE_PATH}?{query}")).await?)?;
    }
    Ok(count)
}
