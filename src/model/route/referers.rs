//! nginx's `valid_referers`.

use std::collections::BTreeMap;

use crate::base::pattern::Pattern;

/// The values of `Referer` that leave `$invalid_referer` empty.
#[derive(Clone, Debug, Default)]
pub struct ValidReferers {
    /// A request may have none.
    pub none: bool,
    /// It may be something other than an HTTP or HTTPS URL.
    pub blocked: bool,
    /// It may name the host or one of its aliases.
    pub server_names: bool,
    /// Host names and wildcards in lower case, each with what the path must start with.
    pub hosts: BTreeMap<Vec<u8>, String>,
    /// These are matched against all that follows the scheme.
    pub patterns: Vec<Pattern>,
}

impl ValidReferers {
    /// Adds the entries of another directive in the same block.
    pub fn add(&mut self, more: &Self) {
        self.none |= more.none;
        self.blocked |= more.blocked;
        self.server_names |= more.server_names;
        self.hosts.extend(more.hosts.clone());
        self.patterns.extend_from_slice(&more.patterns);
    }
}
