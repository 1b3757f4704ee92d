//! Where objects come from, a cluster or files, and the pump that drives the compiler with them.

pub mod cluster;
pub mod files;
pub mod geoip;
mod journal;
pub mod manifest;
mod pump;
mod written;

pub use pump::Pump;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use crate::compile::{Event, FetchPlan};

/// A source of objects.
pub struct Feed {
    /// It fires once the first complete set is in `objects`, or else says why there will be none.
    listed: oneshot::Receiver<Result<(), String>>,
    /// A batch is never split between publications.
    objects: UnboundedReceiver<Vec<Event>>,
    /// The Secrets and ConfigMaps that were asked for, and their changes.
    answers: UnboundedReceiver<Event>,
    ask: Box<dyn Fn(FetchPlan) + Send + Sync>,
}
