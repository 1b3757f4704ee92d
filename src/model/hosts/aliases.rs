//! Other names for hosts. They refer to hosts by name, so a host that is compiled again changes nothing here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::owners::MAX_NAME_LENGTH;
use crate::base::key::Key;
use crate::base::pattern::{ListMatch, MatchBudget, Pattern};
use crate::base::sharded::Sharded;

/// The steps that finding the host of one name may take, for each Ingress with regex aliases and in all.
const STEPS_OF_AN_INGRESS: usize = 200_000;
const STEPS_IN_ALL: usize = 2_000_000;

/// Another name that a host answers to.
#[derive(Clone, Debug)]
pub enum Alias {
    /// A name, `*.suffix` or `prefix.*`. Unlike an Ingress's own, such a wildcard spans any number of labels.
    Name(String),
    Regex(Pattern),
}

impl Alias {
    /// Its name or wildcard, unless it is a regex.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Regex(_) => None,
        }
    }
}

/// The aliases of all hosts, with the names of the hosts that have them.
#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// The hosts of each name or wildcard. Of two with the same alias, the first by name has it, as in nginx.
    names: Sharded<BTreeSet<Arc<str>>>,
    /// The regexes by the Ingress that gives them.
    regexes: Arc<BTreeMap<Key, Regexes>>,
}

/// The regex aliases of one Ingress, which are the same for each of its hosts.
#[derive(Clone, Debug, Default)]
struct Regexes {
    patterns: Arc<[Pattern]>,
    hosts: BTreeSet<Arc<str>>,
}

impl Aliases {
    /// Adds the aliases that the Ingress `giver` gives to a host.
    pub fn add(&mut self, host: &Arc<str>, giver: &Key, aliases: &[Alias]) {
        let mut patterns = Vec::new();
        for alias in aliases {
            match alias {
                Alias::Name(name) => {
                    let mut owners = self.names.remove(name.as_str()).unwrap_or_default();
                    owners.insert(host.clone());
                    self.names.insert(name.as_str().into(), owners);
                }
                Alias::Regex(pattern) => patterns.push(pattern.clone()),
            }
        }
        if !patterns.is_empty() {
            let regexes = Arc::make_mut(&mut self.regexes).entry(giver.clone()).or_default();
            regexes.patterns = patterns.into();
            regexes.hosts.insert(host.clone());
        }
    }

    pub fn remove(&mut self, host: &str, giver: &Key, aliases: &[Alias]) {
        for alias in aliases {
            if let Alias::Name(name) = alias {
                let mut owners = self.names.remove(name.as_str()).unwrap_or_default();
                owners.remove(host);
                if !owners.is_empty() {
                    self.names.insert(name.as_str().into(), owners);
                }
            }
        }
        if self.regexes.contains_key(giver)
            && let Entry::Occupied(mut regexes) = Arc::make_mut(&mut self.regexes).entry(giver.clone())
        {
            regexes.get_mut().hosts.remove(host);
            if regexes.get().hosts.is_empty() {
                regexes.remove();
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
        let leading = dots()
            .filter(|at| name.len() - at <= MAX_NAME_LENGTH)
            .map(|at| format!("*{}", &name[at..]));
        let trailing = dots()
            .rev()
            .filter(|at| *at <= MAX_NAME_LENGTH)
            .map(|at| format!("{}.*", &name[..at]));
        leading
            .chain(trailing)
            .filter_map(|wildcard| self.names.get(wildcard.as_str()))
            .flatten()
    }

    /// The first host by name with a regex alias that matches, of those from a namespace that `admits` accepts.
    ///
    /// The request may be anybody's, so this does not draw on its budget. Each Ingress has a small share of another one,
    /// and is passed over when that is spent. No guard is bypassed by that, since the request then does not reach that
    /// host at all.
    pub fn by_regex(&self, name: &str, admits: impl Fn(&str) -> bool) -> Option<&Arc<str>> {
        let rivals = Vec::from_iter(self.regexes.iter().filter(|(giver, _)| admits(&giver.namespace)));
        let budget = MatchBudget::new(STEPS_IN_ALL.min(STEPS_OF_AN_INGRESS * rivals.len()));
        let pattern = |rival: usize, at| rivals[rival].1.patterns.get(at);
        let results = budget.share_among(rivals.len(), pattern, name.as_bytes());
        let mut hosts = Vec::new();
        for ((ingress, regexes), result) in rivals.iter().zip(results) {
            match result {
                ListMatch::Matched(_) => hosts.extend(regexes.hosts.first()),
                ListMatch::Undecided(_) => {
                    tracing::warn!(%ingress, "regex aliases are too costly for a name, and are passed over")
                }
                ListMatch::Missed => {}
            }
        }
        hosts.into_iter().min()
    }
}
