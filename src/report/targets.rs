//! The requests that `compare` sends: those that the Ingresses suggest, or those of an access log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use http::{Method, Uri};
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value as Json;

use super::explain::{self, Request};
use super::world::{IngressPath, World, paths};
use crate::base::diagnostic::Verdict;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::base::path::escape_path;
use crate::model::hosts::aliases::Alias;
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;

/// It stands for a wildcard, and for a page below a prefix. No application has such a page.
const FILLER: &str = "tidegate-compare";
/// The host for rules that have none. The name is reserved, so no other rule has it.
const NO_HOST: &str = "tidegate-compare.invalid";
const MAX_SAMPLE_LENGTH: usize = 1024;
/// How many hosts get the request of a line that names none.
const MAX_HOSTS_OF_A_LINE: usize = 10;
/// The keys that log formats in JSON usually have.
const HOST_KEYS: [&str; 5] = ["host", "vhost", "http_host", "server_name", "authority"];
const TARGET_KEYS: [&str; 4] = ["request_uri", "path", "uri", "url"];

#[derive(Clone)]
pub struct Target {
    /// As `namespace/name`. It is empty if no Ingress takes the request.
    pub ingress: String,
    pub method: Method,
    pub url: Uri,
}

pub struct Targets<'a> {
    world: &'a World,
    snapshot: Arc<Snapshot>,
    /// The hosts that lead to each upstream, by its name in an access log.
    hosts: BTreeMap<String, BTreeSet<String>>,
    /// The same for the refused Ingresses, which the old proxy may serve. Each host comes with its Ingress.
    refused: BTreeMap<String, BTreeMap<String, Key>>,
}

impl<'a> Targets<'a> {
    pub fn new(world: &'a World) -> Result<Self, String> {
        let snapshot = world
            .snapshot
            .clone()
            .ok_or_else(|| world.compiler.readiness().err().unwrap_or_default())?;
        let mut hosts = BTreeMap::<_, BTreeSet<_>>::new();
        for host in snapshot.hosts(ListenerId::Http).all() {
            for backend in host
                .router
                .locations()
                .flat_map(|location| location.route.backend_keys())
            {
                hosts
                    .entry(backend.upstream_name())
                    .or_default()
                    .insert(sample_host(&host.name));
            }
        }
        Ok(Self {
            world,
            snapshot,
            hosts,
            refused: refused_hosts(world),
        })
    }

    /// Each path of each Ingress, over HTTP and HTTPS, and a page below each prefix. A refused Ingress counts too,
    /// since the old proxy may serve it.
    pub fn of_ingresses(&self) -> Vec<Target> {
        let (mut targets, mut seen) = (Vec::new(), BTreeSet::new());
        let ours = self
            .world
            .documents(Kind::Ingress)
            .filter(|each| self.world.compiler.ingress(&each.key()).is_some());
        for ingress in ours {
            let mut places: Vec<_> = paths(ingress).flat_map(|path| sample_places(&path)).collect();
            if !ingress.json["spec"]["defaultBackend"].is_null() {
                let host = ingress.json["spec"]["rules"][0]["host"].as_str().unwrap_or_default();
                places.push(format!("{}/{FILLER}", sample_host(host)));
            }
            for place in places.into_iter().filter(|place| seen.insert(place.clone())) {
                targets.extend(over_both_schemes(&place, &ingress.key().to_string()));
            }
        }
        targets.extend(self.of_other_names());
        targets
    }

    /// The root of each alias, and of each host that only redirects to or from www.
    fn of_other_names(&self) -> Vec<Target> {
        let table = self.snapshot.hosts(ListenerId::Https);
        let mut names = BTreeMap::new();
        for (_, host) in table.hosts.iter() {
            for alias in &host.aliases {
                if let Alias::Name(name) = alias {
                    names.insert(sample_host(name), host.alias_giver.to_string());
                }
            }
        }
        for (_, host) in table.redirects.iter() {
            names.insert(host.name.to_string(), String::new());
        }
        let both = |(name, ingress): (String, String)| over_both_schemes(&format!("{name}/"), &ingress);
        names.into_iter().flat_map(both).collect()
    }

