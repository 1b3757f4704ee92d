//! Values of settings, and their precedence.

use std::collections::BTreeMap;

use super::declaration::{AnyValue, Entry, Kind, Setting};

/// What one source says: flags, a `ProxyConfig` or an Ingress's annotations.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<&'static str, AnyValue>);

impl Values {
    pub fn insert(&mut self, entry: &dyn Entry, value: AnyValue) {
        self.0.insert(entry.declaration().key, value);
    }

    pub fn set_text(&mut self, entry: &dyn Entry, text: &str) -> Result<(), String> {
        self.insert(entry, entry.parse(text)?);
        Ok(())
    }

    pub fn get<K: Kind>(&self, setting: &Setting<K>) -> Option<&K::Value> {
        self.0.get(setting.declaration.key)?.downcast_ref()
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// These values, and those of `below` where these are silent.
    pub fn over(&self, below: &Self) -> Self {
        Self(below.0.iter().chain(&self.0).map(|(key, value)| (*key, value.clone())).collect())
    }
}

/// The settings in force: an annotation, else a field, else the default.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub annotations: &'a Values,
    pub fields: &'a Values,
}

impl<'a> Settings<'a> {
    pub fn global(fields: &'a Values) -> Self {
        static NONE: Values = Values(BTreeMap::new());
        Self { annotations: &NONE, fields }
    }

    /// `None` when it is not set and has no default.
    pub fn get<K: Kind>(&self, setting: &'static Setting<K>) -> Option<&'a K::Value> {
        self.annotations.get(setting).or_else(|| self.fields.get(setting)).or_else(|| setting.default_value())
    }

    pub fn value<K: Kind<Value: Default>>(&self, setting: &'static Setting<K>) -> K::Value {
        self.get(setting).cloned().unwrap_or_default()
    }
}
