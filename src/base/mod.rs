//! Small parts that every layer uses: names of objects, diagnostics, paths, headers, regexes and containers.

pub mod attached;
pub mod budget;
pub mod connection_cap;
pub mod diagnostic;
pub mod header_lines;
pub mod headers;
pub mod index;
pub mod intern;
pub mod key;
pub mod local;
pub mod object;
pub mod path;
pub mod pattern;
pub mod prefixes;
pub mod ranges;
pub mod sharded;
pub mod spellings;
pub mod stripes;
