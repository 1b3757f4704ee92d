//! Which namespace has the claim on each host. A record in the cluster decides, then what this replica has seen, and
//! only then the age of the Ingresses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;

use super::state::Compiler;
use super::state::claims::Claim;
use super::state::host_records::RecordedHosts;
use super::state::records::RecordId;
use crate::base::intern::intern;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::ingress::parsed::ParsedIngress;

/// How long a claim outlasts its last Ingress, so that a reinstall does not lose it.
const GRACE: SignedDuration = SignedDuration::from_mins(10);

impl Compiler {
    /// When the next claim ends, unless an Ingress comes back for it.
    pub fn next_end_of_claim(&self) -> Option<Timestamp> {
        self.claims.ends.first().map(|(end, _)| *end)
    }

    /// Advances the time, and dirties the claims that have ended.
    pub(super) fn set_clock(&mut self, now: Timestamp) {
        self.claims.now = now;
        while self.next_end_of_claim().is_some_and(|end| end <= now)
            && let Some((_, host)) = self.claims.ends.pop_first()
        {
            // The record may lack the end, if no leader was there to write it.
            if let Some(claim) = self.claim(&host) {
                self.claims.recorded.remove(host.as_str(), &intern(&claim.namespace));
            }
            self.dirty.claims.insert(host);
        }
    }

    pub(super) fn set_namespace(&mut self, key: Key, namespace: Option<Namespace>) {
        let name = key.name.clone();
        let is_terminating = namespace
            .as_ref()
            .map(|namespace| namespace.metadata.deletion_timestamp.is_some());
        self.set_namespace_labels(&name, namespace.and_then(|namespace| namespace.metadata.labels));
        let before = match is_terminating {
            Some(is_terminating) => self.claims.is_terminating.insert(name.clone(), is_terminating),
            None => self.claims.is_terminating.remove(&name),
        };
        if before == is_terminating {
            return;
        }
        let claimed = self.claims.by_namespace.get(&name).into_iter().flat_map(BTreeMap::keys);
        self.dirty.claims.extend(claimed.map(ToString::to_string));
        let recorded = self.records.claims(&name).into_iter().flat_map(RecordedHosts::hosts);
        self.dirty.claims.extend(recorded.map(String::from));
        if before == Some(true) || is_terminating == Some(true) {
            self.touch_namespace(&name);
        }
    }

    /// Takes note of the lines that changed in a namespace's record.
    pub(super) fn follow_record(&mut self, namespace: &str, before: &RecordedHosts, now: &RecordedHosts) {
        let namespace = &intern(namespace);
        for (host, is_listed) in now.changes_since(before) {
            if is_listed {
                self.claims.recorded.add(intern(host), namespace);
            } else {
                self.claims.recorded.remove(host, namespace);
            }
            // The record says when an unused claim ends, and to take it out of the record ends it.
            let unused = self
                .claim(host)
                .filter(|claim| *claim.namespace == **namespace && claim.end.is_some());
            if let Some(claim) = unused {
                let end = if is_listed {
                    now.end_of(host).or(claim.end)
                } else {
                    Some(self.claims.now)
                };
                self.store_claim(host, Some(Claim { end, ..claim }));
            }
            self.dirty.claims.insert(host.into());
        }
    }

    /// Decides the dirty claims, and dirties the hosts and reports of the Ingresses that this affects.
    pub(super) fn compile_claims(&mut self) {
        // An alias or a www redirect counts only on a host that its namespace may use, so rules are decided first.
        let dirty = std::mem::take(&mut self.dirty.claims);
        let (hosts, mut other_names): (BTreeSet<_>, _) =
            dirty.into_iter().partition(|name| self.members.contains(name.as_str()));
        let mut affected = self.decide_claims(hosts);
        other_names.extend(self.versions_of(&affected).flat_map(|parsed| parsed.other_names()));
        affected.extend(self.decide_claims(other_names));

        let hosts = self
            .versions_of(&affected)
            .flat_map(|parsed| parsed.rules.host_names().map(String::from));
        let hosts: Vec<_> = hosts.collect();
        self.dirty.hosts.extend(hosts);
        self.dirty.reports.extend(affected.iter().map(ObjectRef::ingress));
    }

    fn versions_of(&self, keys: &BTreeSet<Key>) -> impl Iterator<Item = &Arc<ParsedIngress>> {
        keys.iter()
            .filter_map(|key| self.ingresses.get(key))
            .flat_map(|entry| entry.versions())
    }

    /// Decides and stores the claims on these hosts. Returns the Ingresses that name a host which changed hands.
    fn decide_claims(&mut self, hosts: BTreeSet<String>) -> BTreeSet<Key> {
        let mut affected = BTreeSet::new();
        for host in hosts {
            let before = self.claim(&host);
            let now = self.decide_claim(&host);
            if before == now {
                continue;
            }
            self.touch_shared_hosts(&host);
            let users: Vec<_> = self.users_of(&host).cloned().collect();
            if before.as_ref().map(|claim| &claim.namespace) == now.as_ref().map(|claim| &claim.namespace) {
                // Only its end has moved, which those that are kept out are told.
                self.dirty.reports.extend(users.iter().map(ObjectRef::ingress));
            } else {
                affected.extend(users);
                self.changed.global = true;
            }
            self.store_claim(&host, now);
        }
        affected
    }

