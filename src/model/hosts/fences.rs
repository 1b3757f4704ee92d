//! Fences close the paths of a refused Ingress that has a guard, so that no broader route serves them without it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::router::Matcher;
use crate::base::object::ObjectRef;
use crate::base::prefixes::Prefixes;
use crate::model::route::Route;

/// One closed path.
#[derive(Debug)]
pub struct Fence {
    pub matcher: Matcher,
    /// The refused object.
    pub owner: ObjectRef,
    /// The route that answers in place of the one that was found.
    pub closed: Arc<Route>,
}

/// A leading part of one host's list of fences. All the host's locations share the list, which has the strongest first.
#[derive(Clone, Debug, Default)]
pub struct Fences {
    all: Option<Arc<List>>,
    count: usize,
}

#[derive(Debug)]
struct List {
    fences: Vec<Fence>,
    /// Indexes into `fences`, by what each one's paths start with, in lower case.
    leads: Prefixes<Vec<usize>>,
}

impl Fences {
    pub fn new(fences: Vec<Fence>) -> Self {
        if fences.is_empty() {
            return Self::default();
        }
        let lead = |fence: &Fence| match &fence.matcher {
            Matcher::Exact(path) | Matcher::Prefix(path) => path.as_bytes().to_ascii_lowercase().into(),
            Matcher::Regex(pattern) => pattern.lead().into(),
        };
        let leads = Prefixes::of_places(fences.iter().map(lead));
        Self {
            count: fences.len(),
            all: Some(Arc::new(List { fences, leads })),
        }
    }

    /// The first `count` of these fences, sharing their list.
    pub fn first(&self, count: usize) -> Self {
        Self {
            all: self.all.clone(),
            count: count.min(self.count),
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fence> {
        self.all.iter().flat_map(|all| &all.fences).take(self.count)
    }

    /// The fences that may match a path, strongest first. The path is in lower case.
    pub fn near(&self, path: &[u8]) -> impl Iterator<Item = &Fence> + use<'_> {
        let near = self.all.iter().flat_map(|all| all.leads.of(path)).flatten();
        let mut places: SmallVec<[usize; 4]> = near.copied().filter(|at| *at < self.count).collect();
        places.sort_unstable();
        places.into_iter().filter_map(|at| self.all.as_ref()?.fences.get(at))
    }
}
