//! A worker's mirrored requests in flight, shared out so that one dead mirror cannot starve the others.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use crate::base::object::ObjectRef;

const SHARED_PLACES: usize = 512;
/// An Ingress has these whatever the others hold.
const OWN_PLACES: usize = 16;

/// The object that has the mirror, or `None` for a route of the proxy's own.
type Owner = Option<ObjectRef>;

#[derive(Default)]
pub struct Mirrors {
    by_owner: RefCell<HashMap<Owner, usize>>,
    total: Cell<usize>,
}

pub struct MirrorPermit {
    mirrors: Rc<Mirrors>,
    owner: Owner,
}

impl Mirrors {
    /// Takes a place for one mirrored request. Past its own places, an Ingress may hold only as many as it leaves free.
    pub fn admit(self: &Rc<Self>, owner: Owner) -> Option<MirrorPermit> {
        let mut by_owner = self.by_owner.borrow_mut();
        let held = by_owner.entry(owner.clone()).or_default();
        if *held >= OWN_PLACES.max(SHARED_PLACES.saturating_sub(self.total.get())) {
            return None;
        }
        *held += 1;
        self.total.update(|total| total + 1);
        Some(MirrorPermit {
            mirrors: self.clone(),
            owner,
        })
    }
}

impl Drop for MirrorPermit {
    fn drop(&mut self) {
        self.mirrors.total.update(|total| total - 1);
        let mut by_owner = self.mirrors.by_owner.borrow_mut();
        match by_owner.get_mut(&self.owner) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(by_owner.remove(&self.owner)),
        }
    }
}