    /// Reads a line of an access log. An error says why it is left out.
    pub fn of_line(&self, line: &str) -> Result<Vec<Target>, &'static str> {
        let logged = Logged::parse(line).ok_or("are in no format that is known")?;
        let method = [Method::GET, Method::HEAD]
            .into_iter()
            .find(|method| *method == *logged.method);
        let method = method.ok_or("are neither GET nor HEAD")?;
        let url_on = |host: &str| {
            let has_tls = self.snapshot.hosts(ListenerId::Https).certificate(host).is_some();
            let scheme = logged
                .scheme
                .as_deref()
                .unwrap_or(if has_tls { "https" } else { "http" });
            explain::parse_url(&format!("{scheme}://{host}{}", logged.target)).ok()
        };
        let target = |url: Uri, ingress: Option<Key>| Target {
            ingress: ingress.map(|key| key.to_string()).unwrap_or_default(),
            method: method.clone(),
            url,
        };
        let named = |url: Uri| target(url.clone(), self.route(&url).map(|(key, _)| key));
        let targets = match (&logged.host, logged.target.starts_with('/')) {
            (_, false) => {
                let url = explain::parse_url(&logged.target).ok();
                Vec::from_iter(
                    url.filter(|url| logged.target.starts_with("http") && url.host().is_some())
                        .map(named),
                )
            }
            (Some(host), true) => Vec::from_iter(url_on(host).map(named)),
            // ingress-nginx's usual format has no host, so those are taken that send this path to the same upstream.
            (None, true) => {
                let served = self
                    .hosts
                    .get(&logged.upstream)
                    .into_iter()
                    .flatten()
                    .filter_map(|host| {
                        let url = url_on(host)?;
                        let (key, upstreams) = self.route(&url)?;
                        upstreams.contains(&logged.upstream).then(|| target(url, Some(key)))
                    });
                let refused = self.refused.get(&logged.upstream).into_iter().flatten();
                let refused = refused.filter_map(|(host, key)| Some(target(url_on(host)?, Some(key.clone()))));
                refused.chain(served).take(MAX_HOSTS_OF_A_LINE).collect()
            }
        };
        if targets.is_empty() {
            return Err("name no host, nor an upstream that an Ingress sends their path to");
        }
        Ok(targets)
    }

    fn route(&self, url: &Uri) -> Option<(Key, Vec<String>)> {
        explain::route(self.snapshot.clone(), Request::get(url.clone()))
    }
}

fn refused_hosts(world: &World) -> BTreeMap<String, BTreeMap<String, Key>> {
    let mut hosts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for ingress in world.documents(Kind::Ingress) {
        let key = ingress.key();
        if world
            .compiler
            .ingress(&key)
            .is_none_or(|report| report.verdict != Verdict::Refused)
        {
            continue;
        }
        for path in paths(ingress) {
            let service = &path.json["backend"]["service"];
            let name = service["name"].as_str().unwrap_or_default();
            let port = service["port"]["name"]
                .as_str()
                .map_or_else(|| service["port"]["number"].to_string(), Into::into);
            let upstream = format!("{}-{name}-{port}", key.namespace);
            hosts
                .entry(upstream)
                .or_default()
                .insert(sample_host(path.host), key.clone());
        }
    }
    hosts
}

/// `place` is a host with a path.
fn over_both_schemes(place: &str, ingress: &str) -> Vec<Target> {
    let urls = ["http", "https"].map(|scheme| explain::parse_url(&format!("{scheme}://{place}")));
    let target = |url| Target {
        ingress: ingress.into(),
        method: Method::GET,
        url,
    };
    urls.into_iter().flatten().map(target).collect()
}

/// What a line of an access log says of its request.
#[derive(Default)]
struct Logged {
    method: String,
    scheme: Option<String>,
    host: Option<String>,
    target: String,
    upstream: String,
}

