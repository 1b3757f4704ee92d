//! The hosts, paths and backends of an Ingress's spec.

use std::sync::LazyLock;

use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend, IngressSpec};
use regex::Regex;

use super::reader::Reader;
use crate::model::backend::BackendKey;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::key::Key;
use crate::model::router::Matcher;
use crate::model::snapshot::CATCH_ALL;
use crate::settings::table::controller::STRICT_VALIDATE_PATH_TYPE;

/// What ingress-nginx's deep inspection takes for an attempt at injection (`inspector/rules.go`).
static SUSPICIOUS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"(?s)(alias|root).*;|/etc/(passwd|shadow|group|nginx|ingress-controller)|/var/run/secrets|_by_lua")
});

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Each host once, in order. A rule without a host is for the catch-all host.
    pub hosts: Vec<HostRule>,
    pub default_backend: Option<BackendKey>,
}

#[derive(Clone, Debug)]
pub struct HostRule {
    pub name: String,
    pub paths: Vec<PathRule>,
}

#[derive(Clone, Debug)]
pub struct PathRule {
    pub path: String,
    /// Otherwise it is a prefix, as `ImplementationSpecific` is too.
    pub exact: bool,
    pub(super) is_open_to_a_mode: bool,
    /// How it matches, where the Ingress says so itself.
    pub mode: Option<Box<Matcher>>,
    pub backend: BackendKey,
}

impl Rules {
    pub fn paths_on(&self, host: &str) -> &[PathRule] {
        self.hosts.iter().find(|each| each.name == host).map_or(&[], |each| &each.paths)
    }

    /// Only an Ingress without rules can be the default backend of every host.
    pub fn catch_all_backend(&self) -> Option<&BackendKey> {
        self.default_backend.as_ref().filter(|_| self.hosts.is_empty())
    }

    pub fn host_names(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(|host| host.name.as_str()).chain(self.catch_all_backend().map(|_| CATCH_ALL))
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.hosts.iter().flat_map(|host| &host.paths).map(|path| &path.backend).chain(&self.default_backend)
    }
}

pub fn read(spec: &IngressSpec, reader: &mut Reader<'_>) -> Rules {
    let default_backend = spec.default_backend.as_ref().and_then(|each| backend(each, "spec.defaultBackend", reader));
    let mut rules = Rules { hosts: Vec::new(), default_backend };
    for (index, rule) in spec.rules.iter().flatten().enumerate() {
        let name = rule.host.as_deref().filter(|host| !host.is_empty()).unwrap_or(CATCH_ALL).to_ascii_lowercase();
        inspect(&name, &format!("spec.rules[{index}].host"), reader);
        let paths = rule.http.iter().flat_map(|http| &http.paths).enumerate();
        let paths = paths
            .filter_map(|(at, each)| path(each, &format!("spec.rules[{index}].http.paths[{at}]"), reader))
            .collect();
        match rules.hosts.iter_mut().find(|host| host.name == name) {
            Some(host) => host.paths.extend::<Vec<_>>(paths),
            None => rules.hosts.push(HostRule { name, paths }),
        }
    }
    for (index, tls) in spec.tls.iter().flatten().enumerate() {
        for text in tls.secret_name.iter().chain(tls.hosts.iter().flatten()) {
            inspect(text, &format!("spec.tls[{index}]"), reader);
        }
    }
    rules
}

fn path(rule: &HTTPIngressPath, subject: &str, reader: &mut Reader<'_>) -> Option<PathRule> {
    let path = rule.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/");
    inspect(path, subject, reader);
    let is_plain = path.starts_with('/') && path.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-/".contains(&b));
    if !is_plain && rule.path_type != "ImplementationSpecific" && reader.settings.value(&STRICT_VALIDATE_PATH_TYPE) {
        let cause = format!("the {} path {path:?} has more than letters, digits and ._-/", rule.path_type);
        let fix = "use pathType ImplementationSpecific, or turn strictValidatePathType off in the ProxyConfig";
        reader.findings.add(Diagnostic::new(Severity::Refuses, subject, cause, fix));
    }
    let backend = backend(&rule.backend, subject, reader)?;
    let (exact, is_open_to_a_mode) = (rule.path_type == "Exact", rule.path_type == "ImplementationSpecific");
    Some(PathRule { path: path.into(), exact, is_open_to_a_mode, mode: None, backend })
}

fn backend(backend: &IngressBackend, subject: &str, reader: &mut Reader<'_>) -> Option<BackendKey> {
    let port = backend.service.as_ref().and_then(|service| service.port.as_ref());
    let port =
        port.and_then(|port| port.number.filter(|n| *n > 0).map(|n| n.to_string()).or_else(|| port.name.clone()));
    let Some((service, port)) = backend.service.as_ref().zip(port) else {
        let cause = "its backend is not a port of a Service, so it is ignored";
        reader.findings.add(Diagnostic::warning(subject, cause, "name a Service and a port"));
        return None;
    };
    Some(BackendKey::new(&Key::new(&reader.key.namespace, &service.name), &port))
}

fn inspect(text: &str, subject: &str, reader: &mut Reader<'_>) {
    if reader.options.deep_inspect && SUSPICIOUS.as_ref().is_ok_and(|regex| regex.is_match(text)) {
        let cause = format!("{text:?} looks like an nginx directive or a system file");
        reader.findings.add(Diagnostic::new(
            Severity::Refuses,
            subject,
            cause,
            "change it, or run with --deep-inspect=false",
        ));
    }
}
