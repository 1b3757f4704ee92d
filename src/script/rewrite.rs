//! nginx's `rewrite`.

use super::template::Template;
use crate::base::pattern::Pattern;

/// A rule that replaces a request's path, and perhaps its query.
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// The test of the path. Without one, the rewrite always applies.
    pub pattern: Option<Pattern>,
    pub path: Template,
    pub query: Option<Template>,
    /// Whether the request's own query is kept. A final `?` in the replacement turns this off.
    pub keep_query: bool,
    pub flag: Flag,
}

/// What happens after a rewrite has applied. `Continue` is a rewrite without a flag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Continue,
    Last,
    Break,
    Redirect(u16),
}

/// Whether a replacement is a URL, which makes its rewrite a redirect.
pub fn is_url(replacement: &str) -> bool {
    ["http://", "https://", "$scheme"]
        .iter()
        .any(|start| replacement.starts_with(start))
}

impl Rewrite {
    /// Splits `replacement` into a path and a query, and reads each with `parse`. A URL makes the rewrite a redirect.
    pub fn new(
        pattern: Option<Pattern>,
        replacement: &str,
        flag: Flag,
        parse: &dyn Fn(&str) -> Result<Template, String>,
    ) -> Result<Self, String> {
        let flag = if is_url(replacement) && !matches!(flag, Flag::Redirect(_)) {
            Flag::Redirect(302)
        } else {
            flag
        };
        let (replacement, keep_query) = match replacement.strip_suffix('?') {
            Some(rest) => (rest, false),
            None => (replacement, true),
        };
        let (path, query) = match replacement.split_once('?') {
            Some((path, query)) => (path, Some(query)),
            None => (replacement, None),
        };
        Ok(Self {
            pattern,
            path: parse(path)?,
            query: query.map(parse).transpose()?,
            keep_query,
            flag,
        })
    }

    /// Whether the route is chosen again after it.
    pub fn reroutes(&self) -> bool {
        matches!(self.flag, Flag::Continue | Flag::Last)
    }
}
