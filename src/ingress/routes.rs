//! The route of each path of an Ingress, from its parts and what its host passes down.

use std::sync::Arc;

use super::inherited::Inherited;
use super::parsed::ParsedIngress;
use crate::base::diagnostic::Verdict;
use crate::config::error_pages;
use crate::config::routes::only_answering;
use crate::families::routes::RouteMaker;
use crate::families::surroundings::Surroundings;
use crate::model::backend::BackendKey;
use crate::model::hosts::router::Location;
use crate::model::reason::Reason;
use crate::model::route::steps::Step;
use crate::model::route::{Origin, Reach, Route};

impl ParsedIngress {
    /// The route for one path, and the locations that a snippet nests in it. Without a backend, it leads to the
    /// global default backend.
    pub fn route(
        &self,
        path: &str,
        reach: Reach,
        backend: Option<&BackendKey>,
        host: &Inherited<'_>,
    ) -> (Route, Vec<Location>) {
        let origin = Some(Arc::new(Origin {
            owner: Some(self.object()),
            backend: backend.cloned(),
            path: path.into(),
            reach,
            ..Origin::default()
        }));
        if self.verdict >= Verdict::Closed {
            let status = if matches!(self.host.client_certificates, Some(Err(_))) {
                403
            } else {
                503
            };
            return (
                Route {
                    origin,
                    ..self.closed(Step::close(status))
                },
                Vec::new(),
            );
        }
        let maker = RouteMaker {
            parts: &self.parts,
            profile: &self.profile,
            settings: self.settings(),
            host: Surroundings {
                certificate_headers: host.certificate_headers,
                backend_tls: host.backend_tls.get(&*self.key.namespace),
                server: &host.server,
            },
        };
        let mut route = maker.route(path, |route| {
            route.origin = origin;
            self.set_destination(route, backend, &maker.host);
        });
        if let Some(key) = self.custom_backend.clone() {
            error_pages::add_standby(key, &mut route);
        }
        let nested = maker.finish(&mut route);
        (route, nested)
    }

    /// Points a route at its backend, with its own TLS settings or the host's.
    fn set_destination(&self, route: &mut Route, backend: Option<&BackendKey>, host: &Surroundings<'_>) {
        if let Some(tls) = self.host.backend_tls.as_ref().or(host.backend_tls) {
            route.proxying_mut().tls = tls.clone();
        }
        match backend {
            Some(key) => route.destination = key.clone().into(),
            None => error_pages::aim_at_default_backend(self.settings(), route),
        }
    }

    /// The route that answers at its fences. It has no origin, since a refused Ingress has no series in the metrics.
    pub fn fence_route(&self) -> Route {
        self.closed(Step::reply(Reason::PathFenced))
    }

    /// Makes a route that only rejects. Nothing of the Ingress runs, not even its own error pages, which may be on the
    /// guarded backend.
    fn closed(&self, rejection: Step) -> Route {
        let mut route = only_answering(&self.parts.common, rejection);
        route.mirrors.clear();
        route.error_pages = error_pages::pages(self.profile.settings(), &self.profile, None);
        route
    }
}
