//! The values of nginx's language: variables, text with variables in it, maps and rewrites. `engine` evaluates them.

pub mod map;
pub mod missing;
pub mod rewrite;
pub mod template;
pub mod variable;
