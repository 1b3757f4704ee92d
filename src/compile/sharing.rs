//! What is said to a namespace that names another's host, and the `hostOwners` that would let it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::state::Compiler;
use super::state::claims::Claim;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::base::object::ObjectRef;
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::owners::{Grant, Grants};
use crate::model::hosts::table::{CATCH_ALL, wildcard_above};
use crate::settings::table::owners::{HostOwnersEntry, is_listable};
use crate::settings::table::routing::{FROM_TO_WWW_REDIRECT, SERVER_ALIAS};

impl Compiler {
    /// The Ingress's rules for the hosts of other namespaces, each with what there is to say. It is refused if that
    /// leaves it nothing.
    pub(super) fn excluded_rules<'a>(&self, parsed: &'a ParsedIngress) -> Vec<(&'a str, Diagnostic)> {
        let is_foreign = |host: &&str| !self.draft.table.owners.admits(host, &parsed.key.namespace);
        let has_others = !parsed.rules.host_names().all(|host| is_foreign(&host));
        let severity = if has_others {
            Severity::Closes
        } else {
            Severity::Refuses
        };
        let field = if parsed.rules.hosts.is_empty() {
            "spec.defaultBackend"
        } else {
            "spec.rules"
        };
        let say = |host| (host, self.exclusion(severity, field.into(), host, &parsed.object()));
        parsed.rules.host_names().filter(is_foreign).map(say).collect()
    }

    /// Warns of the aliases and www redirects that belong to other namespaces. All its paths are still served without
    /// them.
    pub(super) fn excluded_names(&self, parsed: &ParsedIngress) -> Vec<Diagnostic> {
        let aliases = parsed
            .alias_names()
            .map(|name| (name.to_owned(), parsed.field(&SERVER_ALIAS)));
        let redirects = parsed
            .www_names()
            .map(|name| (name, parsed.field(&FROM_TO_WWW_REDIRECT)));
        let namespace = &parsed.key.namespace;
        let foreign = aliases
            .chain(redirects)
            .filter(|(name, _)| !self.draft.table.owners.admits(name, namespace));
        foreign
            .map(|(name, field)| self.exclusion(Severity::Warning, field, &name, &parsed.object()))
            .collect()
    }

    /// Explains why the object's namespace may not use the host.
    pub(super) fn exclusion(&self, severity: Severity, field: Field, host: &str, object: &ObjectRef) -> Diagnostic {
        let namespace = &object.key.namespace;
        let what = if host == CATCH_ALL {
            "the rules without a host".into()
        } else {
            format!("host {host:?}")
        };
        let (code, why) = match (self.draft.table.owners.grants.of(host), self.claim(host)) {
            (
                None,
                Some(Claim {
                    namespace: owner,
                    end: Some(end),
                }),
            ) => (
                Code::HostClaimed,
                format!("the namespace {owner} claimed {what} first and keeps that claim until {end}"),
            ),
            (
                None,
                Some(Claim {
                    namespace: owner,
                    end: None,
                }),
            ) => (Code::HostClaimed, format!("the namespace {owner} claimed {what} first")),
            _ => (
                Code::HostNotGranted,
                format!("hostOwners does not give {what} to the namespace {namespace}"),
            ),
        };
        let cause = format!("{why}, so nothing of this {} is served there", object.kind);
        Diagnostic::new(severity, code, field, cause, self.how_to_share(host, namespace))
    }

    /// Says which entry of `hostOwners` lets the namespace use the host beside its owners.
    fn how_to_share(&self, host: &str, namespace: &str) -> String {
        if !is_listable(host) {
            return "hostOwners cannot list such a name, so write each host in full".into();
        }
        let owners = match self.draft.table.owners.grants.of(host) {
            Some(grant) => grant.namespaces(),
            None => self
                .draft
                .table
                .owners
                .claims
                .get(host)
                .map(|owner| &**owner)
                .into_iter()
                .collect(),
        };
        let namespaces = owners.into_iter().chain([namespace]).map(String::from).collect();
        let entry = HostOwnersEntry {
            hosts: vec![host.into()],
            namespaces,
        };
        let fix = format!(
            "to share it, add {entry} to hostOwners in the ProxyConfig {}",
            self.own_config()
        );
        if host.starts_with('*') {
            return format!(
                "{fix}, but only along with the entries that `tidegate check` prints, since a wildcard there takes \
                 every host under it from other namespaces"
            );
        }
        fix
    }

    /// The warning for a host without a certificate, which ingress-nginx would have served with that of another
    /// namespace's wildcard host.
    pub(super) fn withheld_wildcard_certificate(&self, host: &str) -> Option<Diagnostic> {
        let wildcard = self.draft.table.hosts.get(wildcard_above(host)?.as_str())?;
        let lender = wildcard
            .certificate_giver()
            .filter(|lender| !self.draft.table.owners.admits(host, lender))?;
        let cause = format!(
            "host {host:?} has no certificate and no redirect to HTTPS, since that of {:?} is the namespace {lender}'s",
            wildcard.name
        );
        let fix = format!("add a tls entry for the host; or, {}", self.how_to_share(host, lender));
        Some(Diagnostic::warning(Code::AffectedByNeighbour, "spec.tls", cause, fix))
    }

    /// Whether a claim keeps some namespace that names the host out of it.
    pub fn is_contested(&self, host: &str) -> bool {
        let owners = &self.draft.table.owners;
        owners.grants.of(host).is_none()
            && self
                .namespaces_naming(host)
                .any(|namespace| !owners.admits(host, namespace))
    }

    /// The entries to add to `hostOwners` so that every namespace has each host that it uses.
    pub fn missing_host_owners(&self) -> Vec<HostOwnersEntry> {
        let of_routes = self.names_of_shared_routes();
        let of_ingresses = self.members.all().chain(self.alias_users.all()).map(|host| &**host);
        let hosts = of_ingresses.chain(of_routes.iter().map(String::as_str));
        let wildcard_aliases: Vec<_> = self
            .alias_users
            .all()
            .map(|name| &**name)
            .filter(|name| name.contains('*'))
            .collect();
        let users: BTreeMap<&str, _> = hosts
            .map(|host| (host, self.namespaces_using(host, &wildcard_aliases)))
            .collect();
        let owners = &self.draft.table.owners;
        let mut grants = Grants::clone(&owners.grants);
        let mut added: BTreeMap<BTreeSet<String>, Vec<String>> = BTreeMap::new();
        // An entry for a wildcard covers every host under it, so those are looked at after it.
        let mut in_order: Vec<_> = users.iter().collect();
        in_order.sort_by_key(|(host, _)| (!host.starts_with('*'), host.matches('.').count()));
        for (host, users) in in_order.into_iter().filter(|(host, _)| is_listable(host)) {
            let owner = owners.claims.get(*host).map(|owner| &**owner);
            let is_covered = match grants.of(host) {
                Some(grant) if owners.grants.of(host).is_some() => users.iter().all(|user| grant.admits(user)),
                // A new wildcard entry would open the host to namespaces that do not use it.
                Some(grant) => grant.namespaces() == *users,
                None => users.len() <= 1 && users.iter().all(|user| owner.is_none_or(|owner| owner == *user)),
            };
            if !is_covered {
                let present = owners
                    .grants
                    .of(host)
                    .map_or_else(|| owner.into_iter().collect(), Grant::namespaces);
                let namespaces: BTreeSet<_> = present.union(users).map(|name| (*name).to_owned()).collect();
                grants.add(host, Arc::new(namespaces.clone()));
                added.entry(namespaces).or_default().push(host.to_string());
            }
        }
        added
            .into_iter()
            .map(|(namespaces, hosts)| HostOwnersEntry { hosts, namespaces })
            .collect()
    }

    /// The namespaces that name the host, the one whose wildcard host lends it a certificate, and those whose
    /// wildcard aliases take names from it.
    fn namespaces_using(&self, host: &str, wildcard_aliases: &[&str]) -> BTreeSet<&str> {
        let certificate_namespace = |host: &str| {
            let live = self
                .members
                .dependents(host)
                .filter_map(|key| self.ingresses.get(key)?.live.as_ref());
            let offering = live.filter(|parsed| parsed.certificates.iter().any(|(name, _)| **name == *host));
            offering
                .min_by_key(|parsed| parsed.age())
                .map(|parsed| parsed.key.namespace.as_str())
        };
        let lender = match certificate_namespace(host) {
            Some(_) => None,
            None => wildcard_above(host).and_then(|above| certificate_namespace(&above)),
        };
        let overlapping = wildcard_aliases
            .iter()
            .filter(|alias| self.members.contains(host) && overlaps(alias, host));
        let takers = overlapping.flat_map(|alias| self.alias_users.dependents(*alias));
        self.namespaces_naming(host)
            .chain(takers.map(|key| key.namespace.as_str()))
            .chain(lender)
            .collect()
    }
}

/// Whether a wildcard alias, such as `*.com` or `shop.*`, matches some name that a wildcard host stands for.
fn overlaps(alias: &str, host: &str) -> bool {
    let Some(parent) = host.strip_prefix("*.") else {
        return false;
    };
    if let Some(suffix) = alias.strip_prefix('*') {
        return host.ends_with(suffix);
    }
    let after_first_label = alias.strip_suffix('*').and_then(|prefix| prefix.split_once('.'));
    after_first_label.is_some_and(|(_, start)| parent.starts_with(start))
}
