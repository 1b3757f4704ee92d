//! What the proxy would do with one request, found by running its own phases.

mod assume;
mod dry_run;
mod explanation;
mod streams;
mod trail;
mod upstream;

use std::net::IpAddr;

pub use explanation::Explanation;
use http::{HeaderMap, Method, Uri};

use super::check::diagnosed;
use super::world::World;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::settings::table;

pub struct Request {
    pub method: Method,
    pub url: Uri,
    pub headers: HeaderMap,
    pub from: IpAddr,
}

pub fn explain(world: &mut World, request: Request) -> Result<Explanation, String> {
    let snapshot = assume::with_pods(world).ok_or_else(|| world.compiler.readiness().err().unwrap_or_default())?;
    let is_of_service = matches!(request.url.scheme_str(), Some("tcp" | "udp"));
    let (mut explanation, winner): (_, Option<Key>) = match streams::explain(&snapshot, &request) {
        Some(relayed) => relayed,
        None => dry_run::explain(world, snapshot, request)?,
    };
    let ingress = winner.as_ref().and_then(|key| world.served_ingress(key));
    for entry in table::settings() {
        let declaration = entry.declaration();
        let bears_on_it = if is_of_service {
            declaration.key.starts_with("proxy-stream-")
        } else {
            declaration.per_route || declaration.annotation.is_some()
        };
        let setting = world.effective(entry, ingress);
        explanation
            .settings
            .extend(setting.filter(|setting| bears_on_it || setting.is_set()));
    }
    explanation
        .settings
        .sort_by_key(|setting| (setting.source, setting.name.to_lowercase()));
    if let Some(key) = &winner
        && let Some(latest) = world.document(Kind::Ingress, key)
        && let Some(report) = world.compiler.ingress(key)
    {
        explanation.findings = diagnosed(world, latest, &report.diagnostics);
    }
    Ok(explanation)
}
