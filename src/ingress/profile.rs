//! The settings for one class of Ingresses, with the parts of a route that all of them can share.

use std::sync::Arc;

use http::HeaderName;

use super::responses::compression;
use super::snippets::GlobalSnippets;
use super::{Options, addresses, headers};
use crate::model::body_filters::BodyFilters;
use crate::model::headers::ResponseHeaders;
use crate::model::request_headers::RequestHeaders;
use crate::model::tls::UpstreamTls;
use crate::settings::{Settings, Values};

pub struct Profile {
    pub fields: Values,
    /// It is not the controller's own, so a neighbour's route may lack its guards.
    pub is_of_class: bool,
    pub(super) request_headers: RequestHeaders,
    pub(super) response_headers: ResponseHeaders,
    pub(super) hidden_headers: Arc<[HeaderName]>,
    pub(super) compression: BodyFilters,
    pub(super) backend_tls: Arc<UpstreamTls>,
    pub snippets: GlobalSnippets,
    pub(super) lists: addresses::GlobalLists,
}

impl Profile {
    pub fn new(fields: Values, options: &Options) -> Self {
        let settings = Settings::global(&fields);
        Self {
            request_headers: headers::forwarding(settings),
            response_headers: headers::on_responses(settings),
            hidden_headers: headers::hidden(settings),
            compression: compression(settings),
            backend_tls: Arc::default(),
            snippets: GlobalSnippets::new(&fields, options),
            lists: addresses::GlobalLists::new(settings),
            is_of_class: false,
            fields,
        }
    }

    pub fn of_class(fields: Values, options: &Options) -> Self {
        Self { is_of_class: true, ..Self::new(fields, options) }
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings::global(&self.fields)
    }
}
