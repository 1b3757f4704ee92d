//! The web application firewall: ModSecurity's rules from text to the engine, and requests through it.

mod backlog;
mod collections;
mod confine;
#[cfg_attr(not(feature = "waf"), path = "no_engine.rs")]
mod engine;
mod growth;
mod includes;
mod inspection;
mod inspectors;
mod lane;
mod load;
mod loader;
mod message;
mod priority;
mod program;
mod syntax;
pub mod trial;

pub use confine::{Confined, confine};

pub use inspection::{Inspection, Outcome, Report};
pub use inspectors::{Inspectors, Queue};
pub use load::Load;
pub use loader::Loader;
pub use message::{Denial, RequestHead, Step};
pub use program::{Program, Source};
