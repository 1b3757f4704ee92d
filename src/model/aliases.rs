//! Other names for hosts. They refer to hosts by name, so a host that is compiled again changes nothing here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pattern::Pattern;
use super::sharded::Sharded;

#[derive(Clone, Debug)]
pub enum Alias {
    /// A name, `*.suffix` or `prefix.*`. Unlike an Ingress's own, such a wildcard spans any number of labels.
    Name(String),
    Regex(Pattern),
}

#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// Of two hosts with the same alias, the first by name has it, as in nginx's configuration.
    names: Sharded<BTreeSet<Arc<str>>>,
    regexes: Arc<BTreeMap<Arc<str>, Vec<Pattern>>>,
}

impl Aliases {
    pub fn add(&mut self, host: &Arc<str>, aliases: &[Alias]) {
        for alias in aliases {
            match alias {
                Alias::Name(name) => {
                    let mut owners = self.names.remove(name).unwrap_or_default();
                    owners.insert(host.clone());
                    self.names.insert(name.as_str().into(), owners);
                }
                Alias::Regex(pattern) => {
                    Arc::make_mut(&mut self.regexes).entry(host.clone()).or_default().push(pattern.clone())
                }
            }
        }
    }

    pub fn remove(&mut self, host: &str, aliases: &[Alias]) {
        for alias in aliases {
            match alias {
                Alias::Name(name) => {
                    let mut owners = self.names.remove(name).unwrap_or_default();
                    owners.remove(host);
                    if !owners.is_empty() {
                        self.names.insert(name.as_str().into(), owners);
                    }
                }
                Alias::Regex(_) => drop(Arc::make_mut(&mut self.regexes).remove(host)),
            }
        }
    }

    /// The name itself, then the longest leading wildcard, then the longest trailing one.
    pub fn by_name(&self, name: &str) -> Option<&Arc<str>> {
        if self.names.is_empty() {
            return None;
        }
        let dots = || name.match_indices('.').map(|(at, _)| at);
        let leading = dots().map(|at| format!("*{}", &name[at..]));
        let trailing = dots().rev().map(|at| format!("{}.*", &name[..at]));
        self.names.get(name).or_else(|| leading.chain(trailing).find_map(|wildcard| self.names.get(&wildcard)))?.first()
    }

    /// A pattern that hits the backtracking limit is passed over, or one tenant's alias could fail every other
    /// tenant's hostless routes. No guard is skipped, since the request then does not reach that host at all.
    pub fn by_regex(&self, name: &str) -> Option<&Arc<str>> {
        let matches = |pattern: &Pattern| pattern.is_match(name.as_bytes()).unwrap_or(false);
        self.regexes.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|(host, _)| host)
    }
}
