//! nginx's `expires`.

use crate::script::template::Template;

/// How a response's `Expires` and `Cache-Control` are set.
#[derive(Clone, Debug)]
pub enum Expires {
    Off,
    Epoch,
    Max,
    Seconds(i64),
    /// Seconds from `Last-Modified`.
    Modified(i64),
    /// A template and its parser, which run for each response. A value that cannot be parsed changes nothing.
    Computed(Template, fn(&str) -> Result<Expires, String>),
}
