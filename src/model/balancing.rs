//! How a backend shares out requests: between itself and a canary, and among its endpoints.

use std::sync::Arc;

use super::backend::BackendKey;
use crate::base::pattern::Pattern;
use crate::script::template::Template;
use crate::script::variable::Variable;

/// The algorithm that picks an endpoint.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Balancing {
    #[default]
    RoundRobin,
    Ewma,
    /// Hashes a key. With a subset size, the key picks a subset, and the endpoint is picked at random within it.
    Hash {
        key: Template,
        subset: Option<usize>,
    },
}

/// The settings of the cookie that keeps a client with one endpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Affinity {
    /// Whether clients stay where they are when an endpoint is added.
    pub persistent: bool,
    pub change_on_failure: bool,
    pub name: String,
    pub path: Option<String>,
    pub domain: Option<String>,
    pub expires: Option<i64>,
    pub max_age: Option<i64>,
    pub secure: bool,
    pub same_site: Option<&'static str>,
    /// Whether `SameSite=None` is left out for browsers that would drop the cookie for it.
    pub spare_old_browsers: bool,
}

/// A weighted alternative to a backend.
#[derive(Clone, Debug, PartialEq)]
pub struct Canary {
    pub backend: BackendKey,
    pub rule: Arc<CanaryRule>,
    /// The canary's namespace, if it differs from the main backend's.
    pub other_namespace: Option<String>,
}

/// Which requests a canary takes: by header, by cookie, or `weight` out of `total`.
#[derive(Debug, PartialEq)]
pub struct CanaryRule {
    pub header: Option<(Variable, HeaderTest)>,
    pub cookie: Option<String>,
    pub weight: u64,
    pub total: u64,
    /// Whether the canary shares the main backend's affinity.
    pub sticky: bool,
}

/// How the value of a canary's header is tested.
#[derive(Debug, PartialEq)]
pub enum HeaderTest {
    AlwaysOrNever,
    Equals(String),
    Matches(Pattern),
}
