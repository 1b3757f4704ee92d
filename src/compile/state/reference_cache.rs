//! The referenced Secrets and ConfigMaps, and who needs each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::base::index::Index;
use crate::base::object::ObjectRef;
use crate::references;
use crate::references::{Contents, Lookup, Reference};

/// The references that the source should begin or cease to follow.
#[derive(Default)]
pub struct FetchPlan {
    /// The ones to fetch, and then to keep current.
    pub fetch: Vec<Reference>,
    /// The ones that nothing needs any more.
    pub forget: Vec<Reference>,
}

/// Holds the Secrets and ConfigMaps that some object refers to, and tracks the ones still to come.
#[derive(Default)]
pub struct ReferenceCache {
    /// Whether every object is given unasked, so that one that is not here is missing.
    complete: bool,
    /// The contents of each reference. `None` is known to be missing.
    answers: HashMap<Reference, Option<Arc<Contents>>>,
    asked: HashSet<Reference>,
    /// Asked for and not answered, with the error once its source has found it unreadable.
    pending: BTreeMap<Reference, Option<String>>,
    pub users: Index<Reference, ObjectRef>,
    /// The references whose users have changed since the last fetch plan.
    touched: BTreeSet<Reference>,
}

impl references::Resolver for ReferenceCache {
    fn look_up(&self, reference: &Reference) -> Lookup {
        match self.answers.get(reference) {
            Some(Some(contents)) => Lookup::Found(contents.clone()),
            None if !self.complete => self
                .error(reference)
                .map_or(Lookup::Unknown, |error| Lookup::Unreadable(error.into())),
            _ => Lookup::Missing,
        }
    }
}

impl ReferenceCache {
    pub fn new(complete: bool) -> Self {
        Self {
            complete,
            ..Self::default()
        }
    }

    /// Stores a reference's data, or that it is missing. Returns whether that changed anything.
    pub fn answer(&mut self, reference: &Reference, data: Option<BTreeMap<String, Vec<u8>>>) -> bool {
        let held = self
            .answers
            .get(reference)
            .map(|contents| contents.as_ref().map(|contents| &contents.data));
        if held == Some(data.as_ref()) || !(self.complete || self.asked.contains(reference)) {
            return false;
        }
        self.pending.remove(reference);
        self.answers.insert(
            reference.clone(),
            data.map(|data| Arc::new(Contents::new(reference.key().clone(), data))),
        );
        true
    }

    /// Notes that a fetch failed, and returns whether that is its first failure. A value that is already held stays.
    pub fn fail(&mut self, reference: &Reference, error: String) -> bool {
        let Some(last_error) = self.pending.get_mut(reference) else {
            return false;
        };
        let is_first = last_error.is_none();
        *last_error = Some(error);
        is_first
    }

    fn error(&self, reference: &Reference) -> Option<&str> {
        self.pending.get(reference)?.as_deref()
    }

    /// A reference whose answer is still to come, and that has not been found unreadable.
    pub fn first_awaited(&self) -> Option<&Reference> {
        self.pending
            .iter()
            .find(|(_, error)| error.is_none())
            .map(|(reference, _)| reference)
    }

    /// Notes that `user` needs the references `now` in place of those `before`.
    pub fn replace_needs(&mut self, user: &ObjectRef, before: &[Reference], now: &[Reference]) {
        for reference in before {
            self.users.remove(reference, user);
        }
        for reference in now {
            self.users.add(reference.clone(), user);
        }
        self.touched.extend(before.iter().chain(now).cloned());
    }

    /// Says which references have become needed or unneeded since the last call, and drops the unneeded ones.
    pub fn take_fetch_plan(&mut self) -> FetchPlan {
        let mut plan = FetchPlan::default();
        let touched = std::mem::take(&mut self.touched);
        if self.complete {
            return plan;
        }
        for reference in touched {
            if !self.users.contains(&reference) {
                self.answers.remove(&reference);
                self.pending.remove(&reference);
                if self.asked.remove(&reference) {
                    plan.forget.push(reference);
                }
            } else if self.asked.insert(reference.clone()) {
                self.pending.insert(reference.clone(), None);
                plan.fetch.push(reference);
            }
        }
        plan
    }
}

pub fn secret_data(secret: Secret) -> BTreeMap<String, Vec<u8>> {
    let data = secret.data.into_iter().flatten().map(|(name, value)| (name, value.0));
    data.chain(
        secret
            .string_data
            .into_iter()
            .flatten()
            .map(|(name, text)| (name, text.into_bytes())),
    )
    .collect()
}

pub fn config_map_data(map: ConfigMap) -> BTreeMap<String, Vec<u8>> {
    map.data
        .into_iter()
        .flatten()
        .map(|(name, text)| (name, text.into_bytes()))
        .collect()
}