    /// Decides who has the host: a namespace whose record lists it, else the present holder, else the oldest claimant.
    fn decide_claim(&self, host: &str) -> Option<Claim> {
        let renew = |namespace: &str, end| self.renew_claim(host, namespace, end);
        // Until the first snapshot, an older Ingress may still be waiting for its Secret.
        let held = if self.options.remembers_claims && self.published {
            self.claim(host)
        } else {
            None
        };
        let recorded = self.claims.recorded.dependents(host).filter_map(|namespace| {
            let end = match held.as_ref().filter(|held| *held.namespace == **namespace) {
                Some(held) => held.end,
                None => self.records.claims(namespace)?.end_of(host),
            };
            renew(namespace, end)
        });
        // Two records list one host only while it changes hands. A claim that is in use is then the newer.
        let precedence = |claim: &Claim| {
            let place = self.claimants(host).position(|namespace| namespace == claim.namespace);
            (claim.end.is_some(), place.unwrap_or(usize::MAX))
        };
        recorded
            .min_by(|a, b| precedence(a).cmp(&precedence(b)))
            .or_else(|| held.as_ref().and_then(|held| renew(&held.namespace, held.end)))
            .or_else(|| self.claimants(host).find_map(|namespace| renew(namespace, None)))
    }

    /// The claim that `namespace` would have on the host from now on, if it may have one. An unused claim lasts until
    /// `end`, or for the grace period if it has no end yet.
    fn renew_claim(&self, host: &str, namespace: &str, end: Option<Timestamp>) -> Option<Claim> {
        let grant = self.draft.table.owners.grants.of(host);
        if self.claims.terminates(namespace) || grant.is_some_and(|grant| !grant.admits(namespace)) {
            return None;
        }
        let claim = |end| Claim {
            namespace: namespace.to_owned(),
            end,
        };
        // Even a canary or a refused Ingress keeps a claim, though it begins none.
        if self.namespaces_naming(host).any(|each| each == namespace) {
            return Some(claim(None));
        }
        // Under a grant an unused claim protects nothing, and would shut the host's users out if the grant went.
        if grant.is_some() || self.claims.is_gone(namespace) {
            return None;
        }
        let end = end.or_else(|| self.claims.now.round(jiff::Unit::Second).ok()?.checked_add(GRACE).ok())?;
        if end > self.claims.now {
            Some(claim(Some(end)))
        } else {
            None
        }
    }

    /// The Ingresses that have a rule for the host, and then those that have it as an alias or a www redirect.
    pub(super) fn users_of<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.members.dependents(host).chain(self.alias_users.dependents(host))
    }

    /// The namespace of each Ingress and each route that names the host.
    pub(super) fn namespaces_naming<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let routes = self.routes_claiming(host).into_iter().map(|route| &route.key);
        self.users_of(host).chain(routes).map(|key| key.namespace.as_str())
    }

    /// The namespace of each object that may begin a claim on the host: Ingresses with a rule, those with an alias, and
    /// then routes. Of each, the oldest is first.
    fn claimants<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a str> {
        let with_rule = self.ranked_members.of(host).map(|member| &member.parsed);
        let mut with_alias: Vec<_> = (self.alias_users.dependents(host))
            .filter_map(|key| self.ingresses.get(key)?.live.as_ref())
            .collect();
        with_alias.sort_by_cached_key(|parsed| self.precedence_of(parsed));
        with_rule
            .chain(with_alias)
            .filter(|parsed| self.may_begin_claim(parsed, host))
            .map(|parsed| parsed.key.namespace.as_str())
            .chain(
                self.routes_claiming(host)
                    .into_iter()
                    .map(|route| route.key.namespace.as_str()),
            )
    }

    /// Whether the Ingress can claim `name` for its namespace. An alias or a www redirect needs a host to lead to, on
    /// which the namespace is admitted.
    fn may_begin_claim(&self, parsed: &ParsedIngress, name: &str) -> bool {
        if !parsed.makes_hosts() {
            return false;
        }
        let is_alias = parsed.alias_names().any(|alias| alias == name);
        let leads_to = |host: &str| is_alias || parsed.www_name_of(host).is_some_and(|www| www == name);
        let is_admitted = |host: &str| self.draft.table.owners.admits(host, &parsed.key.namespace);
        parsed
            .rules
            .host_names()
            .any(|host| host == name || (leads_to(host) && is_admitted(host)))
    }

    /// The present claim on the host.
    pub(super) fn claim(&self, host: &str) -> Option<Claim> {
        let namespace = self.draft.table.owners.claims.get(host)?;
        let end = *self.claims.by_namespace.get(&**namespace)?.get(host)?;
        Some(Claim {
            namespace: namespace.to_string(),
            end,
        })
    }

    /// Replaces the claim on the host in every index, and marks the records that change with it.
    fn store_claim(&mut self, host: &str, claim: Option<Claim>) {
        if let Some(Claim { namespace, end }) = self.claim(host) {
            self.draft.table.owners.claims.remove(host);
            if let Some(end) = end {
                self.claims.ends.remove(&(end, host.to_owned()));
            }
            let hosts = self.claims.by_namespace.entry(namespace.clone()).or_default();
            hosts.remove(host);
            if hosts.is_empty() {
                self.claims.by_namespace.remove(&namespace);
            }
            self.changed.records.insert(RecordId::Claims(namespace));
        }
        if let Some(Claim { namespace, end }) = claim {
            self.draft.table.owners.claims.insert(intern(host), intern(&namespace));
            if let Some(end) = end {
                self.claims.ends.insert((end, host.to_owned()));
            }
            self.claims
                .by_namespace
                .entry(namespace.clone())
                .or_default()
                .insert(intern(host), end);
            self.changed.records.insert(RecordId::Claims(namespace));
        }
    }
}
