//! An Ingress as the compiler holds it: its claims, and the route that each of its paths gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::networking::v1::{Ingress, IngressSpec};

use super::profile::Profile;
use super::reader::{Findings, Reader};
use super::references::{Library, Reference};
use super::rules::Rules;
use super::{
    Options, addresses, annotations, certificates, error_pages, headers, redirects, rules, telemetry, upstream,
};
use crate::model::backend::BackendKey;
use crate::model::diagnostic::{Diagnostic, Verdict};
use crate::model::host::HostCertificate;
use crate::model::key::Key;
use crate::model::proxying::{Destination, Proxying};
use crate::model::route::{Origin, Route};
use crate::model::script::Step;
use crate::settings::table::responses::NO_TLS_REDIRECT_LOCATIONS;
use crate::settings::{Settings, Values};

pub struct Reading {
    pub key: Key,
    created: Option<Timestamp>,
    pub rules: Rules,
    pub certificates: Vec<(String, HostCertificate)>,
    /// It has a guard, so its paths must not fall to a broader route even when it is refused.
    pub guarded: bool,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
    pub references: Vec<Reference>,
    /// A reference has not been fetched yet, so this reading must not be served.
    pub waiting: bool,
    annotations: Values,
    profile: Arc<Profile>,
    custom_backend: Option<BackendKey>,
    /// All of a route that does not depend on its path.
    template: Route,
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
    let key = Key::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default());
    let (no_annotations, no_spec) = (BTreeMap::new(), IngressSpec::default());
    let spec = ingress.spec.as_ref().unwrap_or(&no_spec);
    let mut findings = Findings { diagnostics: earlier, ..Findings::default() };
    let annotations = annotations::read(
        metadata.annotations.as_ref().unwrap_or(&no_annotations),
        options,
        profile.settings(),
        &mut findings,
    );
    let settings = Settings { annotations: &annotations.values, fields: &profile.fields };
    let mut reader = Reader { key: &key, options, profile, settings, library, findings };
    let rules = rules::read(spec, &mut reader);
    let certificates = certificates::read(spec.tls.as_deref().unwrap_or_default(), &rules, &mut reader);
    let custom_backend = error_pages::custom_backend(settings, &key.namespace);
    let template = template(&mut reader, custom_backend.clone());
    let Findings { diagnostics, references, waiting } = reader.findings;
    Reading {
        created: metadata.creation_timestamp.as_ref().map(|time| time.0),
        guarded: annotations.guarded,
        verdict: Verdict::of(&diagnostics),
        annotations: annotations.values,
        profile: profile.clone(),
        key,
        rules,
        certificates,
        diagnostics,
        references,
        waiting,
        custom_backend,
        template,
    }
}

fn template(reader: &mut Reader<'_>, custom_backend: Option<BackendKey>) -> Route {
    let (settings, profile) = (reader.settings, reader.profile);
    let mut route = Route {
        body: upstream::body_limits(settings),
        https_redirect: redirects::to_https(settings, reader.options),
        access: addresses::access(settings, profile),
        proxying: Some(Proxying {
            intercept_errors: error_pages::intercepts(settings),
            ..upstream::proxying(settings, profile)
        }),
        error_pages: error_pages::pages(settings, profile, custom_backend),
        response_headers: profile.response_headers.clone(),
        replies: redirects::replies(settings),
        observation: telemetry::route(&settings, false),
        ..Route::default()
    };
    headers::custom(reader).into_iter().for_each(|edit| route.response_headers.edit(edit));
    route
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
        false
    }

    pub fn wants_regex(&self, path: &str) -> bool {
        path.contains(['(', '*', '$', '['])
    }

    /// Whether its hosts exist because of it, and its paths are routes.
    pub fn makes_hosts(&self) -> bool {
        !self.is_refused() && !self.is_canary()
    }

    pub fn claims(&self, host: &str, path: &str) -> bool {
        self.rules.paths_on(host).iter().any(|rule| rule.path == path)
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.rules.backends().chain(&self.custom_backend)
    }

    /// The route for one path. Without a backend, it leads to the global default backend.
    pub fn route(&self, path: &str, backend: Option<&BackendKey>) -> Route {
        let settings = self.settings();
        let mut route = self.template.clone();
        route.origin = Some(Arc::new(Origin {
            namespace: self.key.namespace.clone(),
            ingress: self.key.name.clone(),
            service: backend.map(|key| key.service().name).unwrap_or_default(),
            service_port: backend.and_then(BackendKey::port).unwrap_or_default().into(),
            path: path.into(),
            ..Origin::default()
        }));
        if let Some(proxying) = &mut route.proxying {
            let standby = self.custom_backend.clone().map(|key| error_pages::standby(key, proxying));
            proxying.destination = match backend {
                Some(key) => Destination::Backend { key: key.clone(), standby },
                None => Destination::DefaultBackend(error_pages::global_backend(settings).into_iter().collect()),
            };
        }
        if is_listed(settings.get(&NO_TLS_REDIRECT_LOCATIONS), path) {
            route.https_redirect = None;
        }
        if self.verdict >= Verdict::Closed {
            self.close(&mut route);
        }
        route
    }

    /// Nothing of the Ingress runs, not even its own error pages, which may be on the guarded backend.
    fn close(&self, route: &mut Route) {
        route.script = vec![Step::status(503)];
        route.proxying = None;
        route.error_pages = error_pages::pages(self.profile.settings(), &self.profile, None);
    }
}

fn is_listed(prefixes: Option<&Vec<String>>, path: &str) -> bool {
    prefixes.into_iter().flatten().any(|prefix| !prefix.is_empty() && path.starts_with(prefix))
}
