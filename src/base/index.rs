//! Which objects depend on what.

use std::borrow::Borrow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::key::Key;

pub struct Index<T, D = Key>(BTreeMap<T, Dependents<D>>);

/// Most things have one dependent, for which a set would take ten times the room.
struct Dependents<D> {
    least: D,
    #[expect(clippy::box_collection, reason = "it is a third of the size")]
    others: Option<Box<BTreeSet<D>>>,
}

impl<T, D> Default for Index<T, D> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone, D: Ord + Clone> Index<T, D> {
    pub fn add(&mut self, needed: T, dependent: &D) {
        match self.0.entry(needed) {
            Entry::Vacant(free) => {
                free.insert(Dependents {
                    least: dependent.clone(),
                    others: None,
                });
            }
            Entry::Occupied(taken) => {
                let Dependents { least, others } = taken.into_mut();
                if dependent < least {
                    others
                        .get_or_insert_default()
                        .insert(std::mem::replace(least, dependent.clone()));
                } else if dependent > least {
                    others.get_or_insert_default().insert(dependent.clone());
                }
            }
        }
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, needed: &Q, dependent: &D)
    where
        T: Borrow<Q>,
    {
        let Some(Dependents { least, others }) = self.0.get_mut(needed) else {
            return;
        };
        if dependent != least {
            if let Some(others) = others {
                others.remove(dependent);
            }
        } else if let Some(next) = others.as_mut().and_then(|others| others.pop_first()) {
            *least = next;
        } else {
            self.0.remove(needed);
        }
    }

    /// In order.
    pub fn dependents<Q: Ord + ?Sized>(&self, needed: &Q) -> impl DoubleEndedIterator<Item = &D> + use<'_, T, D, Q>
    where
        T: Borrow<Q>,
    {
        self.0
            .get(needed)
            .into_iter()
            .flat_map(|each| std::iter::once(&each.least).chain(each.others.as_deref().into_iter().flatten()))
    }

    pub fn contains<Q: Ord + ?Sized>(&self, needed: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.0.contains_key(needed)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    pub fn from(&self, first: T) -> impl Iterator<Item = &T> {
        self.0.range(first..).map(|(needed, _)| needed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_set_of_pairs_would() {
        let (mut random, mut index, mut pairs) = (fastrand::Rng::with_seed(1), Index::default(), BTreeSet::new());
        for _ in 0..2000 {
            let (needed, dependent) = (random.u8(..3), random.u8(..4));
            if random.bool() {
                index.add(needed, &dependent);
                pairs.insert((needed, dependent));
            } else {
                index.remove(&needed, &dependent);
                pairs.remove(&(needed, dependent));
            }
            let held = index
                .all()
                .flat_map(|needed| index.dependents(needed).map(|each| (*needed, *each)));
            assert!(held.eq(pairs.iter().copied()));
            assert_eq!(index.contains(&needed), pairs.iter().any(|pair| pair.0 == needed));
        }
    }
}
