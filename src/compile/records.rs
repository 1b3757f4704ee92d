//! Taking in the cluster's records, and saying how they should change.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;

use super::state::Compiler;
use super::state::host_records::{RecordedHosts, write_hosts};
use super::state::packed::PackedIngress;
use super::state::records::{Record, write_version};
use super::{RecordChange, RecordId, Registry};
use crate::base::object::ObjectRef;
use crate::references::key_of;

impl Compiler {
    /// Takes in the ConfigMap of a record, or its deletion.
    pub(super) fn set_record(&mut self, name: String, map: Option<&ConfigMap>) {
        let record = map.and_then(Record::read);
        let id = record.as_ref().map(|record| match record {
            Record::Claims(namespace, _) => RecordId::Claims(namespace.clone()),
            Record::Version(ingress) => RecordId::Version(key_of(&**ingress)),
            Record::Ports(_) => RecordId::Ports,
        });
        let before = self.records.ids.remove(&name);
        if before != id
            && let Some(before) = before
        {
            self.store_record(before, None);
        }
        if let Some(id) = id {
            self.records.ids.insert(name, id.clone());
            self.store_record(id, record);
        }
    }

    fn store_record(&mut self, id: RecordId, record: Option<Record>) {
        match &id {
            RecordId::Claims(namespace) => {
                let before = self.records.claims.remove(namespace).unwrap_or_default();
                if let Some(Record::Claims(_, hosts)) = record {
                    self.follow_record(namespace, &before, &hosts);
                    self.records.claims.insert(namespace.clone(), hosts);
                } else {
                    self.follow_record(namespace, &before, &RecordedHosts::default());
                }
            }
            RecordId::Version(key) => {
                match record {
                    Some(Record::Version(ingress)) => {
                        self.records.versions.insert(key.clone(), PackedIngress::new(&ingress))
                    }
                    _ => self.records.versions.remove(key),
                };
                if self.ingresses.contains_key(key) {
                    self.dirty.objects.insert(ObjectRef::ingress(key));
                }
            }
            // A ledger that is deleted stays in use, and the leader writes it again.
            RecordId::Ports => {
                if let Some(Record::Ports(ledger)) = record {
                    self.gateway_api.ledger = ledger;
                    self.dirty.gateway_api.sockets = true;
                }
            }
        }
        self.changed.records.insert(id);
    }

    pub fn has_record(&self, id: &RecordId) -> bool {
        self.records.ids.values().any(|each| each == id)
    }

    /// Every record that the cluster has or should have.
    pub fn record_ids(&self) -> BTreeSet<RecordId> {
        let claims = self
            .claims
            .namespaces()
            .map(|namespace| RecordId::Claims(namespace.clone()));
        let edited = self
            .ingresses
            .iter()
            .filter(|(_, entry)| entry.version_to_keep().is_some());
        let versions = edited.map(|(key, _)| RecordId::Version(key.clone()));
        claims
            .chain(versions)
            .chain(self.records.ids.values().cloned())
            .collect()
    }

    /// What would make the cluster's record say what this replica knows. `None` when it does, and before the
    /// first snapshot, when the replica does not know yet.
    pub fn record_change(&self, id: &RecordId, registry: &Registry) -> Option<RecordChange> {
        if !self.published {
            return None;
        }
        let delete = |is_stored: bool| {
            if is_stored {
                Some(RecordChange::Delete(registry.name(id)))
            } else {
                None
            }
        };
        let data = match id {
            RecordId::Claims(namespace) => {
                let stored = self.records.claims(namespace);
                let Some(hosts) = self
                    .claims
                    .by_namespace
                    .get(namespace)
                    .filter(|hosts| !hosts.is_empty())
                else {
                    return delete(stored.is_some());
                };
                let text = write_hosts(namespace, hosts);
                if stored.is_some_and(|stored| stored.text == text) {
                    return None;
                }
                [("namespace".into(), namespace.clone()), ("hosts".into(), text)].into()
            }
            RecordId::Version(key) => {
                let stored = self.records.version(key);
                let Some(version) = self.ingresses.get(key).and_then(|entry| entry.version_to_keep()) else {
                    return delete(stored.is_some());
                };
                if stored.is_some_and(|stored| stored.means_the_same_as(version)) {
                    return None;
                }
                [("ingress".into(), write_version(&version.unpack())?)].into()
            }
            // It must never be written from an outdated copy, so it has a writer of its own.
            RecordId::Ports => return None,
        };
        Some(RecordChange::Write(registry.config_map(id, data)))
    }
}
