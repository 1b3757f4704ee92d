//! The referenced Secrets and ConfigMaps, and who needs each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::index::Index;
use super::{Census, Key, Kind, Reference};
use crate::ingress::references::{self, Contents, Lookup};

/// A passing fault must not start a replica with closed routes, and a lasting one must not keep it from all others.
const FAILURES_AT_START: u32 = 4;

#[derive(Default)]
pub struct Wants {
    /// To fetch, and then to keep current.
    pub fetch: Vec<Reference>,
    pub forget: Vec<Reference>,
}

#[derive(Default)]
pub struct Library {
    /// Every object is given unasked, so one that is not here is missing.
    complete: bool,
    /// `None` is known to be missing.
    answers: HashMap<Reference, Option<Arc<Contents>>>,
    asked: HashSet<Reference>,
    /// Asked for and not answered, with the first error and the number of failures.
    open: BTreeMap<Reference, (Option<String>, u32)>,
    pub users: Index<Reference>,
    touched: BTreeSet<Reference>,
    pub censuses: HashMap<Kind, Arc<Census>>,
}

/// The library as the webhook sees it: what was never fetched is missing if its kind's census lacks it.
pub struct Unfetched<'a>(pub &'a Library);

impl references::Library for Unfetched<'_> {
    fn look_up(&self, reference: &Reference) -> Lookup {
        let is_absent = || self.0.censuses.get(&Kind::of(reference)).is_some_and(|census| census.lacks(reference));
        match self.0.look_up(reference) {
            Lookup::Unknown if is_absent() => Lookup::Missing,
            known => known,
        }
    }
}

impl references::Library for Library {
    fn look_up(&self, reference: &Reference) -> Lookup {
        match self.answers.get(reference) {
            Some(Some(contents)) => Lookup::Found(contents.clone()),
            None if !self.complete => {
                self.error(reference).map_or(Lookup::Unknown, |error| Lookup::Unreadable(error.into()))
            }
            _ => Lookup::Missing,
        }
    }
}

impl Library {
    pub fn new(complete: bool) -> Self {
        Self { complete, ..Self::default() }
    }

    /// Returns whether that is news.
    pub fn answer(&mut self, reference: &Reference, data: Option<BTreeMap<String, Vec<u8>>>) -> bool {
        let held = self.answers.get(reference).map(|contents| contents.as_ref().map(|contents| &contents.data));
        if held == Some(data.as_ref()) || !(self.complete || self.asked.contains(reference)) {
            return false;
        }
        self.open.remove(reference);
        self.answers.insert(reference.clone(), data.map(|data| Arc::new(Contents::new(reference.key().clone(), data))));
        true
    }

    /// Returns whether that is news. A value that is already held stays.
    pub fn fail(&mut self, reference: &Reference, error: String) -> bool {
        self.open.get_mut(reference).is_some_and(|(first, failures)| {
            first.get_or_insert(error);
            *failures += 1;
            *failures == 1
        })
    }

    pub fn error(&self, reference: &Reference) -> Option<&str> {
        self.open.get(reference)?.0.as_deref()
    }

    /// One that the first snapshot still waits for.
    pub fn first_open(&self) -> Option<&Reference> {
        self.open.iter().find(|(_, (_, failures))| *failures < FAILURES_AT_START).map(|(reference, _)| reference)
    }

    /// Some answer is still to come, and has not failed yet.
    pub fn waiting(&self) -> bool {
        self.open.values().any(|(_, failures)| *failures == 0)
    }

    pub fn replace_needs(&mut self, user: &Key, before: &[Reference], now: &[Reference]) {
        before.iter().for_each(|reference| self.users.remove(reference, user));
        now.iter().for_each(|reference| self.users.add(reference.clone(), user));
        self.touched.extend(before.iter().chain(now).cloned());
    }

    pub fn take_wants(&mut self) -> Wants {
        let mut wants = Wants::default();
        for reference in std::mem::take(&mut self.touched).into_iter().filter(|_| !self.complete) {
            if !self.users.contains(&reference) {
                self.answers.remove(&reference);
                self.open.remove(&reference);
                wants.forget.extend(self.asked.take(&reference));
            } else if self.asked.insert(reference.clone()) {
                self.open.insert(reference.clone(), (None, 0));
                wants.fetch.push(reference);
            }
        }
        wants
    }
}

pub fn secret_data(secret: Secret) -> BTreeMap<String, Vec<u8>> {
    let data = secret.data.into_iter().flatten().map(|(name, value)| (name, value.0));
    data.chain(secret.string_data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()))).collect()
}

pub fn config_map_data(map: ConfigMap) -> BTreeMap<String, Vec<u8>> {
    map.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes())).collect()
}
