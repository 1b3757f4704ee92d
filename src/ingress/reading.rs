//! An Ingress as the compiler holds it: its claims, its wishes and the parts of its routes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::networking::v1::{Ingress, IngressSpec};

use super::annotations::Spelling;
use super::balancing::{self, BackendWishes};
use super::host_wishes::{self, HostWishes};
use super::profile::Profile;
use super::reader::{Findings, Reader};
use super::references::{Library, Reference};
use super::routes::{self, Parts};
use super::rules::Rules;
use super::{Options, annotations, certificates, error_pages, match_modes, rules};
use crate::model::backend::BackendKey;
use crate::model::diagnostic::{Diagnostic, Severity, Verdict};
use crate::model::host::HostCertificate;
use crate::model::key::Key;
use crate::settings::table::auth::GLOBAL_AUTH_URL;
use crate::settings::table::balancing::CANARY;
use crate::settings::table::clients::{DENYLIST_SOURCE_RANGE, WHITELIST_SOURCE_RANGE};
use crate::settings::table::routing::SERVER_ALIAS;
use crate::settings::{Entry, Settings, Values};
use crate::snippet::declare_groups;

pub struct Reading {
    pub key: Key,
    created: Option<Timestamp>,
    pub rules: Rules,
    pub certificates: Vec<(String, HostCertificate)>,
    pub host: HostWishes,
    pub backend: BackendWishes,
    /// It has a guard, so its paths must not fall to a broader route even when it is refused.
    pub guarded: bool,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
    pub references: Vec<Reference>,
    /// A reference has not been fetched yet, so this reading must not be served.
    pub waiting: bool,
    /// A reference could not be fetched, so an earlier reading is better than this one.
    pub unreadable: bool,
    annotations: Values,
    present: Vec<Spelling>,
    prefix: String,
    pub(super) profile: Arc<Profile>,
    pub(super) custom_backend: Option<BackendKey>,
    pub(super) parts: Box<Parts>,
}

/// `earlier` is what is already known against the Ingress, such as a fault of its class.
pub fn read(
    ingress: &Ingress,
    options: &Options,
    profile: &Arc<Profile>,
    library: &dyn Library,
    earlier: Vec<Diagnostic>,
) -> Reading {
    let metadata = &ingress.metadata;
    let key = super::key_of(ingress);
    let (no_annotations, no_spec) = (BTreeMap::new(), IngressSpec::default());
    let spec = ingress.spec.as_ref().unwrap_or(&no_spec);
    let mut findings = Findings { diagnostics: earlier, ..Findings::default() };
    let written = metadata.annotations.as_ref().unwrap_or(&no_annotations);
    let annotations = annotations::read(written, options, profile.settings(), &mut findings);
    let settings = Settings { annotations: &annotations.values, fields: &profile.fields };
    let declared = profile.snippets.declared.clone();
    let mut reader =
        Reader { key: &key, options, profile, settings, library, present: &annotations.present, declared, findings };
    let mut rules = rules::read(spec, &mut reader);
    match_modes::apply(written, &mut rules, &mut reader);
    let aliases = settings.get(&SERVER_ALIAS).into_iter().flatten();
    let regexes = rules.hosts.iter().flat_map(|host| &host.paths).map(|rule| &rule.path).chain(aliases);
    regexes.for_each(|regex| declare_groups(regex, &mut reader.declared));
    let is_canary = settings.value(&CANARY);
    let mut snippets = if is_canary { Default::default() } else { super::snippets::read(&rules, &mut reader) };
    let backend = balancing::read(&mut reader);
    let (mut certificates, mut custom_backend, mut host, mut parts) = Default::default();
    if !is_canary {
        certificates = certificates::read(spec.tls.as_deref().unwrap_or_default(), &rules, &mut reader);
        custom_backend = error_pages::custom_backend(settings, &key.namespace);
        host = HostWishes { server_snippet: snippets.server.take(), ..host_wishes::read(&mut reader) };
        parts = Box::new(routes::parts(&rules, &mut reader, custom_backend.clone(), snippets));
    }
    let Findings { mut diagnostics, references, waiting, unreadable } = reader.findings;
    // A canary has no route of its own to close. Its main Ingress's guards hold for it.
    for each in diagnostics.iter_mut().filter(|each| is_canary && each.severity == Severity::Closes) {
        each.severity = Severity::Warning;
    }
    let listed = |list| settings.fields.get(list).is_some_and(|ranges: &Vec<_>| !ranges.is_empty());
    let guarded_by_class = profile.is_of_class
        && (listed(&WHITELIST_SOURCE_RANGE)
            || listed(&DENYLIST_SOURCE_RANGE)
            || settings.get(&GLOBAL_AUTH_URL).is_some());
    Reading {
        created: metadata.creation_timestamp.as_ref().map(|time| time.0),
        guarded: annotations.guarded || guarded_by_class,
        verdict: Verdict::of(&diagnostics),
        annotations: annotations.values,
        present: annotations.present,
        prefix: options.annotations_prefix.clone(),
        profile: profile.clone(),
        key,
        rules,
        certificates,
        host,
        backend,
        diagnostics,
        references,
        waiting,
        unreadable,
        custom_backend,
        parts,
    }
}

impl Reading {
    /// Older sorts first. ingress-nginx breaks a tie in favour of the later name (`store.go`).
    pub fn age(&self) -> impl Ord + use<> {
        (self.created.is_none(), self.created, Reverse(self.key.to_string()))
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings { annotations: &self.annotations, fields: &self.profile.fields }
    }

    pub fn is_refused(&self) -> bool {
        self.verdict == Verdict::Refused
    }

    pub fn is_canary(&self) -> bool {
        self.backend.canary.is_some()
    }

    pub fn wants_regex(&self, path: &str) -> bool {
        self.parts.rewrites.wants_regex(path)
    }

    pub fn subject(&self, setting: &dyn Entry) -> String {
        format!("{}/{}", self.prefix, setting.declaration().key)
    }

    /// Equal for two Ingresses that give the annotation the same value.
    pub fn spelling(&self, setting: &dyn Entry) -> Option<&Spelling> {
        self.present.iter().find(|(key, _)| *key == setting.declaration().key)
    }

    /// Of a canary: the annotations that have no effect and that its main Ingress does not have too.
    pub fn annotations_unlike<'a>(&'a self, main: &'a Self) -> impl Iterator<Item = String> {
        let unlike =
            self.present.iter().filter(|each| !balancing::counts_on_a_canary(each.0) && !main.present.contains(each));
        unlike.map(|(key, _)| format!("{}/{key}", self.prefix))
    }

    /// Whether its hosts exist because of it, and its paths are routes.
    pub fn makes_hosts(&self) -> bool {
        !self.is_refused() && !self.is_canary()
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.rules.backends().chain(&self.custom_backend)
    }
}
