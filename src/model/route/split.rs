//! How a route shares its requests among backends.

use smallvec::{SmallVec, smallvec};

use crate::model::backend::BackendKey;

/// Backends with weights. Each takes its weight's share of the requests, whether it has endpoints or not.
#[derive(Clone, Debug)]
pub struct Split(SmallVec<[Weighted; 1]>);

/// One entry of a split.
#[derive(Clone, Debug)]
pub struct Weighted {
    pub weight: u32,
    /// `None` stands for a reference that is not valid. Its share of the requests fails.
    pub backend: Option<BackendKey>,
}

impl Split {
    pub fn single(backend: BackendKey) -> Self {
        Self(smallvec![Weighted {
            weight: 1,
            backend: Some(backend)
        }])
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.0.iter().filter_map(|entry| entry.backend.as_ref())
    }

    /// The backend for one request, or `None` if its share has none. `draw` gives a number below its argument.
    pub fn choose(&self, draw: impl FnOnce(u64) -> u64) -> Option<&BackendKey> {
        let total = self.0.iter().map(|entry| u64::from(entry.weight)).sum();
        let mut drawn = if total > 1 { draw(total) } else { 0 };
        for entry in &self.0 {
            match drawn.checked_sub(entry.weight.into()) {
                Some(rest) => drawn = rest,
                None => return entry.backend.as_ref(),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::Key;

    /// The Service that each possible draw leads to.
    fn outcomes(entries: &[(u32, Option<&str>)]) -> Vec<Option<String>> {
        let entry = |(weight, name): &(u32, Option<&str>)| Weighted {
            weight: *weight,
            backend: name.map(|name| BackendKey::first_of(&Key::new("app", name))),
        };
        let split = Split(entries.iter().map(entry).collect());
        let total: u32 = entries.iter().map(|(weight, _)| weight).sum();
        (0..total.max(1))
            .map(|drawn| split.choose(|_| drawn.into()).map(|key| key.service.name.clone()))
            .collect()
    }

    #[test]
    fn each_entry_takes_exactly_its_share() {
        let named = |name: &str| Some(name.to_owned());
        let entries = [(2, Some("a")), (0, Some("unused")), (1, None), (1, Some("b"))];
        assert_eq!(outcomes(&entries), [named("a"), named("a"), None, named("b")]);
        assert_eq!(outcomes(&[(0, Some("unused")), (1, Some("a"))]), [named("a")]);
        assert_eq!(outcomes(&[(0, Some("unused"))]), [None]);
    }
}
