//! `ProxyConfig` objects: which spec of each is in use, and what follows from the controller's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value as Json;

use super::limit_store::{read_store, store_secret};
use super::state::Compiler;
use super::state::configs::Config;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::config::controller::ControllerConfig;
use crate::config::profile::Profile;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::relay::Relay;
use crate::references::{Lookup, Reference, Resolver as _};
use crate::settings::crd::ProxyConfig;
use crate::settings::table::controller::DEFAULT_SSL_CERTIFICATE;
use crate::settings::table::owners::HOST_OWNERS;

/// The state of one `ProxyConfig`, for its status and for `check`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigReport {
    /// Whether it is the controller's own, and not only a class's.
    pub is_own: bool,
    pub uid: String,
    pub generation: i64,
    /// Why this generation is not accepted. It is empty when it is accepted.
    pub problems: Vec<Diagnostic>,
    /// The generation and spec in use: this one, or the last that was accepted.
    pub serving: Option<(i64, Json)>,
    /// The objects that it names and that are missing or not usable.
    pub unresolved: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Compiler {
    /// The name of the controller's own `ProxyConfig`.
    pub fn own_config(&self) -> &str {
        self.options.config.as_deref().unwrap_or("default")
    }

    pub(super) fn touch_own_config_report(&mut self) {
        self.changed.configs.insert(self.own_config().to_owned());
    }

    pub(super) fn set_config(&mut self, key: Key, object: Option<ProxyConfig>) {
        let name = key.name.clone();
        let before = self.configs.remove(&name);
        let now = object.map(|object| Config::new(&object, before.as_ref(), &self.options.environment));
        let is_own = name == self.own_config();
        if is_own && now.is_none() && before.is_some() {
            tracing::warn!(
                name,
                "the ProxyConfig was deleted; its last spec stays in use until this replica restarts"
            );
        }
        let changed = before.as_ref().and_then(Config::spec_json) != now.as_ref().and_then(Config::spec_json);
        self.dirty.settings |= (changed || self.controller.is_none()) && self.configs().contains(&name);
        if let Some(config) = now {
            self.configs.insert(name.clone(), config);
        }
        self.changed.configs.insert(name);
    }

    /// The names of the controller's own `ProxyConfig` and of those that our classes name, whether they exist or not.
    pub fn configs(&self) -> Vec<String> {
        let of_classes = self.classes.configs().chain(self.gateway_class_configs()).cloned();
        of_classes
            .chain([self.own_config().to_owned()])
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Why there are no settings to serve with.
    pub(super) fn missing_settings(&self) -> Option<String> {
        let name = self.own_config();
        match self.configs.get(name) {
            Some(Config {
                accepted: None,
                problems,
                ..
            }) => Some(format!(
                "the ProxyConfig {name} is not accepted: {}",
                problems.first().map(ToString::to_string)?
            )),
            None if self.options.config.is_some() => Some(format!("the ProxyConfig {name} does not exist")),
            _ => None,
        }
    }

    /// Compiles the accepted specs. Everything depends on the settings, so this dirties everything.
    pub(super) fn compile_settings(&mut self) {
        let accepted = |name: &str| self.configs.get(name)?.accepted.as_ref().map(|accepted| &accepted.spec);
        let fields = match (accepted(self.own_config()), &self.controller) {
            (Some(spec), _) => spec.values.over(&self.options.flag_settings),
            (None, Some(running)) => running.profile.fields.clone(),
            (None, None) if self.missing_settings().is_none() => self.options.flag_settings.clone(),
            (None, None) => return,
        };
        let profile = |name: String| {
            let fields = accepted(&name)?.route_values.over(&fields);
            Some((name, Arc::new(Profile::of_class(fields, &self.options.environment))))
        };
        self.class_profiles = self.configs().into_iter().filter_map(profile).collect();
        let controller = Arc::new(ControllerConfig::new(fields, &self.options.environment));
        let before = self.controller.replace(controller.clone());
        let own = ObjectRef::proxy_config(self.own_config());
        for (_, key) in before.iter().flat_map(|before| before.backends()) {
            self.backend_users.remove(key, &own);
            self.dirty.backends.insert(key.clone());
        }
        for (_, key) in controller.backends() {
            self.backend_users.add(key.clone(), &own);
        }
        let needs = |controller: Option<&Arc<ControllerConfig>>| {
            let secrets = controller.map(|each| [default_certificate(each), store_secret(each.profile.settings())]);
            Vec::from_iter(secrets.into_iter().flatten().flatten())
        };
        self.reference_cache
            .replace_needs(&own, &needs(before.as_ref()), &needs(Some(&controller)));
        self.draft.global = controller.global.clone();
        let services = controller.stream_services.iter();
        self.draft.stream_services = services
            .map(|service| (service.port, Arc::new(Relay::of_service(service))))
            .collect();
        self.draft.redirect_port = controller.redirect_port.clone();
        self.draft.table.owners.grants = controller.profile.settings().value(&HOST_OWNERS);
        self.dirty.claims.extend(self.claims.hosts().map(String::from));
        self.dirty
            .objects
            .extend(self.ingresses.keys().map(ObjectRef::ingress).chain([own]));
        self.dirty.backends.extend(self.backend_users.all().cloned());
        self.dirty
            .hosts
            .extend(self.members.all().map(ToString::to_string).chain([CATCH_ALL.into()]));
        self.renew_gateway_defaults(&controller);
        self.changed.configs.extend(self.configs());
    }

    /// Puts the default certificate and the store of rate limits into the draft. Each one before stays until the Secret of
    /// the next has been fetched.
    pub(super) fn compile_own_secrets(&mut self, controller: &ControllerConfig) {
        let found =
            default_certificate(controller).map_or(Lookup::Missing, |secret| self.reference_cache.look_up(&secret));
        match found {
            Lookup::Unknown | Lookup::Unreadable(_) => {}
            Lookup::Missing => self.draft.table.default_certificate = None,
            Lookup::Found(contents) => self.draft.table.default_certificate = contents.certificate().ok(),
        }
        let settings = controller.profile.settings();
        let is_awaited = store_secret(settings).is_some_and(|secret| {
            matches!(
                self.reference_cache.look_up(&secret),
                Lookup::Unknown | Lookup::Unreadable(_)
            )
        });
        if !is_awaited {
            self.draft.limit_store = read_store(settings, &self.reference_cache).unwrap_or_default();
        }
        self.changed.global = true;
        self.touch_own_config_report();
    }

    /// Reports on a `ProxyConfig`. It returns `None` for one that does not exist, or that nothing of ours names.
    pub fn config(&self, name: &str) -> Option<ConfigReport> {
        let config = self.configs.get(name)?;
        if !self.configs().iter().any(|named| named == name) {
            return None;
        }
        let (unresolved, warnings) = match (&self.controller, &config.accepted) {
            (Some(controller), _) if name == self.own_config() => {
                (self.unresolved(controller), controller.warnings.clone())
            }
            (_, Some(accepted)) if name != self.own_config() => {
                let cause = "a class's ProxyConfig cannot set it, so it has no effect";
                let fix = format!("set it in the ProxyConfig {}", self.own_config());
                let ignored = accepted.spec.controller_fields.iter();
                (
                    Vec::new(),
                    ignored
                        .map(|field| Diagnostic::warning(Code::NoEffect, format!("spec.{field}"), cause, &fix))
                        .collect(),
                )
            }
            _ => (Vec::new(), Vec::new()),
        };
        Some(ConfigReport {
            is_own: name == self.own_config(),
            uid: config.uid.clone(),
            generation: config.generation,
            problems: config.problems.clone(),
            serving: config
                .accepted
                .as_ref()
                .map(|accepted| (accepted.generation, accepted.json.clone())),
            unresolved,
            warnings,
        })
    }

    fn unresolved(&self, controller: &ControllerConfig) -> Vec<Diagnostic> {
        let backends = controller
            .backends()
            .filter_map(|(field, key)| Some(self.backend_problems.get(key)?.diagnostic(key, field.into())));
        let certificate = default_certificate(controller).and_then(|secret| {
            let problem = self
                .reference_cache
                .look_up(&secret)
                .read(&secret, |contents| contents.certificate())
                .err()?;
            let fix = "name a valid TLS Secret";
            Some(
                Diagnostic::warning(problem.code, "spec.defaultSSLCertificate", problem.cause, fix)
                    .about(secret.object()),
            )
        });
        let databases = controller
            .global
            .geoip
            .iter()
            .flat_map(|databases| databases.problems())
            .map(|cause| {
                Diagnostic::warning(
                    Code::RefUnusable,
                    "spec.useGeoIP2",
                    cause,
                    "mount it, or leave it out of --maxmind-edition-ids",
                )
            });
        let store = read_store(controller.profile.settings(), &self.reference_cache).err();
        backends
            .chain(certificate)
            .chain(store.map(|fault| *fault))
            .chain(databases)
            .collect()
    }
}

fn default_certificate(controller: &ControllerConfig) -> Option<Reference> {
    controller
        .profile
        .settings()
        .get(&DEFAULT_SSL_CERTIFICATE)
        .cloned()
        .map(Reference::Secret)
}
