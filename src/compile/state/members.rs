//! The versions of Ingresses that name each host, kept in order so that no change has to sort them all.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::base::index::Index;
use crate::base::intern::intern;
use crate::ingress::parsed::ParsedIngress;

/// The members of each host, in order of precedence.
#[derive(Default)]
pub struct RankedMembers(Index<Arc<str>, Member>);

/// A version of an Ingress that has a part in a host.
#[derive(Clone)]
pub struct Member {
    pub parsed: Arc<ParsedIngress>,
    /// It is being deleted, or its namespace is, so it yields to every other.
    pub is_leaving: bool,
    /// It is a refused edit, beside the version that is served.
    pub is_fencing: bool,
}

impl RankedMembers {
    pub fn add(&mut self, member: &Member) {
        for host in member.parsed.rules.host_names() {
            self.0.add(intern(host), member);
        }
    }

    pub fn remove(&mut self, parsed: &Arc<ParsedIngress>, is_fencing: bool) {
        // It may have begun to leave since it was added.
        for is_leaving in [false, true] {
            let member = Member {
                parsed: parsed.clone(),
                is_leaving,
                is_fencing,
            };
            for host in parsed.rules.host_names() {
                self.0.remove(host, &member);
            }
        }
    }

    pub fn of(&self, host: &str) -> impl Iterator<Item = &Member> + use<'_> {
        self.0.dependents(host)
    }
}

impl Ord for Member {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |member: &Self| (member.is_leaving, member.parsed.age(), member.is_fencing);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Member {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Member {}
