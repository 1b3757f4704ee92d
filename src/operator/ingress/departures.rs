//! Ingresses that left our class and may still show our address. The compiler has forgotten them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::networking::v1::Ingress;
use parking_lot::Mutex;

use crate::base::key::Key;
use crate::references::key_of;

#[derive(Default)]
pub struct Departures(Mutex<HashMap<Key, (Instant, Arc<Ingress>)>>);

impl Departures {
    pub fn record(&self, ingress: Arc<Ingress>) -> Key {
        let key = key_of(&*ingress);
        self.0.lock().insert(key.clone(), (Instant::now(), ingress));
        key
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Ingress>> {
        self.0.lock().get(key).map(|(_, ingress)| ingress.clone())
    }

    pub fn keys(&self) -> Vec<Key> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    pub fn forget_older(&self, age: Duration) {
        self.0.lock().retain(|_, (left, _)| left.elapsed() < age);
    }
}
