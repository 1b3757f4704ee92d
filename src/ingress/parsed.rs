//! Reads one Ingress into the form that the compiler holds: its rules, its settings and the parts of its routes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::networking::v1::{Ingress, IngressSpec};

use super::annotated::Annotated;
use super::host_settings::HostSettings;
use super::rules::Rules;
use super::{annotations, certificates, host_settings, match_modes, path_patterns, rules};
use crate::base::diagnostic::{Diagnostic, Field, Severity, Verdict};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::base::pattern::with_compile_budget;
use crate::config::error_pages;
use crate::config::profile::Profile;
use crate::families::findings::Findings;
use crate::families::options::Options;
use crate::families::parts::{Parts, Paths};
use crate::families::reader::Fingerprint;
use crate::families::reader::Reader;
use crate::families::snippets::Snippets;
use crate::families::{balancing, parts, redirects, snippets};
use crate::model::backend::BackendKey;
use crate::model::hosts::aliases::Alias;
use crate::model::hosts::host::HostCertificate;
use crate::references::{Reference, Resolver, key_of};
use crate::settings::table::auth::GLOBAL_AUTH_URL;
use crate::settings::table::balancing::CANARY;
use crate::settings::table::clients::{DENYLIST_SOURCE_RANGE, WHITELIST_SOURCE_RANGE};
use crate::settings::table::responses::DEFAULT_BACKEND;
use crate::settings::table::routing::SERVER_ALIAS;
use crate::settings::{Entry, Settings};
use crate::snippet::declare_groups;
use crate::waf::Load;

/// One version of an Ingress, read on its own. `hosts/` merges it with the others of each of its hosts.
pub struct ParsedIngress {
    pub key: Key,
    pub created: Option<Timestamp>,
    pub rules: Rules,
    /// The certificate that it offers for each host.
    pub certificates: Vec<(Arc<str>, HostCertificate)>,
    pub host: Arc<HostSettings>,
    /// It has a guard, so its paths must not fall to a broader route even when it is refused.
    pub guarded: bool,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
    pub references: Vec<Reference>,
    /// A reference has not been fetched yet, so this version must not be served.
    pub waiting: bool,
    /// A reference could not be fetched, so an earlier version is better than this one.
    pub unreadable: bool,
    /// Its ModSecurity rules. While they are held, the same text is not tried again, even if it failed.
    pub firewall_rules: Option<Arc<Load>>,
    /// Those were still being tried or loaded when it was read. Its routes answer 503 until they are loaded.
    pub is_on_trial: bool,
    pub(super) custom_backend: Option<BackendKey>,
    annotated: Arc<Annotated>,
}

impl Deref for ParsedIngress {
    type Target = Annotated;

    fn deref(&self) -> &Annotated {
        &self.annotated
    }
}

/// Reads an Ingress. It never fails: faults become diagnostics, and decide the verdict. `earlier` is what is already
/// known against the Ingress, such as a fault of its class.
pub fn read(
    ingress: &Ingress,
    options: &Options,
    profile: &Arc<Profile>,
    resolver: &dyn Resolver,
    earlier: Vec<Diagnostic>,
) -> ParsedIngress {
    with_compile_budget(|| read_within_budget(ingress, options, profile, resolver, earlier))
}

