//! Where objects come from, a cluster or files, and the pump that drives the compiler with them.

pub mod cluster;
pub mod files;
pub mod geoip;
mod journal;
pub mod manifest;
mod pump;

pub use pump::Pump;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::compile::{Event, FetchPlan};

/// A source whose first complete set of objects is waiting in `objects`.
pub struct Feed {
    /// A batch is never split between publications.
    objects: UnboundedReceiver<Vec<Event>>,
    /// The Secrets and ConfigMaps that were asked for, and their changes.
    answers: UnboundedReceiver<Event>,
    ask: Box<dyn Fn(FetchPlan) + Send + Sync>,
}
