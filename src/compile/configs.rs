//! `ProxyConfig` objects: which spec of each is in use, and what follows from the controller's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value as Json;

use super::classes::Class;
use super::{Compiler, Diagnostic, Key, Reference};
use crate::ingress;
use crate::ingress::profile::Profile;
use crate::ingress::references::{Library as _, Lookup};
use crate::ingress::shared::Shared;
use crate::model::snapshot::CATCH_ALL;
use crate::settings::spec::{self, Spec};
use crate::settings::table::controller::DEFAULT_SSL_CERTIFICATE;

/// Stands for the controller's own `ProxyConfig` in the indexes of dependents. No Ingress has an empty name.
pub const CONTROLLER: &Key = &Key { namespace: String::new(), name: String::new() };

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigReport {
    /// It is the controller's own, and not only a class's.
    pub is_own: bool,
    pub uid: String,
    pub generation: i64,
    /// Empty when this generation is accepted.
    pub problems: Vec<Diagnostic>,
    /// The generation and spec in use: this one, or the last that was accepted.
    pub serving: Option<(i64, Json)>,
    pub unresolved: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

pub struct Config {
    uid: String,
    generation: i64,
    problems: Vec<Diagnostic>,
    accepted: Option<Accepted>,
}

#[derive(Clone)]
struct Accepted {
    generation: i64,
    json: Json,
    spec: Spec,
}

impl Accepted {
    fn new(generation: &Json, json: &Json, options: &ingress::Options) -> Result<Self, Vec<Diagnostic>> {
        let json = if json.is_null() { Json::Object(Default::default()) } else { json.clone() };
        let spec = spec::parse(&json)?;
        let problems = ingress::snippets::problems(&spec.values, options);
        if problems.is_empty() {
            Ok(Self { generation: generation.as_i64().unwrap_or(1), spec, json })
        } else {
            Err(problems)
        }
    }
}

impl Config {
    fn new(object: &Json, before: Option<&Self>, options: &ingress::Options) -> Self {
        let metadata = &object["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or_default().to_owned();
        let (accepted, problems) = match Accepted::new(&metadata["generation"], &object["spec"], options) {
            Ok(accepted) => (Some(accepted), Vec::new()),
            Err(problems) => {
                let stored = &object["status"]["lastAccepted"];
                let stored = stored
                    .get("generation")
                    .and_then(|generation| Accepted::new(generation, &stored["spec"], options).ok());
                // The leader may not have written the newest one yet.
                let remembered = before.filter(|before| before.uid == uid).and_then(|before| before.accepted.clone());
                (stored.into_iter().chain(remembered).max_by_key(|each| each.generation), problems)
            }
        };
        Self { uid, generation: metadata["generation"].as_i64().unwrap_or(1), problems, accepted }
    }

    fn spec_json(&self) -> Option<&Json> {
        self.accepted.as_ref().map(|accepted| &accepted.json)
    }
}

impl Compiler {
    pub(super) fn own_config(&self) -> &str {
        self.options.config.as_deref().unwrap_or("default")
    }

    pub(super) fn set_config(&mut self, name: String, object: Option<&Json>) {
        let before = self.configs.remove(&name);
        let now = object.map(|object| Config::new(object, before.as_ref(), &self.options.reading));
        let is_own = name == self.own_config();
        if is_own && now.is_none() && before.is_some() {
            tracing::warn!(name, "the ProxyConfig was deleted; its last spec stays in use until this replica restarts");
        }
        let changed = before.as_ref().and_then(Config::spec_json) != now.as_ref().and_then(Config::spec_json);
        self.dirty.settings |= (changed || self.shared.is_none()) && self.configs().contains(&name);
        self.configs.extend(now.map(|config| (name.clone(), config)));
        self.changed.configs.insert(name);
    }

    /// The controller's own and those that our classes name, whether they exist or not.
    pub fn configs(&self) -> Vec<String> {
        let of_classes = self
            .classes
            .values()
            .filter_map(|class| if let Class::Configured(name) = class { Some(name.clone()) } else { None });
        of_classes.chain([self.own_config().to_owned()]).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Why there are no settings to serve with.
    pub(super) fn missing_settings(&self) -> Option<String> {
        let name = self.own_config();
        match self.configs.get(name) {
            Some(Config { accepted: None, problems, .. }) => {
                Some(format!("the ProxyConfig {name} is not accepted: {}", problems.first().map(ToString::to_string)?))
            }
            None if self.options.config.is_some() => Some(format!("the ProxyConfig {name} does not exist")),
            _ => None,
        }
    }

    /// Everything depends on the settings, so everything is compiled again.
    pub(super) fn compile_settings(&mut self) {
        let accepted = |name: &str| self.configs.get(name)?.accepted.as_ref().map(|accepted| &accepted.spec);
        let fields = match (accepted(self.own_config()), &self.shared) {
            (Some(spec), _) => spec.values.over(&self.options.flag_settings),
            (None, Some(running)) => running.profile.fields.clone(),
            (None, None) if self.missing_settings().is_none() => self.options.flag_settings.clone(),
            (None, None) => return,
        };
        let profile = |name: String| {
            let fields = accepted(&name)?.route_values.over(&fields);
            Some((name, Arc::new(Profile::of_class(fields, &self.options.reading))))
        };
        self.class_profiles = self.configs().into_iter().filter_map(profile).collect();
        let shared = Arc::new(Shared::new(fields, &self.options.reading));
        let before = self.shared.replace(shared.clone());
        for (_, key) in before.iter().flat_map(|before| before.backends()) {
            self.backend_users.remove(key, CONTROLLER);
            self.dirty.backends.insert(key.clone());
        }
        for (_, key) in shared.backends() {
            self.backend_users.add(key.clone(), CONTROLLER);
        }
        let needs =
            |shared: Option<&Arc<Shared>>| Vec::from_iter(shared.and_then(|shared| default_certificate(shared)));
        self.library.replace_needs(CONTROLLER, &needs(before.as_ref()), &needs(Some(&shared)));
        self.draft.global = shared.global.clone();
        self.dirty.ingresses.extend(self.ingresses.keys().chain([CONTROLLER]).cloned());
        self.dirty.backends.extend(self.backend_users.all().cloned());
        self.dirty.hosts.extend(self.members.all().cloned().chain([CATCH_ALL.into()]));
        self.changed.configs.extend(self.configs());
    }

    /// The certificate before stays until the next one has been fetched.
    pub(super) fn compile_default_certificate(&mut self, shared: &Shared) {
        let found = default_certificate(shared).map_or(Lookup::Missing, |secret| self.library.look_up(&secret));
        match found {
            Lookup::Unknown | Lookup::Unreadable(_) => {}
            Lookup::Missing => self.draft.default_certificate = None,
            Lookup::Found(contents) => self.draft.default_certificate = contents.certificate().ok(),
        }
        self.changed.global = true;
        self.changed.configs.insert(self.own_config().to_owned());
    }

    /// `None` for one that does not exist, or that nothing of ours names.
    pub fn config(&self, name: &str) -> Option<ConfigReport> {
        let config = self.configs.get(name).filter(|_| self.configs().iter().any(|named| named == name))?;
        let (unresolved, warnings) = match (&self.shared, &config.accepted) {
            (Some(shared), _) if name == self.own_config() => (self.unresolved(shared), shared.warnings.clone()),
            (_, Some(accepted)) if name != self.own_config() => {
                let cause = "a class's ProxyConfig cannot set it, so it has no effect";
                let fix = format!("set it in the ProxyConfig {}", self.own_config());
                let ignored = accepted.spec.controller_fields.iter();
                (Vec::new(), ignored.map(|field| Diagnostic::warning(format!("spec.{field}"), cause, &fix)).collect())
            }
            _ => Default::default(),
        };
        Some(ConfigReport {
            is_own: name == self.own_config(),
            uid: config.uid.clone(),
            generation: config.generation,
            problems: config.problems.clone(),
            serving: config.accepted.as_ref().map(|accepted| (accepted.generation, accepted.json.clone())),
            unresolved,
            warnings,
        })
    }

    fn unresolved(&self, shared: &Shared) -> Vec<Diagnostic> {
        let backends = shared.backends().filter_map(|(subject, key)| {
            Some(Diagnostic { subject: subject.into(), ..self.backend_problems.get(key)?.clone() })
        });
        let certificate = default_certificate(shared).and_then(|secret| {
            let cause = match self.library.look_up(&secret) {
                Lookup::Found(contents) => format!("{secret} is not usable: {}", contents.certificate().err()?),
                Lookup::Missing => format!("{secret} does not exist"),
                Lookup::Unreadable(error) => format!("{secret} cannot be read: {error}"),
                Lookup::Unknown => return None,
            };
            Some(Diagnostic::warning("spec.defaultSSLCertificate", cause, "name a valid TLS Secret").about_reference())
        });
        let databases = shared.global.geoip.iter().flat_map(|databases| databases.problems()).map(|cause| {
            Diagnostic::warning("spec.useGeoIP2", cause, "mount it, or leave it out of --maxmind-edition-ids")
                .about_reference()
        });
        backends.chain(certificate).chain(databases).collect()
    }
}

fn default_certificate(shared: &Shared) -> Option<Reference> {
    shared.profile.settings().get(&DEFAULT_SSL_CERTIFICATE).cloned().map(Reference::Secret)
}
