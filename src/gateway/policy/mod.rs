//! RoutePolicy: what annotations do for an Ingress, for routes.
//!
//! `reading.rs` reads one policy. `layers.rs` decides which settings of all the policies over a rule hold, and
//! `prepared.rs` makes the parts of a route from those.

mod groups;
pub mod layers;
pub mod parsed;
pub mod prepared;
pub mod reading;
mod wording;
