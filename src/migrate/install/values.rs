//! The old chart's values on their way into tidegate's. A path has slashes between its keys.

use serde_json::{Value as Json, json};

use crate::migrate::nginx::is_empty;

pub struct Conversion {
    old: Json,
    new: Json,
    /// The paths of the old values that have been carried over.
    pub taken: Vec<String>,
}

impl Conversion {
    pub fn new(old: Json) -> Self {
        Self {
            old,
            new: json!({}),
            taken: Vec::new(),
        }
    }

    /// Takes an old value out. An empty one is as good as none, and gives null.
    pub fn take(&mut self, path: &str) -> Json {
        let (parent, key) = path
            .rsplit_once('/')
            .map_or((String::new(), path), |(parent, key)| (format!("/{parent}"), key));
        let taken = self
            .old
            .pointer_mut(&parent)
            .and_then(Json::as_object_mut)
            .and_then(|map| map.remove(key));
        let Some(value) = taken.filter(|value| !is_empty(value)) else {
            return Json::Null;
        };
        self.taken.push(path.into());
        value
    }

    /// Sets a new value, unless it is empty.
    pub fn set(&mut self, path: &str, value: Json) {
        if !is_empty(&value) {
            *self.place(path) = value;
        }
    }

    /// Makes Helm drop the chart's default.
    pub fn unset(&mut self, path: &str) {
        *self.place(path) = Json::Null;
    }

    fn place(&mut self, path: &str) -> &mut Json {
        let mut place = &mut self.new;
        for key in path.split('/') {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[key];
        }
        place
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        let value = self.take(from);
        self.set(to, value);
    }

    /// Carries the keys, with spaces between, from one section to another. An empty `to` is the top.
    pub fn section(&mut self, from: &str, to: &str, keys: &str) {
        for key in keys.split_whitespace() {
            self.rename(&format!("{from}/{key}"), format!("{to}/{key}").trim_start_matches('/'));
        }
    }

    pub fn old_value(&self, path: &str) -> &Json {
        self.old.pointer(&format!("/{path}")).unwrap_or(&Json::Null)
    }

    pub fn new_value(&self, path: &str) -> &Json {
        self.new.pointer(&format!("/{path}")).unwrap_or(&Json::Null)
    }

    /// The old values that nothing has taken.
    pub fn rest(&self) -> &Json {
        &self.old
    }

    pub fn finish(self) -> Json {
        self.new
    }
}
