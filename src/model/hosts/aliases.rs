//! Other names for hosts. They refer to hosts by name, so a host that is compiled again changes nothing here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::pattern::Pattern;
use crate::base::sharded::Sharded;

/// Another name that a host answers to.
#[derive(Clone, Debug)]
pub enum Alias {
    /// A name, `*.suffix` or `prefix.*`. Unlike an Ingress's own, such a wildcard spans any number of labels.
    Name(String),
    Regex(Pattern),
}

/// The aliases of all hosts, with the names of the hosts that have them.
#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// The hosts of each name or wildcard. Of two with the same alias, the first by name has it, as in nginx.
    names: Sharded<BTreeSet<Arc<str>>>,
    regexes: Arc<BTreeMap<Arc<str>, Vec<Pattern>>>,
}

impl Aliases {
    pub fn add(&mut self, host: &Arc<str>, aliases: &[Alias]) {
        for alias in aliases {
            match alias {
                Alias::Name(name) => {
                    let mut owners = self.names.remove(name.as_str()).unwrap_or_default();
                    owners.insert(host.clone());
                    self.names.insert(name.as_str().into(), owners);
                }
                Alias::Regex(pattern) => Arc::make_mut(&mut self.regexes)
                    .entry(host.clone())
                    .or_default()
                    .push(pattern.clone()),
            }
        }
    }

    pub fn remove(&mut self, host: &str, aliases: &[Alias]) {
        for alias in aliases {
            match alias {
                Alias::Name(name) => {
                    let mut owners = self.names.remove(name.as_str()).unwrap_or_default();
                    owners.remove(host);
                    if !owners.is_empty() {
                        self.names.insert(name.as_str().into(), owners);
                    }
                }
                Alias::Regex(_) => {
                    Arc::make_mut(&mut self.regexes).remove(host);
                }
            }
        }
    }

    /// The hosts that have the name itself as an alias.
    pub fn by_name(&self, name: &str) -> impl Iterator<Item = &Arc<str>> {
        self.names.get(name).into_iter().flatten()
    }

    /// The hosts with a wildcard alias for the name: the longest leading one first, then the longest trailing one.
    pub fn by_wildcard<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<str>> {
        // Without any names, no wildcard is worth building.
        let searched = if self.names.is_empty() { "" } else { name };
        let dots = || searched.match_indices('.').map(|(at, _)| at);
        let leading = dots().map(|at| format!("*{}", &name[at..]));
        let trailing = dots().rev().map(|at| format!("{}.*", &name[..at]));
        leading
            .chain(trailing)
            .filter_map(|wildcard| self.names.get(wildcard.as_str()))
            .flatten()
    }

    /// The hosts with a regex alias that matches the name. A pattern that hits the backtracking limit is skipped, or
    /// one tenant's alias could fail every other tenant's hostless routes. No guard is bypassed by that, since the
    /// request then does not reach that host at all.
    pub fn by_regex<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<str>> {
        let matches = |pattern: &Pattern| pattern.is_match(name.as_bytes()).unwrap_or(false);
        self.regexes
            .iter()
            .filter(move |(_, patterns)| patterns.iter().any(matches))
            .map(|(host, _)| host)
    }
}
