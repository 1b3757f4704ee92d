//! Values of settings, and their precedence.

use super::declaration::{AnyValue, Entry, Kind, Setting};

/// The values that one source sets: flags, a `ProxyConfig` or an Ingress's annotations. They are sorted by key.
#[derive(Clone, Default)]
pub struct Values(Vec<(&'static str, AnyValue)>);

impl Values {
    pub fn insert(&mut self, entry: &dyn Entry, value: AnyValue) {
        self.insert_by_key(entry.declaration().key, value);
    }

    fn insert_by_key(&mut self, key: &'static str, value: AnyValue) {
        match self.search(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => {
                // Most Ingresses have one or two annotations, so there is no spare room.
                self.0.reserve_exact(1);
                self.0.insert(at, (key, value));
            }
        }
    }

    /// Returns the index of `key`, or else the index at which it would be inserted.
    fn search(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(key, _)| key)
    }

    /// Parses `text` in ingress-nginx's spelling, and stores it as the value of `entry`.
    pub fn set_text(&mut self, entry: &dyn Entry, text: &str) -> Result<(), String> {
        self.insert(entry, entry.parse(text)?);
        Ok(())
    }

    /// Takes over the value that `other` has for a key, if it has one.
    pub fn copy_from(&mut self, other: &Self, key: &'static str) {
        if let Ok(at) = other.search(key) {
            self.insert_by_key(key, other.0[at].1.clone());
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(each, _)| *each != key);
    }

    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(key, _)| *key)
    }

    pub fn get<K: Kind>(&self, setting: &Setting<K>) -> Option<&K::Value> {
        let index = self.search(setting.declaration.key).ok()?;
        self.0[index].1.downcast_ref()
    }

    pub fn has(&self, key: &str) -> bool {
        self.search(key).is_ok()
    }

    /// Whether the setting is set to something other than false, zero or blank text.
    pub fn is_on(&self, key: &str) -> bool {
        self.search(key).is_ok_and(|at| {
            let value = &self.0[at].1;
            value.downcast_ref() != Some(&false)
                && value.downcast_ref() != Some(&0_u64)
                && value
                    .downcast_ref::<String>()
                    .is_none_or(|text| !text.trim().is_empty())
        })
    }

    /// Returns these values, with those of `below` for the settings that these do not set.
    pub fn over(&self, below: &Self) -> Self {
        let mut all = below.clone();
        for (key, value) in &self.0 {
            all.insert_by_key(key, value.clone());
        }
        all
    }
}

/// The settings in force: an annotation, else a field, else the default.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub annotations: &'a Values,
    pub fields: &'a Values,
}

impl<'a> Settings<'a> {
    /// Returns the settings in force where no Ingress is involved, and so no annotation.
    pub fn global(fields: &'a Values) -> Self {
        static NONE: Values = Values(Vec::new());
        Self {
            annotations: &NONE,
            fields,
        }
    }

    /// Returns the value in force, or `None` if the setting is not set and has no default.
    pub fn get<K: Kind>(&self, setting: &'static Setting<K>) -> Option<&'a K::Value> {
        self.annotations
            .get(setting)
            .or_else(|| self.fields.get(setting))
            .or_else(|| setting.default_value())
    }

    /// Returns a copy of the value in force, or its type's default if there is none.
    pub fn value<K: Kind<Value: Default>>(&self, setting: &'static Setting<K>) -> K::Value {
        self.get(setting).cloned().unwrap_or_default()
    }
}
