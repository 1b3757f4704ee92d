//! What the replicas serve now: how one tells it, how a laptop fetches it, and the tables and the page that show it.

mod fleet;
mod gateways;
mod replicas;
mod rows;
mod source;
mod state;
pub mod tables;
pub mod ui;

pub use fleet::Fleet;
pub use replicas::{Install, Replica};
pub use source::Source;
