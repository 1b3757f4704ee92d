//! The settings of the filters on a response's headers.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use super::body_filters::MediaTypes;
use super::cors::Cors;
use super::expires::Expires;
use crate::script::template::Template;
use crate::script::variable::Variable;

/// The header filters, in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct ResponseHeaders {
    /// The `Strict-Transport-Security` of HTTPS responses.
    pub hsts: Option<HeaderValue>,
    /// Sets `Server` where the backend's is not passed on.
    pub name_server: bool,
    pub cors: Option<Arc<Cors>>,
    pub edits: Arc<Vec<HeaderEdit>>,
    pub expires: Option<Expires>,
    pub added: Vec<AddedHeader>,
    pub charset: Option<Arc<(String, MediaTypes)>>,
}

/// `more_set_headers`: replaces every header of the name. An empty value only removes them.
#[derive(Clone, Debug)]
pub struct HeaderEdit {
    pub name: HeaderName,
    pub value: Template,
    /// Removes every header whose name starts with `name`.
    pub is_prefix: bool,
    pub mode: EditMode,
    /// The statuses and media types that the edit applies to. An empty list stands for all.
    pub statuses: Vec<u16>,
    pub types: Vec<String>,
}

/// How an edit treats the headers of that name that are already there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditMode {
    Set,
    Append,
    IfPresent,
}

/// `add_header`: goes beside any others of the name.
#[derive(Clone, Debug)]
pub struct AddedHeader {
    pub name: HeaderName,
    pub value: Template,
    /// Whether it is added to error responses too.
    pub always: bool,
}

impl HeaderEdit {
    pub fn set(name: HeaderName, value: Template) -> Self {
        Self {
            name,
            value,
            is_prefix: false,
            mode: EditMode::Set,
            statuses: Vec::new(),
            types: Vec::new(),
        }
    }
}

impl ResponseHeaders {
    pub fn edit(&mut self, edit: HeaderEdit) {
        Arc::make_mut(&mut self.edits).push(edit);
    }

    /// Whether any of these filters may read the response's headers through a variable.
    pub fn reads_response(&self) -> bool {
        let values = self
            .edits
            .iter()
            .map(|edit| &edit.value)
            .chain(self.added.iter().map(|added| &added.value));
        // A map may read the response too.
        let reads = |variable: &Variable| variable.reads_response() || matches!(variable, Variable::Custom(_));
        values.flat_map(Template::variables).any(reads) || matches!(self.expires, Some(Expires::Computed(..)))
    }
}
