//! What the proxy would do with one request, found by its own router.

mod assume;
mod choice;
mod explanation;
mod guards;
mod streams;
mod upstream;
mod walk;

use std::net::IpAddr;

use http::{HeaderMap, Method, Uri};

pub use explanation::Explanation;

use super::check::diagnosed;
use super::world::World;
use crate::compile::{Key, Kind};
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
        None => walk::walk(world, snapshot, request)?,
    };
    let ingress = winner.as_ref().and_then(|key| world.document(Kind::Ingress, key));
    for entry in table::settings() {
        let declaration = entry.declaration();
        let bears_on_it = match is_of_service {
            true => declaration.key.starts_with("proxy-stream-"),
            false => declaration.per_route || declaration.annotation.is_some(),
        };
        let setting = world.effective(entry, ingress);
        explanation.settings.extend(setting.filter(|setting| bears_on_it || setting.is_set()));
    }
    explanation.settings.sort_by_key(|setting| (setting.source, setting.name.to_lowercase()));
    if let Some((ingress, report)) = ingress.zip(winner.and_then(|key| world.compiler.ingress(&key))) {
        explanation.findings = diagnosed(world, ingress, &report.diagnostics);
    }
    Ok(explanation)
}
