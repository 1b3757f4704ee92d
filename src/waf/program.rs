//! The rules that a route asks for, before they are loaded.

/// One part of a program's rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The base configuration, `modsecurity.conf`.
    Base,
    /// The OWASP Core Rule Set.
    CoreRules,
    /// The `ProxyConfig`'s rules, as they are written.
    Trusted(String),
    /// An Ingress's rules, after [`confine`](super::confine()).
    Confined(String),
}

/// All the rules of one route. As in nginx, a location's rules run before the global ones, and its settings beat
/// theirs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub own: Vec<Source>,
    pub global: Vec<Source>,
}

impl Program {
    pub(super) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.own.iter().chain(&self.global)
    }

    /// The Ingress's own rules.
    pub(super) fn confined(&self) -> Option<&str> {
        self.own.iter().find_map(|source| match source {
            Source::Confined(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub(super) fn has_core_rules(&self) -> bool {
        self.sources().any(|source| match source {
            Source::Trusted(text) | Source::Confined(text) => text.contains("owasp-modsecurity-crs"),
            other => *other == Source::CoreRules,
        })
    }
}
