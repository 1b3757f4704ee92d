//! A worker's mirrored requests in flight, shared out so that one dead mirror cannot starve the others.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use crate::model::key::Key;

const SHARED_PLACES: usize = 512;
/// An Ingress has these whatever the others hold.
const OWN_PLACES: usize = 16;

#[derive(Default)]
pub struct Mirrors {
    by_ingress: RefCell<HashMap<Key, usize>>,
    total: Cell<usize>,
}

pub struct Place {
    mirrors: Rc<Mirrors>,
    ingress: Key,
}

impl Mirrors {
    /// Past its own places, an Ingress may hold only as many as it leaves free.
    pub fn admit(self: &Rc<Self>, ingress: Key) -> Option<Place> {
        let mut by_ingress = self.by_ingress.borrow_mut();
        let held = by_ingress.entry(ingress.clone()).or_default();
        if *held >= OWN_PLACES.max(SHARED_PLACES.saturating_sub(self.total.get())) {
            return None;
        }
        *held += 1;
        self.total.update(|total| total + 1);
        Some(Place { mirrors: self.clone(), ingress })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.mirrors.total.update(|total| total - 1);
        let mut by_ingress = self.mirrors.by_ingress.borrow_mut();
        match by_ingress.get_mut(&self.ingress) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(by_ingress.remove(&self.ingress)),
        }
    }
}
