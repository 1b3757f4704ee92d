//! The settings of the filters on a response's body.

use std::sync::Arc;

use http::HeaderMap;

use crate::base::headers::media_type;
use crate::base::pattern::Pattern;
use crate::script::template::Template;

/// The body filters, in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct BodyFilters {
    pub substitution: Option<Arc<Substitution>>,
    pub brotli: Option<Arc<Compression>>,
    pub gzip: Option<Arc<Compression>>,
    /// Bytes a second for a buffered response, and how many go before that holds. Zero is no limit.
    pub rate: u64,
    pub rate_after: u64,
    /// A body of unknown length ends with the connection instead.
    pub never_chunked: bool,
}

/// The settings of gzip or of Brotli.
#[derive(Clone, Debug)]
pub struct Compression {
    /// Whether it is on. The options are kept while it is off, since a snippet can set them and turn it on in any
    /// order.
    pub enabled: bool,
    pub level: u32,
    pub min_length: u64,
    pub types: MediaTypes,
    pub unfit_agents: Option<Pattern>,
    pub vary: bool,
}

/// nginx's `sub_filter`.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    pub pairs: Vec<(Template, Template)>,
    pub every_time: bool,
    pub keep_last_modified: bool,
    pub types: MediaTypes,
}

/// The media types that a filter applies to, in lower case. `text/html` is always among them, and `*` is every type.
#[derive(Clone, Debug, Default)]
pub struct MediaTypes(pub Vec<String>);

impl MediaTypes {
    /// Whether the `Content-Type` in `headers` is one of these types.
    pub fn cover(&self, headers: &HeaderMap) -> bool {
        let media_type = media_type(headers);
        let mut all = self.0.iter().map(String::as_str).chain(["text/html"]);
        all.any(|each| each == "*" || each.as_bytes().eq_ignore_ascii_case(media_type))
    }
}
