//! What one host of Ingresses is made of, and what about it no route can say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::diagnostic::{Severity, Verdict};
use crate::base::key::Key;
use crate::ingress::hosts::locations::regex_owner;
use crate::ingress::hosts::notes::Notes;
use crate::ingress::hosts::paths::{self, PathClaim};
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::aliases::Alias;
use crate::model::hosts::owners::Owners;
use crate::model::hosts::table::{CATCH_ALL, HostTable};
use crate::report::world::World;

pub struct Source {
    pub name: String,
    /// Those that may use the host, oldest first. Canaries and refused ones are among them.
    pub ingresses: Vec<Arc<ParsedIngress>>,
    /// Every Ingress that names it, even one of a namespace that may not.
    naming: Vec<Key>,
}

/// The hosts of all our Ingresses, by name.
pub fn all(world: &World) -> Vec<Source> {
    let mut naming = BTreeMap::<String, Vec<Key>>::new();
    for key in BTreeSet::from_iter(world.compiler.ingresses()) {
        for host in world.compiler.hosts_named_by(key) {
            naming.entry(host).or_default().push(key.clone());
        }
    }
    let source = |(name, naming): (String, _)| Source {
        ingresses: world.compiler.ingresses_of(&name),
        name,
        naming,
    };
    naming.into_iter().map(source).collect()
}

impl Source {
    /// The Ingresses whose paths are routes.
    pub fn members(&self) -> impl Iterator<Item = &ParsedIngress> {
        self.ingresses.iter().map(Arc::as_ref).filter(|each| each.makes_hosts())
    }

    /// An Ingress that names it and may not use it.
    pub fn stranger(&self) -> Option<&Key> {
        self.naming
            .iter()
            .find(|key| self.ingresses.iter().all(|each| each.key != **key))
    }

    /// Its paths, each with the Ingress that wins it.
    pub fn claims(&self) -> Vec<PathClaim<'_>> {
        paths::claims(&self.name, &Vec::from_iter(self.members()), &mut Notes::default())
    }

    /// Says which paths an older Ingress has taken from a younger one.
    pub fn lost_paths(&self) -> Vec<String> {
        let mut lost = Vec::new();
        let claims = self.claims();
        for member in self.members() {
            for rule in member.rules.paths_on(&self.name) {
                let winner = claims
                    .iter()
                    .find(|claim| claim.path == rule.path && claim.exact == rule.exact);
                lost.extend(winner.filter(|claim| claim.owner.key != member.key).map(|claim| {
                    let (loser, winner) = (&member.key, &claim.owner.key);
                    format!(
                        "path {:?} of Ingress {loser} belongs to the older {winner}; to go back, apply that one first",
                        claim.path
                    )
                }));
            }
        }
        lost
    }

    /// Its own name, and then the aliases and the www name that lead to it.
    pub fn names(&self, table: &HostTable) -> Vec<String> {
        let aliases = table
            .hosts
            .get(self.name.as_str())
            .into_iter()
            .flat_map(|host| &host.aliases);
        let aliases = aliases
            .filter_map(Alias::name)
            .filter(|alias| *table.host(alias).name == self.name);
        let www = self.members().find_map(|member| member.www_name_of(&self.name));
        let www =
            www.filter(|www| table.redirects.get(www.as_str()).is_some() && table.hosts.get(www.as_str()).is_none());
        let others = BTreeSet::from_iter(aliases.map(String::from).chain(www));
        [self.name.clone()]
            .into_iter()
            .chain(others.into_iter().filter(|each| *each != self.name))
            .collect()
    }

    /// The name for the host in the names of objects.
    pub fn label(&self) -> String {
        if self.name == CATCH_ALL {
            "any-host".into()
        } else {
            self.name.replace('*', "wildcard")
        }
    }

    /// Fails with the first reason why no route can stand for it.
    pub fn check(&self, world: &World, owners: &Owners) -> Result<(), String> {
        // An Ingress of a namespace that may not use the host serves nothing there, and has no say.
        let has_say = |key: &&Key| self.ingresses.is_empty() || owners.admits(&self.name, &key.namespace);
        for key in self.naming.iter().filter(has_say) {
            let Some(report) = world.compiler.ingress(key) else {
                continue;
            };
            if report.verdict >= Verdict::Closed {
                let state = if report.verdict == Verdict::Closed {
                    "closed"
                } else {
                    "refused"
                };
                let mut faults = report
                    .diagnostics
                    .iter()
                    .filter(|each| each.severity != Severity::Warning);
                let fault = faults.next().map(ToString::to_string).unwrap_or_default();
                return Err(format!("Ingress {key} is {state}: {fault}"));
            }
        }
        let oldest = self.members().next().ok_or("it has only canaries")?;
        let claims = self.claims();
        for member in self.members() {
            let key = &member.key;
            // It would change the host as soon as the older Ingress is deleted.
            let has_won = claims.iter().any(|claim| claim.owner.key == *key);
            let wants_regex = member
                .rules
                .paths_on(&self.name)
                .iter()
                .any(|rule| member.wants_regex(&rule.path));
            if (!has_won && (member.host.www_redirect || member.host.app_root.is_some()))
                || (wants_regex && regex_owner(&claims).is_none())
            {
                return Err(format!(
                    "Ingress {key} has lost its paths to an older one, and would change the host without that; remove it"
                ));
            }
            if world.compiler.class_config(key) != world.compiler.class_config(&oldest.key) {
                return Err(format!(
                    "the classes of Ingresses {} and {key} have different ProxyConfigs",
                    oldest.key
                ));
            }
            if member.host.passthrough {
                return Err(format!(
                    "Ingress {key} passes TLS through, and a TLSRoute has none of its guards; write one by hand"
                ));
            }
            let is_hostname = |alias: &Alias| alias.name().is_some_and(|name| !name.contains('*'));
            if !member.host.aliases.iter().all(is_hostname) {
                return Err(format!("the server-alias of Ingress {key} has a regex or a wildcard"));
            }
            if member.rules.paths_on(&self.name).iter().any(|rule| rule.mode.is_some()) {
                return Err(format!("Ingress {key} has the match modes of CCE"));
            }
        }
        Ok(())
    }
}
