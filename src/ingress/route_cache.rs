//! Keeps the route of a path from one build of its host to the next. Making routes is most of the work of a build, and
//! a change to one of a host's thousands of Ingresses leaves those of the others as they are.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::config::profile::Profile;
use crate::families::client_certificates::ClientCertificates;
use crate::model::hosts::router::Router;
use crate::model::route::Route;
use crate::model::tls::UpstreamTls;
use crate::snippet::Block;

/// A route, and the locations that a snippet nests in it.
pub type PathRoute = (Arc<Route>, Option<Arc<Router>>);

/// What the settings that a host passes down to every route are made from.
#[derive(Clone)]
pub struct Sources {
    /// The controller's own profile, which has the global server snippet.
    pub profile: Arc<Profile>,
    pub server_snippet: Option<Arc<Block>>,
    pub client_certificates: Option<Arc<ClientCertificates>>,
}

/// The route of one path of one version of an Ingress. A clone starts empty.
#[derive(Default)]
pub struct RouteCache(Mutex<Option<Cached>>);

/// It does not keep the route alive: the host that is being replaced does.
struct Cached {
    sources: Sources,
    backend_tls: Option<Arc<UpstreamTls>>,
    route: Weak<Route>,
    nested: Option<Weak<Router>>,
}

impl RouteCache {
    /// Returns the last route if the host still passes the same down, and otherwise makes it anew.
    pub fn get_or_make(
        &self,
        sources: &Sources,
        backend_tls: Option<&Arc<UpstreamTls>>,
        make: impl FnOnce() -> PathRoute,
    ) -> PathRoute {
        let mut cached = self.0.lock();
        if let Some(cached) = &*cached
            && cached.sources.are_the_same_as(sources)
            && is_same(cached.backend_tls.as_ref(), backend_tls)
            && let Some(kept) = cached.upgrade()
        {
            return kept;
        }
        let (route, nested) = make();
        *cached = Some(Cached {
            sources: sources.clone(),
            backend_tls: backend_tls.cloned(),
            route: Arc::downgrade(&route),
            nested: nested.as_ref().map(Arc::downgrade),
        });
        (route, nested)
    }
}

impl Cached {
    fn upgrade(&self) -> Option<PathRoute> {
        let nested = match &self.nested {
            Some(nested) => Some(nested.upgrade()?),
            None => None,
        };
        Some((self.route.upgrade()?, nested))
    }
}

impl Sources {
    fn are_the_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.profile, &other.profile)
            && is_same(self.server_snippet.as_ref(), other.server_snippet.as_ref())
            && is_same(self.client_certificates.as_ref(), other.client_certificates.as_ref())
    }
}

fn is_same<T>(a: Option<&Arc<T>>, b: Option<&Arc<T>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl Clone for RouteCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl std::fmt::Debug for RouteCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("_")
    }
}
