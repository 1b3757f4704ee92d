//! The decisions that were made on a request. Only `explain` has them recorded.

use std::sync::Arc;

use http::uri::PathAndQuery;

use super::exchange::Exchange;
use crate::base::object::ObjectRef;
use crate::model::balancing::Canary;
use crate::model::gateway::rules::Match;
use crate::model::hosts::router::Matcher;
use crate::model::reason::Reason;
use crate::model::route::Route;

/// One entry of a request's trail.
pub enum Decision {
    /// The request is well formed and has a host. It is routed by this path.
    Admitted { path: Vec<u8> },
    /// A location takes the path.
    Located {
        matcher: Matcher,
        route: Arc<Route>,
        path: Vec<u8>,
    },
    /// A rule of a Gateway takes the request, by this match.
    Matched(Arc<Match>),
    /// A fence of this refused object keeps the request out of the location that was found.
    Fenced(ObjectRef),
    /// The upstream would now be asked for this target.
    Rewritten(PathAndQuery),
    /// The backend has a canary, which did or did not take the request.
    Canary {
        canary: Canary,
        is_taken: bool,
        is_by_weight: bool,
    },
    /// The limits and guards of this object's route begin.
    Guarding(Option<ObjectRef>),
    /// An address rule admits the client. Under `satisfy: any` that is enough.
    AddressAdmitted { is_enough: bool },
    /// The proxy has an answer of its own, on this route.
    Replied { reason: Reason, route: Arc<Route> },
    /// An error page takes this status.
    ErrorPage(u16),
}

impl Exchange {
    /// Adds a decision to the trail. Without a trail, `decision` is not called.
    pub(super) fn record(&mut self, decision: impl FnOnce(&Self) -> Decision) {
        if let Some(mut trail) = self.trail.take() {
            trail.push(decision(self));
            self.trail = Some(trail);
        }
    }
}
