//! One RoutePolicy, in the form that the compiler holds.

use std::sync::Arc;

use super::groups;
use crate::base::attached::Attached;
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::gateway::standing::{Fault, Standing};
use crate::model::route::firewall::Firewall;
use crate::settings::Values;
use crate::waf::Load;

/// The most policies that target one object, with all its sections. Each is compared with the others.
pub const MAX_POLICIES: usize = 128;

/// What closes an object that has more.
pub fn too_many(target: &ObjectRef, field: &str) -> Fault {
    let cause = format!("more than {MAX_POLICIES} policies target {target}");
    Fault::new("Invalid", Code::NotAllowed, field, cause, "merge some")
}

/// A policy as it was read.
#[derive(Default)]
pub struct Policy {
    pub key: Key,
    /// With a refusal, it closes all that it is attached to.
    pub standing: Standing,
    pub(super) values: Values,
    /// Its fields for a whole host, as they were written. Those that are not valid are here too.
    pub(super) host_wide: Vec<(&'static str, String)>,
    /// Whether its `configurationSnippet` may decide who gets in. It is then a guard, and could lift another.
    pub(super) has_deciding_snippet: bool,
    pub(super) firewall: Option<Arc<Firewall>>,
    /// While these are held, the same text is not tried again.
    pub firewall_rules: Option<Arc<Load>>,
    /// What routes have in use of the layers that end with this policy. Thousands of routes may share one.
    pub(super) prepared: Attached,
}

impl Policy {
    /// A policy that only closes what it is attached to.
    pub fn broken(key: &Key, fault: Fault) -> Self {
        let mut policy = Self {
            key: key.clone(),
            ..Self::default()
        };
        policy.standing.refusal = Some(fault);
        policy
    }

    /// Whether one of its settings takes the place of a less specific policy's setting.
    pub fn replaces(&self, key: &str) -> bool {
        self.values.keys().any(|own| groups::are_rivals(own, key))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.values.keys()
    }
}
