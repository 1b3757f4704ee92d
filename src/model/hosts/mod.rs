//! The hosts of a listener, and how a name and a path lead to a route.

pub mod aliases;
pub mod fences;
pub mod host;
pub mod owners;
pub mod router;
pub mod table;
