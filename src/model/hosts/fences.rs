//! Fences close the paths of a refused Ingress that has a guard, so that no broader route serves them without it.

use std::sync::Arc;

use super::router::Matcher;
use crate::base::object::ObjectRef;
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
    all: Option<Arc<[Fence]>>,
    count: usize,
}

impl Fences {
    pub fn new(all: Vec<Fence>) -> Self {
        Self {
            count: all.len(),
            all: if all.is_empty() { None } else { Some(all.into()) },
        }
    }

    /// The first `count` of these fences, sharing their list.
    pub fn first(&self, count: usize) -> Self {
        Self {
            all: self.all.clone(),
            count: count.min(self.count),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fence> {
        self.all.iter().flat_map(|all| all.iter()).take(self.count)
    }
}
