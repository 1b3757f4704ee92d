//! The settings for one class, with the parts of a route that all its routes can share.

use std::sync::Arc;

use http::HeaderName;

use super::environment::Environment;
use super::snippets::GlobalSnippets;
use super::{addresses, compression, headers};
use crate::base::attached::Attached;
use crate::model::route::body_filters::BodyFilters;
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::response_headers::ResponseHeaders;
use crate::model::tls::UpstreamTls;
use crate::settings::{Settings, Values};

/// The settings of one `ProxyConfig`, with the parts of a route that follow from them.
pub struct Profile {
    pub fields: Values,
    pub environment: Environment,
    /// Whether it is a class's and not the controller's own. A neighbour's route may then lack its guards.
    pub is_of_class: bool,
    pub request_headers: RequestHeaders,
    pub response_headers: ResponseHeaders,
    pub hidden_headers: Arc<[HeaderName]>,
    pub compression: BodyFilters,
    pub backend_tls: Arc<UpstreamTls>,
    pub snippets: GlobalSnippets,
    pub lists: addresses::GlobalLists,
    /// The sets of annotations that its Ingresses have in common, as they were read.
    pub shared_annotations: Attached,
}

impl Profile {
    pub fn new(fields: Values, environment: &Environment) -> Self {
        let settings = Settings::global(&fields);
        Self {
            request_headers: headers::forwarding(settings),
            response_headers: headers::on_responses(settings),
            hidden_headers: headers::hidden(settings),
            compression: compression::filters(settings),
            backend_tls: Arc::default(),
            snippets: GlobalSnippets::new(&fields, environment),
            lists: addresses::GlobalLists::new(settings),
            is_of_class: false,
            shared_annotations: Attached::default(),
            environment: environment.clone(),
            fields,
        }
    }

    /// Makes the profile of a `ProxyConfig` that an IngressClass names.
    pub fn of_class(fields: Values, environment: &Environment) -> Self {
        Self {
            is_of_class: true,
            ..Self::new(fields, environment)
        }
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings::global(&self.fields)
    }
}
