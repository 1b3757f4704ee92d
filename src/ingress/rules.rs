//! The hosts, paths and backends of an Ingress's spec.

use std::collections::HashSet;
use std::fmt;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, LazyLock, OnceLock};

use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend, IngressSpec};
use regex::Regex;

use super::route_cache::RouteCache;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::base::intern::intern;
use crate::base::key::Key;
use crate::base::pattern::Pattern;
use crate::families::reader::Reader;
use crate::model::backend::{BackendKey, PortRef, Scope};
use crate::model::hosts::router::Matcher;
use crate::model::hosts::table::CATCH_ALL;
use crate::settings::table::controller::STRICT_VALIDATE_PATH_TYPE;

/// What ingress-nginx's deep inspection takes for an attempt at injection (`inspector/rules.go`).
static SUSPICIOUS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"(?s)(alias|root).*;|/etc/(passwd|shadow|group|nginx|ingress-controller)|/var/run/secrets|_by_lua")
});

/// The rules and the default backend of one Ingress.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Each host once, in order. A rule without a host is for the catch-all host.
    pub hosts: Vec<HostRule>,
    pub default_backend: Option<BackendKey>,
}

/// A host, with the paths of all the rules that name it.
#[derive(Clone, Debug)]
pub struct HostRule {
    pub name: Arc<str>,
    pub paths: Vec<PathRule>,
}

/// One path of a rule, with its backend.
#[derive(Clone, Debug)]
pub struct PathRule {
    pub path: String,
    /// Whether it matches only itself. Otherwise it is a prefix, as `ImplementationSpecific` is too.
    pub exact: bool,
    /// Only a path of this type can be given a `mode`.
    pub(super) is_implementation_specific: bool,
    /// How it matches, where the Ingress says so itself.
    pub mode: Option<Box<Matcher>>,
    /// How it matches where it is a regex. A plain path has none, and nor has a regex that is not valid.
    pub(super) pattern: Option<Pattern>,
    /// How a plain path matches beside a regex.
    pub(super) plain_pattern: OnceLock<Pattern>,
    pub(super) route: RouteCache,
    pub backend: BackendKey,
    place: Place,
}

/// The index of a rule in the spec, and of a path in that rule.
#[derive(Clone, Copy, Debug)]
struct Place(u32, u32);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec.rules[{}].http.paths[{}]", self.0, self.1)
    }
}

impl PathRule {
    pub fn field(&self) -> Field {
        self.place.to_string().into()
    }

    /// A key that is equal for two rules that match the same requests, unless an annotation makes a regex of one.
    fn identity(&self) -> (&str, bool, Option<Discriminant<Matcher>>) {
        (&self.path, self.exact, self.mode.as_deref().map(discriminant))
    }
}

impl Rules {
    pub(super) fn shrink_to_fit(&mut self) {
        self.hosts.shrink_to_fit();
        for host in &mut self.hosts {
            host.paths.shrink_to_fit();
        }
    }

    pub fn paths_on(&self, host: &str) -> &[PathRule] {
        self.hosts
            .iter()
            .find(|each| *each.name == *host)
            .map_or(&[], |each| &each.paths)
    }

    /// The default backend, if it is for the catch-all host. Only an Ingress without rules can be the default backend
    /// of every host.
    pub fn catch_all_backend(&self) -> Option<&BackendKey> {
        if self.hosts.is_empty() {
            self.default_backend.as_ref()
        } else {
            None
        }
    }

    pub fn host_names(&self) -> impl Iterator<Item = &str> {
        self.hosts
            .iter()
            .map(|host| &*host.name)
            .chain(self.catch_all_backend().map(|_| CATCH_ALL))
    }

    /// Leaves only the paths, and the default backend, that `other` lacks. A path that has become a regex may
    /// match more than its namesake, so it stays too.
    pub fn remove_shared(&mut self, other: &Self, has_become_regex: impl Fn(&str) -> bool) {
        for host in &mut self.hosts {
            let theirs: HashSet<_> = other.paths_on(&host.name).iter().map(PathRule::identity).collect();
            host.paths
                .retain(|rule| has_become_regex(&rule.path) || !theirs.contains(&rule.identity()));
        }
        if other.default_backend.is_some() {
            self.default_backend = None;
        }
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.hosts
            .iter()
            .flat_map(|host| &host.paths)
            .map(|path| &path.backend)
            .chain(&self.default_backend)
    }
}

