//! RoutePolicy: what annotations do for an Ingress, for routes.
//!
//! `reading.rs` reads one policy. `layers.rs` decides which settings of all the policies over a rule hold, and
//! `prepared.rs` makes the parts of a route from those. `host_wide.rs` has the settings that reach beyond the route.

pub mod groups;
pub mod host_wide;
pub mod layers;
pub mod parsed;
pub mod prepared;
pub mod reading;
mod wording;
