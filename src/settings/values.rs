//! Values of settings, and their precedence.

use super::declaration::{AnyValue, Entry, Kind, Setting};

/// What one source says: flags, a `ProxyConfig` or an Ingress's annotations. Sorted by key.
#[derive(Clone, Default)]
pub struct Values(Vec<(&'static str, AnyValue)>);

impl Values {
    pub fn insert(&mut self, entry: &dyn Entry, value: AnyValue) {
        self.put(entry.declaration().key, value);
    }

    fn put(&mut self, key: &'static str, value: AnyValue) {
        match self.place(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key, value)),
        }
    }

    fn place(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(key, _)| key)
    }

    pub fn set_text(&mut self, entry: &dyn Entry, text: &str) -> Result<(), String> {
        self.insert(entry, entry.parse(text)?);
        Ok(())
    }

    pub fn get<K: Kind>(&self, setting: &Setting<K>) -> Option<&K::Value> {
        self.0[self.place(setting.declaration.key).ok()?].1.downcast_ref()
    }

    pub fn has(&self, key: &str) -> bool {
        self.place(key).is_ok()
    }

    /// It is set, and not to false, zero or empty text.
    pub fn is_on(&self, key: &str) -> bool {
        self.place(key).is_ok_and(|at| {
            let value = &self.0[at].1;
            value.downcast_ref() != Some(&false)
                && value.downcast_ref() != Some(&0_u64)
                && value.downcast_ref::<String>().is_none_or(|text| !text.trim().is_empty())
        })
    }

    /// These values, and those of `below` where these are silent.
    pub fn over(&self, below: &Self) -> Self {
        let mut all = below.clone();
        self.0.iter().for_each(|(key, value)| all.put(key, value.clone()));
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
    pub fn global(fields: &'a Values) -> Self {
        static NONE: Values = Values(Vec::new());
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
