//! Finds all the keys that a text starts with, by one binary search.

/// An immutable map from byte strings to values, which is searched by prefix.
#[derive(Clone, Debug)]
pub struct Prefixes<T> {
    /// Sorted by key.
    entries: Box<[Entry<T>]>,
}

#[derive(Clone, Debug)]
struct Entry<T> {
    key: Box<[u8]>,
    /// The index of the entry whose key is the longest proper prefix of this one's.
    shorter: Option<usize>,
    value: T,
}

impl<T> Prefixes<T> {
    /// Builds the map. Of two pairs with equal keys, the first is kept.
    pub fn new(mut pairs: Vec<(Box<[u8]>, T)>) -> Self {
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, first| later.0 == first.0);
        let mut entries = Vec::with_capacity(pairs.len());
        for (key, value) in pairs {
            entries.push(Entry {
                shorter: longest_among(&entries, entries.len(), &key),
                key,
                value,
            });
        }
        Self {
            entries: entries.into(),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|entry| &entry.value)
    }

    /// The values whose keys `text` starts with, longest key first.
    pub fn of(&self, text: &[u8]) -> impl Iterator<Item = &T> + use<'_, T> {
        let places = std::iter::successors(longest(&self.entries, text), |at| self.entries[*at].shorter);
        places.map(|at| &self.entries[at].value)
    }

    /// The value whose key is `text` followed by the byte `last`.
    pub fn followed_by(&self, text: &[u8], last: u8) -> Option<&T> {
        let order = |entry: &Entry<T>| {
            let (start, rest) = entry.key.split_at(text.len().min(entry.key.len()));
            (start, rest).cmp(&(text, &[last]))
        };
        Some(&self.entries[self.entries.binary_search_by(order).ok()?].value)
    }
}

impl Prefixes<Vec<usize>> {
    /// Builds the map from each key to its places in a list of keys, in order.
    pub fn of_places(keys: impl IntoIterator<Item = Box<[u8]>>) -> Self {
        let mut pairs = Vec::from_iter(keys.into_iter().enumerate().map(|(place, key)| (key, vec![place])));
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, first| {
            let is_same = later.0 == first.0;
            if is_same {
                first.1.append(&mut later.1);
            }
            is_same
        });
        Self::new(pairs)
    }
}

/// The index of the longest key that `text` starts with. Such a key sorts before `text` and is a prefix of every key in
/// between, so it is on the `shorter` chain of the last key before `text`.
fn longest<T>(entries: &[Entry<T>], text: &[u8]) -> Option<usize> {
    longest_among(entries, entries.partition_point(|entry| *entry.key <= *text), text)
}

/// The same, where the first `count` keys are known to be those that sort before `text`.
fn longest_among<T>(entries: &[Entry<T>], count: usize, text: &[u8]) -> Option<usize> {
    let before = count.checked_sub(1);
    std::iter::successors(before, |at| entries[*at].shorter).find(|at| text.starts_with(&entries[*at].key))
}

impl<T> Default for Prefixes<T> {
    fn default() -> Self {
        Self {
            entries: Box::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || {
            (0..random.usize(..6))
                .map(|_| b"-/a"[random.usize(..3)])
                .collect::<Vec<u8>>()
        };
        for count in 0..100 {
            let keys: Vec<_> = (0..count).map(|_| text()).collect();
            let prefixes = Prefixes::new(keys.iter().map(|key| (key.as_slice().into(), key)).collect());
            for text in (0..50).map(|_| text()) {
                let scanned: BTreeSet<_> = keys.iter().filter(|key| text.starts_with(key)).collect();
                assert!(prefixes.of(&text).eq(scanned.iter().rev()), "{text:?} in {keys:?}");
                let folder = [&text[..], b"/"].concat();
                assert_eq!(
                    prefixes.followed_by(&text, b'/').copied(),
                    keys.iter().find(|key| **key == folder)
                );
            }
        }
    }
}
