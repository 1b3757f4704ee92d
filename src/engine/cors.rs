//! The headers of Gateway API's CORS filter.

use http::header::*;
use http::{HeaderMap, Method};

use super::exchange::Exchange;
use crate::model::gateway::hostnames;
use crate::model::route::cors::{Allowed, AllowedOrigin, Cors, split_origin};

impl Exchange {
    pub(super) fn is_preflight(&self) -> bool {
        self.method == Method::OPTIONS
            && self.headers.contains_key(ORIGIN)
            && self.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
    }
}

impl Cors {
    /// The filter alone decides who may read a response, so the backend's own CORS headers go.
    pub(super) fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        for name in [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_ALLOW_CREDENTIALS] {
            headers.remove(name);
        }
        headers.append(VARY, HeaderValue::from_static("Origin"));
        let Some(origin) = exchange.headers.get(ORIGIN).filter(|origin| self.allows(origin)) else {
            return;
        };
        let asked = |name| exchange.headers.get(name).cloned();
        // With credentials a browser takes `*` for a name, so it is told what it has asked for, or what there is.
        let exposed = self.exposed.value(|| {
            let names = Vec::from_iter(headers.keys().map(HeaderName::as_str)).join(", ");
            HeaderValue::from_str(if self.credentials { &names } else { "*" }).ok()
        });
        let mut set = |name, value: Option<HeaderValue>| {
            if let Some(value) = value {
                headers.insert(name, value);
            }
        };
        set(ACCESS_CONTROL_ALLOW_ORIGIN, Some(origin.clone()));
        set(
            ACCESS_CONTROL_ALLOW_CREDENTIALS,
            self.credentials.then_some(HeaderValue::from_static("true")),
        );
        set(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        if exchange.is_preflight() {
            set(
                ACCESS_CONTROL_ALLOW_METHODS,
                self.methods.value(|| asked(ACCESS_CONTROL_REQUEST_METHOD)),
            );
            set(
                ACCESS_CONTROL_ALLOW_HEADERS,
                self.headers.value(|| asked(ACCESS_CONTROL_REQUEST_HEADERS)),
            );
            set(ACCESS_CONTROL_MAX_AGE, Some(self.max_age.into()));
        }
    }

    fn allows(&self, origin: &HeaderValue) -> bool {
        let site = origin.to_str().ok().and_then(split_origin);
        self.origins.iter().any(|allowed| match (allowed, &site) {
            (AllowedOrigin::Any, _) => true,
            (
                AllowedOrigin::Site {
                    is_https,
                    hostname,
                    port,
                },
                Some(site),
            ) => {
                (*is_https, *port) == (site.0, site.2)
                    && hostnames::covering(&site.1).any(|key| key == hostnames::key(hostname))
            }
            (AllowedOrigin::Site { .. }, None) => false,
        })
    }
}

impl Allowed {
    fn value(&self, for_all: impl FnOnce() -> Option<HeaderValue>) -> Option<HeaderValue> {
        match self {
            Self::Nothing => None,
            Self::All => for_all(),
            Self::Listed(names) => Some(names.clone()),
        }
    }
}