fn read_within_budget(
    ingress: &Ingress,
    options: &Options,
    profile: &Arc<Profile>,
    resolver: &dyn Resolver,
    earlier: Vec<Diagnostic>,
) -> ParsedIngress {
    let metadata = &ingress.metadata;
    let key = key_of(ingress);
    let no_annotations = BTreeMap::new();
    let no_spec = IngressSpec::default();
    let spec = ingress.spec.as_ref().unwrap_or(&no_spec);
    let mut findings = Findings::default();
    findings.diagnostics = earlier;
    let written = metadata.annotations.as_ref().unwrap_or(&no_annotations);
    let annotations = annotations::read(written, options, profile.settings(), &mut findings);
    let settings = Settings {
        annotations: &annotations.values,
        fields: &profile.fields,
    };
    let declared = profile.snippets.declared.clone();
    let mut reader = Reader {
        key: &key,
        scope: ObjectRef::ingress(&key).to_string(),
        options,
        profile,
        settings,
        resolver,
        present: &annotations.present,
        declared,
        findings,
    };
    let mut rules = rules::read(spec, &mut reader);
    match_modes::apply(written, &mut rules, &mut reader);
    declare_capture_groups(&rules, &mut reader);
    let is_canary = settings.value(&CANARY);
    let snippets = if is_canary {
        Snippets::default()
    } else {
        snippets::read(&Vec::from_iter(rules.backends().cloned()), &mut reader)
    };
    let backend = balancing::read(&mut reader);
    let mut serving = if is_canary {
        Serving::default()
    } else {
        path_patterns::compile(&mut rules, &mut reader);
        Serving::read(spec, &rules, snippets, &mut reader)
    };
    reader.findings.check_budget(|| "metadata.annotations".into());
    if reader.findings.is_over_budget {
        path_patterns::reduce_to_fences(&mut rules);
        serving.parts.rewrites.forget_targets();
    }
    let has_usual_parts = !is_canary && rules.catch_all_backend().is_none() && reader.findings.diagnostics.is_empty();

    rules.shrink_to_fit();
    let Findings {
        mut diagnostics,
        references,
        waiting,
        unreadable,
        firewall_rules,
        is_on_trial,
        ..
    } = reader.findings;
    if is_canary {
        soften_for_canary(&mut diagnostics);
    }
    let guarded_by_class = profile.is_of_class && has_global_guard(settings);
    let annotated = Annotated {
        values: annotations.values,
        present: annotations.present.into(),
        prefix: options.annotations_prefix.clone(),
        profile: profile.clone(),
        backend,
        parts: serving.parts,
    };
    ParsedIngress {
        created: metadata.creation_timestamp.as_ref().map(|time| time.0),
        guarded: annotations.guarded || guarded_by_class,
        verdict: Verdict::of(&diagnostics),
        key,
        rules,
        certificates: serving.certificates,
        host: serving.host.share(),
        diagnostics,
        references,
        waiting,
        unreadable,
        firewall_rules,
        is_on_trial,
        custom_backend: serving.custom_backend,
        annotated: if has_usual_parts {
            annotated.share(written)
        } else {
            Arc::new(annotated)
        },
    }
}

/// What an Ingress needs to serve hosts and routes. A canary has none of its own.
#[derive(Default)]
struct Serving {
    certificates: Vec<(Arc<str>, HostCertificate)>,
    custom_backend: Option<BackendKey>,
    host: HostSettings,
    parts: Parts,
}

impl Serving {
    fn read(spec: &IngressSpec, rules: &Rules, mut snippets: Snippets, reader: &mut Reader<'_>) -> Self {
        let certificates = certificates::read(spec.tls.as_deref().unwrap_or_default(), rules, reader);
        let custom_backend = error_pages::custom_backend(reader.settings, &reader.key.namespace);
        let host = HostSettings {
            server_snippet: snippets.server.take(),
            ..host_settings::read(reader)
        };
        let paths = Vec::from_iter(
            rules
                .hosts
                .iter()
                .flat_map(|host| &host.paths)
                .map(|rule| rule.path.as_str()),
        );
        let paths = if rules.catch_all_backend().is_none() {
            Paths::Listed(&paths)
        } else {
            Paths::Absent
        };
        let parts = parts::read(paths, reader, custom_backend.clone(), snippets);
        Self {
            certificates,
            custom_backend,
            host,
            parts,
        }
    }
}

/// Declares the named groups of paths and aliases as variables, since any of them may be a regex.
fn declare_capture_groups(rules: &Rules, reader: &mut Reader<'_>) {
    let paths = rules.hosts.iter().flat_map(|host| &host.paths).map(|rule| &rule.path);
    let aliases = reader.settings.get(&SERVER_ALIAS).into_iter().flatten();
    for regex in paths.chain(aliases) {
        declare_groups(regex, &mut reader.declared);
    }
}

/// Turns what would close a route into a warning. A canary has no route to close, and its main Ingress's guards hold.
fn soften_for_canary(diagnostics: &mut [Diagnostic]) {
    for diagnostic in diagnostics {
        if diagnostic.severity == Severity::Closes {
            diagnostic.severity = Severity::Warning;
        }
    }
}