pub fn read(spec: &IngressSpec, reader: &mut Reader<'_>) -> Rules {
    let default_backend = spec
        .default_backend
        .as_ref()
        .and_then(|each| backend(each, "spec.defaultBackend", reader));
    let mut rules = Rules {
        hosts: Vec::new(),
        default_backend,
    };
    for (index, rule) in spec.rules.iter().flatten().enumerate() {
        let name = rule
            .host
            .as_deref()
            .filter(|host| !host.is_empty())
            .unwrap_or(CATCH_ALL)
            .to_ascii_lowercase();
        inspect(&name, &format!("spec.rules[{index}].host"), reader);
        let paths = rule.http.iter().flat_map(|http| &http.paths).enumerate();
        let paths = paths
            .filter_map(|(at, each)| path(each, Place(index as u32, at as u32), reader))
            .collect();
        match rules.hosts.iter_mut().find(|host| *host.name == *name) {
            Some(host) => host.paths.extend::<Vec<_>>(paths),
            None => rules.hosts.push(HostRule {
                name: intern(&name),
                paths,
            }),
        }
    }
    for (index, tls) in spec.tls.iter().flatten().enumerate() {
        for text in tls.secret_name.iter().chain(tls.hosts.iter().flatten()) {
            inspect(text, &format!("spec.tls[{index}]"), reader);
        }
    }
    rules
}

fn path(rule: &HTTPIngressPath, place: Place, reader: &mut Reader<'_>) -> Option<PathRule> {
    let field = &*place.to_string();
    let path = rule.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/");
    inspect(path, field, reader);
    let is_plain = path.starts_with('/') && path.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-/".contains(&b));
    if !is_plain && rule.path_type != "ImplementationSpecific" && reader.settings.value(&STRICT_VALIDATE_PATH_TYPE) {
        let cause = format!(
            "the {} path {path:?} has more than letters, digits and ._-/",
            rule.path_type
        );
        let fix = "use pathType ImplementationSpecific, or turn strictValidatePathType off in the ProxyConfig";
        reader.findings.add(Diagnostic::new(
            Severity::Refuses,
            Code::PathNotAllowed,
            field,
            cause,
            fix,
        ));
    }
    let backend = backend(&rule.backend, field, reader)?;
    Some(PathRule {
        path: path.into(),
        exact: rule.path_type == "Exact",
        is_implementation_specific: rule.path_type == "ImplementationSpecific",
        mode: None,
        pattern: None,
        plain_pattern: OnceLock::new(),
        route: RouteCache::default(),
        backend,
        place,
    })
}

fn backend(backend: &IngressBackend, field: &str, reader: &mut Reader<'_>) -> Option<BackendKey> {
    let port = backend.service.as_ref().and_then(|service| service.port.as_ref());
    let port = port.and_then(|port| {
        port.number
            .filter(|n| *n > 0)
            .map(|n| n.to_string())
            .or_else(|| port.name.clone())
    });
    let Some((service, port)) = backend.service.as_ref().zip(port) else {
        let cause = "its backend is not a port of a Service, so it is ignored";
        reader.findings.add(Diagnostic::warning(
            Code::Unsupported,
            field,
            cause,
            "name a Service and a port",
        ));
        return None;
    };
    Some(BackendKey::new(
        &Key::new(&reader.key.namespace, &service.name),
        Some(PortRef::parse(&port)),
        Scope::Ingress,
    ))
}

/// Refuses the Ingress if deep inspection takes the text for an attempt at injection.
fn inspect(text: &str, field: &str, reader: &mut Reader<'_>) {
    if reader.options.deep_inspect && SUSPICIOUS.as_ref().is_ok_and(|regex| regex.is_match(text)) {
        let cause = format!("{text:?} looks like an nginx directive or a system file");
        reader.findings.add(Diagnostic::new(
            Severity::Refuses,
            Code::NotAllowed,
            field,
            cause,
            "change it, or run with --deep-inspect=false",
        ));
    }
}