impl Logged {
    /// Takes JSON, nginx's and ingress-nginx's usual formats, and a bare URL. `kubectl logs` may have put a prefix.
    fn parse(line: &str) -> Option<Self> {
        #[expect(clippy::expect_used, reason = "the pattern is a constant")]
        static USUAL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""([A-Z]+) (\S+) HTTP/[\d.]+" \d{3} (?:.*" \d+ [\d.]+ \[([^\]]*)\])?"#).expect("a constant")
        });
        if let Some(json) = line
            .find('{')
            .and_then(|start| serde_json::from_str(&line[start..]).ok())
        {
            return Self::of_json(&json);
        }
        if let Some(found) = USUAL.captures(line) {
            return Some(Self {
                method: found[1].into(),
                target: unescape(&found[2]),
                upstream: found.get(3).map_or("", |name| name.as_str()).into(),
                ..Self::default()
            });
        }
        let (method, url) = line.trim().split_once(' ').unwrap_or(("GET", line.trim()));
        let is_url = url.starts_with("http://") || url.starts_with("https://");
        is_url.then(|| Self {
            method: method.into(),
            target: url.into(),
            ..Self::default()
        })
    }

    fn of_json(json: &Json) -> Option<Self> {
        let text = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| json[key].as_str().filter(|text| !matches!(*text, "" | "-" | "_")))
        };
        let mut request = text(&["request"]).unwrap_or_default().split(' ');
        let (method, target) = (request.next(), request.next());
        // `$uri` is logged decoded.
        let mut target = target.or(text(&TARGET_KEYS))?.replace(' ', "%20");
        if let Some(query) = text(&["request_query", "args", "query_string"]).filter(|_| !target.contains('?')) {
            target = format!("{target}?{query}");
        }
        Some(Self {
            method: text(&["method", "request_method"]).or(method)?.into(),
            scheme: text(&["scheme"])
                .filter(|scheme| matches!(*scheme, "http" | "https"))
                .map(Into::into),
            host: text(&HOST_KEYS).map(str::to_ascii_lowercase),
            target,
            upstream: text(&["proxy_upstream_name"]).unwrap_or_default().into(),
        })
    }
}

/// nginx logs an odd byte as `\xHH`, which a client would send as `%HH`.
fn unescape(target: &str) -> String {
    target.replace("\\x", "%")
}

pub(super) fn sample_host(host: &str) -> String {
    if matches!(host, "" | "_") {
        NO_HOST.into()
    } else {
        host.replace('*', FILLER)
    }
}

/// Hosts with a path, that an Ingress's path takes.
fn sample_places(path: &IngressPath) -> Vec<String> {
    let sample = if path.json["pathType"] == "ImplementationSpecific" {
        sample_path(path.path)
    } else {
        escaped(path.path.as_bytes())
    };
    let own = format!("{}{sample}", sample_host(path.host));
    if path.json["pathType"] == "Exact" {
        return vec![own];
    }
    let below = format!("{}/{FILLER}", own.trim_end_matches('/'));
    vec![own, below]
}

/// A URL's path that this path of an Ingress takes, even if it is a regex.
pub fn sample_path(path: &str) -> String {
    let is_regex = path.contains(['(', '[', '*', '+', '$', '\\', '?']);
    let mut sample = Vec::new();
    match regex_syntax::parse(path) {
        Ok(pattern) if is_regex => write_sample(&pattern, &mut sample),
        // What precedes a lookahead is the best guess.
        Err(_) if is_regex => sample.extend(path.split(['(', '[']).next().unwrap_or_default().bytes()),
        _ => sample.extend(path.bytes()),
    }
    escaped(&sample)
}

/// A short text that a regex matches, as far as that can be told.
pub(super) fn sample_text(regex: &str) -> String {
    let mut sample = Vec::new();
    if let Ok(pattern) = regex_syntax::parse(regex) {
        write_sample(&pattern, &mut sample);
    }
    String::from_utf8_lossy(&sample).into_owned()
}

fn escaped(path: &[u8]) -> String {
    let mut escaped = Vec::new();
    escape_path(path, &mut escaped);
    format!("/{}", String::from_utf8_lossy(&escaped).trim_start_matches('/'))
}

/// Writes a short text that the pattern matches.
fn write_sample(pattern: &Hir, sample: &mut Vec<u8>) {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => sample.extend_from_slice(&literal.0),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |byte: &u8| {
                class
                    .iter()
                    .any(|range| (range.start()..=range.end()).contains(&char::from(*byte)))
            };
            sample.extend((b'a'..=b'z').chain(b'!'..=b'~').find(has));
        }
        HirKind::Capture(capture) => write_sample(&capture.sub, sample),
        HirKind::Alternation(choices) => write_sample(&choices[0], sample),
        HirKind::Concat(parts) => {
            for part in parts {
                write_sample(part, sample);
            }
        }
        HirKind::Repetition(repetition) => {
            let mut once = Vec::new();
            write_sample(&repetition.sub, &mut once);
            sample.extend(once.repeat((repetition.min as usize).min(MAX_SAMPLE_LENGTH)));
        }
    }
    sample.truncate(MAX_SAMPLE_LENGTH);
}
