//! What the proxy would do with one request, found by running its own phases.

pub(super) mod assume;
mod dry_run;
mod entrance;
mod explanation;
mod gateways;
mod streams;
mod trail;
pub(super) mod upstream;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use assume::Assume;
pub(super) use dry_run::{route, routed};
use entrance::Entrance;
pub use explanation::{Dependency, Explanation, Row};
use http::{HeaderMap, Method, Uri};

use super::check::{diagnosed, why_ignored};
use super::world::{World, paths};
use crate::base::diagnostic::Verdict;
use crate::base::object::{Kind, ObjectRef};
use crate::base::path::escape_strays;
use crate::model::hosts::table::wildcard_above;
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Port, Transport};
use crate::settings::table;
use crate::sources::manifest::Document;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Uri,
    pub headers: HeaderMap,
    pub from: IpAddr,
    /// The Gateway at whose address it arrives, as `namespace/name` or by its name alone.
    pub gateway: Option<String>,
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
            gateway: None,
        }
    }

    fn host_name(&self) -> String {
        self.url
            .host()
            .unwrap_or_default()
            .trim_end_matches('.')
            .to_ascii_lowercase()
    }

    fn port(&self) -> Port {
        let scheme = self.url.scheme_str();
        Port {
            transport: if scheme == Some("udp") {
                Transport::Udp
            } else {
                Transport::Tcp
            },
            number: self
                .url
                .port_u16()
                .unwrap_or(if scheme == Some("https") { 443 } else { 80 }),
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

/// Follows a request from its socket to its end. Also returns the object whose route it ends on.
pub(super) fn follow(
    world: Option<&World>,
    snapshot: Arc<Snapshot>,
    request: Request,
) -> Result<(Explanation, Option<ObjectRef>), String> {
    let entrance = Entrance::choose(&snapshot, &request)?;
    let (mut explanation, owner) = match streams::explain(&snapshot, &entrance, &request) {
        Some(relayed) => relayed,
        None => dry_run::explain(world, snapshot, &entrance, request)?,
    };
    entrance.describe(&mut explanation);
    explanation.ingress = owner.as_ref().map(|owner| owner.label().to_string());
    Ok((explanation, owner))
}

/// Explains a request by what a replica serves. It leaves out what may be secret: settings, headers and bodies.
pub fn explain_live(snapshot: Arc<Snapshot>, request: Request) -> Result<Explanation, String> {
    let (mut explanation, _) = follow(None, snapshot, request)?;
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
    let snapshot = assume::with_pods(world, Assume::WhereUnseen)
        .ok_or_else(|| world.compiler.readiness().err().unwrap_or_default())?;
    let host = request.url.host().unwrap_or_default().to_ascii_lowercase();
    let is_of_service = matches!(request.url.scheme_str(), Some("tcp" | "udp"));
    let (mut explanation, winner) = follow(Some(world), snapshot, request)?;
    if !is_of_service {
        name_bystanders(world, &host, &mut explanation);
        gateways::name_bystanders(world, &host, &mut explanation);
    }
    let of_ingress = winner
        .as_ref()
        .filter(|winner| winner.kind == Kind::Ingress)
        .map(|winner| &winner.key);
    let ingress = of_ingress.and_then(|key| world.served_ingress(key));
    for entry in table::settings() {
        let declaration = entry.declaration();
        let bears_on_it = if is_of_service {
            declaration.key.starts_with("proxy-stream-")
        } else {
            declaration.per_route || declaration.annotation.is_some()
        };
        let values = match &explanation.gateway {
            Some(gateway) => world.effective_under(entry, gateway, &explanation.sources),
            None => Vec::from_iter(world.effective(entry, ingress)),
        };
        explanation
            .settings
            .extend(values.into_iter().filter(|setting| bears_on_it || setting.is_set()));
    }
    explanation
        .settings
        .sort_by_key(|setting| (setting.source, setting.name.to_lowercase()));
    if let Some(winner) = &winner
        && let Some(latest) = world.document(winner.kind, &winner.key)
    {
        let diagnostics = match of_ingress.and_then(|key| world.compiler.ingress(key)) {
            Some(report) => report.diagnostics,
            None => world.compiler.gateway_diagnostics(winner),
        };
        explanation.findings = diagnosed(world, latest, &diagnostics);
    }
    Ok(explanation)
}
