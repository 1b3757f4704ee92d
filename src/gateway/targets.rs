//! The route for one backend of one rule.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use foldhash::fast::FixedState;
use http::HeaderName;

use super::backends::Resolved;
use super::defaults::Defaults;
use super::filters::Filters;
use super::policy::host_wide::HostWide;
use super::policy::layers::Layers;
use super::policy::prepared::Prepared;
use super::timing::Timing;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::Pattern;
use crate::config::error_pages;
use crate::config::routes::bare_program;
use crate::families::routes::RouteMaker;
use crate::families::surroundings::Surroundings;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::rules::Target;
use crate::model::hosts::router::Router;
use crate::model::reason::Reason;
use crate::model::route::answer::Answer;
use crate::model::route::proxying::{AccelHeaders, Destination, Protocol};
use crate::model::route::{Origin, Program, Route};
use crate::script::template::Template;
use crate::settings::table::balancing::{BACKEND_PROTOCOL, PROXY_HTTP_VERSION};
use crate::settings::table::routing::REWRITE_TARGET;
use crate::settings::table::snippets::CONFIGURATION_SNIPPET;

/// What all the rules of one route have in common, under one Gateway.
pub struct OfRoute<'a> {
    pub certificate_headers: &'a [(HeaderName, Template)],
    pub gateway: &'a Key,
    pub label: Arc<Key>,
    pub converted_from: Option<Arc<String>>,
    /// A global guard cannot be enforced, so every request fails.
    pub is_closed: bool,
}

/// What the routes of one rule have in common.
pub struct Common {
    /// The path that names the rule in metrics, and what all its paths start with.
    pub path: String,
    pub shared_start: String,
    pub timing: Timing,
    /// For `rewriteTarget`: the regexes of its paths, and then `None` if it has any other path.
    pub patterns: Vec<Option<Pattern>>,
    pub layers: Layers,
    pub field: String,
    /// A digest of what it matches and of its filters.
    pub digest: u64,
}

/// Where a rule sends its requests, unless it redirects them.
pub enum Aim {
    At(Resolved),
    /// It names no backend.
    Nowhere,
    Failing(Reason),
}

impl Aim {
    pub fn backend(&self) -> Option<&Resolved> {
        if let Self::At(backend) = self {
            Some(backend)
        } else {
            None
        }
    }
}

pub struct TargetMaker<'a> {
    pub owner: &'a ObjectRef,
    pub defaults: &'a Defaults,
    pub of_route: &'a OfRoute<'a>,
    pub common: &'a Common,
    pub prepared: &'a Prepared,
}

