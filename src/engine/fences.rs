//! Keeps a request out of a location that a refused Ingress has fenced.

use super::exchange::Exchange;
use crate::base::object::ObjectRef;
use crate::base::pattern::TooComplex;
use crate::model::hosts::fences::{Fence, Fences};
use crate::model::hosts::router::Location;
use crate::model::route::proxying::Destination;
use crate::model::route::steps::Step;
use crate::model::route::{ErrorHandler, Route};

impl Exchange {
    /// The fence that keeps a request for `path` out of the location that was found for it.
    pub fn fence_before<'a>(&'a self, location: &'a Location, path: &[u8]) -> Result<Option<&'a Fence>, TooComplex> {
        let is_unfenced = location.fences.is_empty() && self.hosts().fences.is_empty();
        if is_unfenced || only_says_not_found(&location.route) {
            return Ok(None);
        }
        self.first_fence(Some(&location.fences), location.owner(), path)
    }

    /// The first fence for `path`, among `own` and those of absent hosts, that holds for a route of `owner`.
    pub(super) fn first_fence<'a>(
        &'a self,
        own: Option<&'a Fences>,
        owner: Option<&ObjectRef>,
        path: &[u8],
    ) -> Result<Option<&'a Fence>, TooComplex> {
        let of_absent_hosts = self.hosts().fences_of_absent_hosts(&self.hostname, &self.host);
        let lowered = path.to_ascii_lowercase();
        for fence in own
            .into_iter()
            .chain(of_absent_hosts)
            .flat_map(|fences| fences.near(&lowered))
        {
            // The version before a refused edit has the same guards, so its own routes go on serving.
            if owner != Some(&fence.owner) && fence.matcher.matches(path, &self.match_budget)? {
                return Ok(Some(fence));
            }
        }
        Ok(None)
    }
}

/// Whether the route can only lead to the default backend. Such a route needs no fence, and without one it gives
/// ingress-nginx's answer for an Ingress that was never loaded.
fn only_says_not_found(route: &Route) -> bool {
    matches!(route.proxies_to(), Some(Destination::DefaultBackend(_)))
        && route.except.is_none()
        && !route.script.iter().any(may_lead_elsewhere)
        && !route
            .error_pages
            .iter()
            .any(|page| matches!(page.handler, ErrorHandler::Uri(_)))
}

/// Whether the step can send a request to another route or destination.
fn may_lead_elsewhere(step: &Step) -> bool {
    match step {
        Step::Rewrite(rewrite) => rewrite.reroutes(),
        Step::If { then, branch, .. } => {
            branch.as_ref().is_some_and(|branch| branch.edit.is_some()) || then.iter().any(may_lead_elsewhere)
        }
        Step::Set(..) | Step::Break | Step::Return { .. } | Step::ChangePath(_) | Step::AnswerPreflight => false,
    }
}
