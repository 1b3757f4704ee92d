//! The name of a Kubernetes object.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use super::intern::Interner;

/// A namespace and a name. The namespace is empty for a cluster-scoped object.
///
/// An object's key is in a dozen maps, so equal keys share their text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<Names>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Names {
    pub namespace: String,
    pub name: String,
}

impl Default for Key {
    fn default() -> Self {
        static EMPTY: LazyLock<Key> = LazyLock::new(|| Key::new("", ""));
        EMPTY.clone()
    }
}

impl Deref for Key {
    type Target = Names;

    fn deref(&self) -> &Names {
        &self.0
    }
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        static KEYS: LazyLock<Interner<Names>> = LazyLock::new(Interner::default);
        Self(KEYS.get(Names {
            namespace: namespace.into(),
            name: name.into(),
        }))
    }

    pub fn cluster_scoped(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// Reads `namespace/name`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_name = |part: &str| {
            (1..=253).contains(&part.len())
                && part
                    .bytes()
                    .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(Self::new(namespace, name)),
            _ => Err(format!("{text:?} is not namespace/name")),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}
