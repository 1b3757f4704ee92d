//! Fits what tidegate has to say into a stored status. What others have written there stays, and in its place.

use super::api::status::{Condition, ListenerStatus, ParentStatus, Status};

/// The limits of the CRDs.
const MAX_PARENTS: usize = 32;
const MAX_ANCESTORS: usize = 16;
/// The types of condition that tidegate writes, and removes when they no longer apply.
const OWN_TYPES: [&str; 7] = [
    "Accepted",
    "Conflicted",
    "InsecureFrontendValidationMode",
    "OverlappingTLSConfig",
    "PartiallyInvalid",
    "Programmed",
    "ResolvedRefs",
];

pub struct Merger<'a> {
    pub controller: &'a str,
    /// The time for the conditions whose status changes.
    pub now: &'a str,
}

impl Merger<'_> {
    /// The status to store. It equals `stored` if there is nothing to write.
    pub fn status(&self, stored: &Status, ours: &Status) -> Status {
        Status {
            conditions: list(&stored.conditions, &ours.conditions, |stored, ours| {
                self.conditions(stored, ours)
            }),
            supported_features: list(&stored.supported_features, &ours.supported_features, |_, ours| {
                ours.into()
            }),
            addresses: list(&stored.addresses, &ours.addresses, |_, ours| ours.into()),
            listeners: list(&stored.listeners, &ours.listeners, |stored, ours| {
                self.listeners(stored, ours)
            }),
            attached_listener_sets: ours.attached_listener_sets.or(stored.attached_listener_sets),
            parents: list(&stored.parents, &ours.parents, |stored, ours| {
                self.entries(stored, ours, MAX_PARENTS)
            }),
            ancestors: list(&stored.ancestors, &ours.ancestors, |stored, ours| {
                self.entries(stored, ours, MAX_ANCESTORS)
            }),
        }
    }

    fn conditions(&self, stored: &[Condition], ours: &[Condition]) -> Vec<Condition> {
        let dated = |before: Option<&Condition>, now: &Condition| {
            let since = before
                .filter(|before| before.status == now.status)
                .and_then(|before| before.last_transition_time.clone());
            Condition {
                last_transition_time: Some(since.unwrap_or_else(|| self.now.into())),
                ..now.clone()
            }
        };
        in_place(
            stored,
            ours,
            |each| OWN_TYPES.contains(&&*each.kind),
            |a, b| a.kind == b.kind,
            dated,
        )
    }

    fn listeners(&self, stored: &[ListenerStatus], ours: &[ListenerStatus]) -> Vec<ListenerStatus> {
        let merged = |now: &ListenerStatus| {
            let before = stored.iter().find(|each| each.name == now.name);
            ListenerStatus {
                conditions: self.conditions(before.map_or(&[], |each| &each.conditions), &now.conditions),
                ..now.clone()
            }
        };
        ours.iter().map(merged).collect()
    }

    /// The entries of a route's parents, or of a policy's ancestors. New ones are left out where the list is full.
    fn entries(&self, stored: &[ParentStatus], ours: &[ParentStatus], most: usize) -> Vec<ParentStatus> {
        let is_for_same =
            |a: &ParentStatus, b: &ParentStatus| (&a.parent_ref, &a.ancestor_ref) == (&b.parent_ref, &b.ancestor_ref);
        let merged = |before: Option<&ParentStatus>, now: &ParentStatus| ParentStatus {
            conditions: self.conditions(before.map_or(&[], |each| &each.conditions), &now.conditions),
            ..now.clone()
        };
        let mut all = in_place(
            stored,
            ours,
            |each| each.controller_name == self.controller,
            is_for_same,
            merged,
        );
        all.truncate(most.max(stored.len()));
        all
    }
}

/// A list that tidegate has nothing to say of stays. So does an absent one where it would be empty.
fn list<T: Clone>(
    stored: &Option<Vec<T>>,
    ours: &Option<Vec<T>>,
    merge: impl Fn(&[T], &[T]) -> Vec<T>,
) -> Option<Vec<T>> {
    let Some(ours) = ours else { return stored.clone() };
    let merged = merge(stored.as_deref().unwrap_or_default(), ours);
    (stored.is_some() || !merged.is_empty()).then_some(merged)
}

/// Keeps the items of others, replaces or drops our own, and appends our new ones.
fn in_place<T: Clone>(
    stored: &[T],
    ours: &[T],
    is_ours: impl Fn(&T) -> bool,
    is_same: impl Fn(&T, &T) -> bool,
    merge: impl Fn(Option<&T>, &T) -> T,
) -> Vec<T> {
    let mut unplaced = Vec::from_iter(ours);
    let mut all = Vec::new();
    for before in stored {
        if !is_ours(before) {
            all.push(before.clone());
        } else if let Some(at) = unplaced.iter().position(|now| is_same(before, now)) {
            all.push(merge(Some(before), unplaced.remove(at)));
        }
    }
    all.extend(unplaced.into_iter().map(|now| merge(None, now)));
    all
}
