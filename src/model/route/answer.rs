//! What a route does in place of proxying, and the change of path that redirects and rewrites have in common.

use crate::model::reason::Reason;

/// A route's own answer. Unlike that of a script, it comes after the guards.
#[derive(Debug)]
pub enum Answer {
    Redirect(Redirect),
    Fail(Reason),
}

/// A redirect. What it leaves unsaid is as the request has it.
#[derive(Debug)]
pub struct Redirect {
    pub status: u16,
    pub scheme: Option<&'static str>,
    pub hostname: Option<String>,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
}

/// A new path. Replacements are escaped as in a URL.
#[derive(Clone, Debug)]
pub enum PathChange {
    Whole(Vec<u8>),
    /// Replaces the start `from` of the normalised path. Neither ends with a slash.
    Prefix {
        from: Vec<u8>,
        to: Vec<u8>,
    },
}
