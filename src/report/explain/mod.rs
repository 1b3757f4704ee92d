//! What the proxy would do with one request, found by running its own phases.

mod assume;
mod dry_run;
mod explanation;
mod streams;
mod trail;
mod upstream;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

pub(super) use dry_run::route;
pub use explanation::{Explanation, Row};
use http::{HeaderMap, Method, Uri};

use super::check::{diagnosed, why_ignored};
use super::world::{World, paths};
use crate::base::diagnostic::Verdict;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::base::path::escape_strays;
use crate::model::hosts::table::wildcard_above;
use crate::model::snapshot::Snapshot;
use crate::settings::table;
use crate::sources::manifest::Document;

pub struct Request {
    pub method: Method,
    pub url: Uri,
    pub headers: HeaderMap,
    pub from: IpAddr,
}

impl Request {
    /// A client on the internet. The address is reserved for documentation.
    pub const USUAL_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 10));

    pub fn get(url: Uri) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: HeaderMap::new(),
            from: Self::USUAL_CLIENT,
        }
    }
}

/// How many Ingresses are named that have the host, and take no part.
const MAX_BYSTANDERS: usize = 5;

/// Reads a URL as people type it.
pub fn parse_url(text: &str) -> Result<Uri, String> {
    // A client leaves a fragment out, and the proxy escapes the other stray characters.
    let mut escaped = Vec::new();
    escape_strays(text.split('#').next().unwrap_or_default().as_bytes(), &mut escaped);
    let text = String::from_utf8_lossy(&escaped);
    let has_scheme = text
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
    let url = if has_scheme {
        text.parse()
    } else {
        format!("http://{text}").parse::<Uri>()
    };
    let url = url.map_err(|cause| format!("{cause}; write it as it is sent, such as https://example.com/a%20b"))?;
    match (url.scheme_str(), url.port_u16()) {
        (Some("http" | "https"), _) | (Some("tcp" | "udp"), Some(_)) => Ok(url),
        _ => Err("the scheme must be http or https, or tcp or udp with a port".into()),
    }
}

/// Explains a request by what a replica serves. It leaves out what may be secret: settings, headers and bodies.
pub fn explain_live(snapshot: Arc<Snapshot>, request: Request) -> Result<Explanation, String> {
    let (mut explanation, _) = match streams::explain(&snapshot, &request) {
        Some(relayed) => relayed,
        None => dry_run::explain(None, snapshot, request)?,
    };
    if let Some(answer) = &mut explanation.answer {
        answer.body = None;
    }
    if let Some(upstream) = &mut explanation.upstream {
        upstream.headers.clear();
        if upstream.backend.is_none() {
            upstream.target.clear();
        }
    }
    Ok(explanation)
}

/// Names the Ingresses that have the request's host, and are refused or are not this controller's.
fn name_bystanders(world: &World, host: &str, explanation: &mut Explanation) {
    let wildcard = wildcard_above(host);
    let has_host =
        |ingress: &&_| paths(ingress).any(|each| each.host == host || Some(each.host) == wildcard.as_deref());
    let excuse = |ingress: &Document| {
        let why = match world.compiler.ingress(&ingress.key()) {
            None => {
                let finding = why_ignored(world, ingress);
                format!("{}; {}", finding.cause, finding.fix)
            }
            Some(report) if report.verdict == Verdict::Refused => {
                format!("it is refused: {}", report.diagnostics.first()?)
            }
            Some(_) => return None,
        };
        Some(format!(
            "Ingress {} has this host, but {}",
            ingress.key(),
            why.trim_end_matches("; ")
        ))
    };
    for text in world
        .documents(Kind::Ingress)
        .filter(has_host)
        .filter_map(excuse)
        .take(MAX_BYSTANDERS)
    {
        explanation.step("note", text);
    }
}

pub fn explain(world: &mut World, request: Request) -> Result<Explanation, String> {
    let snapshot = assume::with_pods(world).ok_or_else(|| world.compiler.readiness().err().unwrap_or_default())?;
    let host = request.url.host().unwrap_or_default().to_ascii_lowercase();
    let is_of_service = matches!(request.url.scheme_str(), Some("tcp" | "udp"));
    let (mut explanation, winner): (_, Option<Key>) = match streams::explain(&snapshot, &request) {
        Some(relayed) => relayed,
        None => dry_run::explain(Some(world), snapshot, request)?,
    };
    if !is_of_service {
        name_bystanders(world, &host, &mut explanation);
    }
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