/// Whether the `ProxyConfig` guards every route, with an address list or with external auth.
fn has_global_guard(settings: Settings<'_>) -> bool {
    let has_ranges = |list| {
        settings
            .fields
            .get(list)
            .is_some_and(|ranges: &Vec<_>| !ranges.is_empty())
    };
    has_ranges(&WHITELIST_SOURCE_RANGE)
        || has_ranges(&DENYLIST_SOURCE_RANGE)
        || settings.get(&GLOBAL_AUTH_URL).is_some()
}

impl ParsedIngress {
    /// The key that sorts Ingresses by age. Older sorts first. ingress-nginx breaks a tie in favour of the later name
    /// (`store.go`).
    pub fn age(&self) -> impl Ord + use<> {
        (self.created.is_none(), self.created, Reverse(self.key.to_string()))
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::ingress(&self.key)
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings {
            annotations: &self.values,
            fields: &self.profile.fields,
        }
    }

    pub fn is_refused(&self) -> bool {
        self.verdict == Verdict::Refused
    }

    pub fn is_canary(&self) -> bool {
        self.backend.canary.is_some()
    }

    /// Whether its annotations make a regex of this path.
    pub fn wants_regex(&self, path: &str) -> bool {
        self.parts.rewrites.wants_regex(path)
    }

    /// The annotation of a setting, as a diagnostic names it.
    pub fn field(&self, setting: &dyn Entry) -> Field {
        Field::annotation(&self.prefix, setting.declaration().key)
    }

    /// The fingerprint of an annotation, which is equal for two Ingresses that give it the same value.
    pub fn fingerprint(&self, setting: &dyn Entry) -> Option<&Fingerprint> {
        self.present.iter().find(|(key, _)| *key == setting.declaration().key)
    }

    /// Lists the annotations of a canary that have no effect and that its main Ingress does not have too.
    pub fn annotations_unlike<'a>(&'a self, main: &'a Self) -> impl Iterator<Item = Field> {
        let unlike = self
            .present
            .iter()
            .filter(|each| !balancing::counts_on_a_canary(each.0) && !main.present.contains(each));
        unlike.map(|(key, _)| Field::annotation(&self.prefix, key))
    }

    /// Whether its hosts exist because of it, and its paths are routes.
    pub fn makes_hosts(&self) -> bool {
        !self.is_refused() && !self.is_canary()
    }

    /// Closes the Ingress. Its paths answer 503 from here on, and so do the locations of its server snippet.
    pub fn close(&mut self) {
        self.verdict = self.verdict.max(Verdict::Closed);
        if let Some(Ok(snippet)) = &mut Arc::make_mut(&mut self.host).server_snippet {
            Arc::make_mut(snippet).close_locations();
        }
    }

    /// Its aliases, but for the regexes.
    pub fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.host.aliases.iter().filter_map(|alias| {
            if let Alias::Name(name) = alias {
                Some(&**name)
            } else {
                None
            }
        })
    }

    /// The names that `from-to-www-redirect` leads to its hosts.
    pub fn www_names(&self) -> impl Iterator<Item = String> {
        self.rules.host_names().filter_map(|host| self.www_name_of(host))
    }

    /// The name that `from-to-www-redirect` leads to this host, if the Ingress asks for that.
    pub fn www_name_of(&self, host: &str) -> Option<String> {
        if self.host.www_redirect {
            redirects::www_name(host)
        } else {
            None
        }
    }

    /// The names that it asks for without having a rule for them.
    pub fn other_names(&self) -> impl Iterator<Item = String> {
        self.alias_names().map(String::from).chain(self.www_names())
    }

    /// Each backend once, with the first field that names it.
    pub fn backend_fields(&self) -> BTreeMap<&BackendKey, Field> {
        let mut fields = BTreeMap::new();
        for rule in self.rules.hosts.iter().flat_map(|host| &host.paths) {
            fields
                .entry(&rule.backend)
                .or_insert_with(|| format!("{}.backend", rule.field()).into());
        }
        if let Some(backend) = &self.rules.default_backend {
            fields.entry(backend).or_insert_with(|| "spec.defaultBackend".into());
        }
        if let Some(backend) = &self.custom_backend {
            fields.insert(backend, self.field(&DEFAULT_BACKEND));
        }
        fields
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.rules.backends().chain(&self.custom_backend)
    }
}
