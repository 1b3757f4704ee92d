//! What goes into the compiler.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::kinds::Object;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::references::Reference;

/// One change to what the compiler knows.
#[derive(Clone, PartialEq)]
pub enum Event {
    Applied(Object),
    Deleted(Kind, Key),
    /// `--watch-namespace-selector` has begun or ceased to select this namespace.
    NamespaceSelected(String, bool),
    /// One of the install's own records, by its name. `None` when it is deleted.
    Record(String, Option<Box<ConfigMap>>),
    /// A fetch failed, which does not make the object missing.
    Unreadable(Reference, String),
    /// A GeoIP2 database has been read again, or could not be.
    DatabasesChanged,
    /// Some ModSecurity rules have been loaded, or have failed to.
    TrialEnded,
    /// The time, by which claims on hosts end.
    Clock(Timestamp),
}
