//! nginx's language to model. A snippet compiles to a [`Block`]: steps for the rewrite phase, edits to a route,
//! and locations. Nothing in a snippet can read a file or run code.

mod access;
mod block;
mod caching;
mod compiler;
#[cfg(test)]
mod completeness;
mod control;
mod directives;
mod fastcgi;
mod headers;
mod ignored;
mod maps;
mod proxying;
pub mod reference;
mod session_cookie;
pub mod syntax;
mod tls;
mod twins;
mod unavailable;
mod variables;

pub use block::{Block, Group};
pub use compiler::{Definitions, Fault, Place, Scope, compile};
pub use variables::{declare, declare_groups, predeclared};
