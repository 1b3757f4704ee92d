//! The web application firewall: ModSecurity's rules from text to the engine, and requests through it.

mod confine;
#[cfg_attr(not(feature = "waf"), path = "no_engine.rs")]
mod engine;
mod includes;
mod inspection;
mod loader;
mod message;
mod syntax;
pub mod trial;

pub use confine::{Confined, confine};
pub use engine::{IS_BUILT_IN, RuleSet};
pub use inspection::{Inspection, Inspectors, Outcome, Report};
pub use loader::{Loader, Program, Source};
pub use message::{Denial, RequestHead, Step};