impl TargetMaker<'_> {
    pub fn target(&self, filters: &Filters, aim: &Aim) -> Target {
        let Self {
            prepared,
            defaults,
            common,
            ..
        } = self;
        let wishes = HostWide::merge(prepared.host_wide.as_deref().into_iter());
        let certificates = wishes.certificates.and_then(Result::ok);
        let maker = RouteMaker {
            parts: &prepared.parts,
            profile: &defaults.profile,
            settings: prepared.settings(),
            host: Surroundings {
                certificate_headers: certificates.map_or(self.of_route.certificate_headers, |each| &each.headers),
                backend_tls: None,
                server: &wishes.server(&defaults.controller),
            },
        };
        let mut route = maker.route(self.exempt_path(filters), |route| {
            route.origin = Some(Arc::new(self.origin(aim.backend())));
            self.keep_auth_answers_apart(route);
            self.aim(route, aim);
        });
        common.timing.apply(route.proxying_mut());
        self.apply_filters(filters, &mut route);
        // ingress-nginx leaves out a rewrite to the path itself.
        let is_same_path = self.is_as_ingress() && maker.settings.get(&REWRITE_TARGET) == Some(&common.path);
        if filters.path.is_none() && !is_same_path {
            prepared.parts.rewrites.apply_for(&common.patterns, &mut route);
        }
        if let Some(key) = prepared.custom_backend.clone() {
            error_pages::add_standby(key, &mut route);
        }
        if let Some(answer) = self.answer(filters, aim) {
            // As with an Ingress, a redirect to HTTPS must come before anybody is asked for a password. A snippet may
            // send some requests on, though.
            if !self.has_snippet() {
                (route.access.external, route.access.password) = (None, None);
            }
            (route.proxying, route.answer) = (None, Some(answer));
        }
        let nested = maker.finish(&mut route);
        route.script.shrink_to_fit();
        Target {
            route: Arc::new(route),
            nested: (!nested.is_empty()).then(|| Arc::new(Router::new(nested))),
            sources: prepared.sources.clone(),
        }
    }

    fn is_as_ingress(&self) -> bool {
        self.defaults.dialect == Dialect::Ingress
    }

    fn has_snippet(&self) -> bool {
        self.prepared
            .settings()
            .annotations
            .get(&CONFIGURATION_SNIPPET)
            .is_some()
    }

    /// The path that `noAuthLocations` goes by. A rule that changes the path could lead from an exempt path to any other,
    /// so it has no exemption, unless it stands for an Ingress and all its guards are its own.
    fn exempt_path(&self, filters: &Filters) -> &str {
        let may_rewrite =
            filters.path.is_some() || self.has_snippet() || self.prepared.settings().get(&REWRITE_TARGET).is_some();
        let is_own_business = self.is_as_ingress() && !self.common.layers.has_any_above_route();
        if may_rewrite && !is_own_business {
            ""
        } else {
            &self.common.shared_start
        }
    }

    /// What it answers in place of a backend.
    fn answer(&self, filters: &Filters, aim: &Aim) -> Option<Arc<Answer>> {
        let failure = match (aim, &filters.redirect) {
            _ if self.of_route.is_closed => Reason::RouteClosed,
            _ if filters.is_unresolved => Reason::InvalidRule,
            (_, Some(redirect)) => return Some(redirect.clone()),
            (Aim::Failing(reason), None) => *reason,
            (Aim::Nowhere, None) if !self.is_as_ingress() => Reason::InvalidRule,
            (Aim::At(_) | Aim::Nowhere, None) => return None,
        };
        Some(Arc::new(Answer::Fail(failure)))
    }

    /// What an auth server has said of one rule's requests does not hold for another's.
    fn keep_auth_answers_apart(&self, route: &mut Route) {
        let auth = route.access.external.as_mut().and_then(Arc::get_mut);
        if let Some(cache) = auth.and_then(|auth| auth.cache.as_mut()) {
            cache.scope += &format!(
                " {} of {} of Gateway {}",
                self.common.field, self.owner, self.of_route.gateway
            );
        }
    }

    /// A policy may name another protocol than the Service does, but a BackendTLSPolicy holds whatever it says.
    fn aim(&self, route: &mut Route, aim: &Aim) {
        static WITHOUT_MEANING: LazyLock<Arc<AccelHeaders>> =
            LazyLock::new(|| Arc::new(AccelHeaders::without_meaning()));
        let proxying = route.proxying_mut();
        if !self.is_as_ingress() {
            proxying.accel_headers = Some(WITHOUT_MEANING.clone());
        }
        if let Some(tls) = &self.prepared.backend_tls {
            proxying.tls = tls.clone();
        }
        let Some(backend) = aim.backend() else {
            return error_pages::aim_at_default_backend(self.prepared.settings(), route);
        };
        let (protocol, security) = (proxying.protocol, proxying.security);
        let own = self.prepared.settings().annotations;
        backend.aim(route);
        let proxying = route.proxying_mut();
        let has_protocol = self.is_as_ingress() || own.get(&BACKEND_PROTOCOL).is_some();
        let has_version = own.get(&PROXY_HTTP_VERSION).is_some() && proxying.protocol == Protocol::Http11;
        if (has_protocol || has_version) && self.owner.kind != Kind::GRPCRoute {
            proxying.protocol = protocol;
        }
        if backend.tls.is_none() {
            proxying.security = security;
        }
    }

    fn apply_filters(&self, filters: &Filters, route: &mut Route) {
        filters.apply(route);
        for mirror in &filters.mirrors {
            let program = Program {
                proxying: route.proxying.clone(),
                sample: mirror.share,
                ..bare_program(&self.defaults.profile)
            };
            let mut copy = Route::new(Destination::default(), program);
            mirror.backend.aim(&mut copy);
            // A copy is not worth a second try.
            copy.proxying_mut().retries.tries = 1;
            route.mirrors.push(Arc::new(copy));
        }
    }

    fn origin(&self, backend: Option<&Resolved>) -> Origin {
        Origin {
            owner: Some(self.owner.clone()),
            label: Some(self.of_route.label.clone()),
            converted_from: self.of_route.converted_from.clone(),
            backend: backend.map(|each| each.key.clone()),
            path: self.common.path.clone(),
            rule: FixedState::default().hash_one((self.of_route.gateway, self.common.digest)),
            ..Origin::default()
        }
    }
}
