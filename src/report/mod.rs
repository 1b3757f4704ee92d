//! Says what the compiler would make of a set of objects, or the router of one request. Nothing is served or sent.

pub mod check;
pub mod convert;
pub mod explain;
mod files;
mod inputs;
mod kustomize;
mod placeholders;
mod provenance;
mod skipped;
mod targets;
mod world;

use std::borrow::Cow;

pub use inputs::Inputs;
pub use placeholders::Variables;
pub use targets::{Target, Targets, sample_path};
pub use world::World;

/// The look of the report's page, which the live page shares.
pub const STYLE: &str = include_str!("page.css");

/// Escapes control characters, so that users' text can neither start a line nor drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect()
}
