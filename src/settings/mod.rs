//! Every setting, declared once. Parsing, the CRD's schema, `migrate` and the reference pages all read the table.

pub mod crd;
pub mod declaration;
pub mod kinds;
pub mod permission;
pub mod policy;
pub mod reference;
pub mod spec;
pub mod status;
pub mod table;
pub mod units;
mod values;

pub use declaration::{Entry, Setting};
pub use values::{Settings, Values};

#[cfg(test)]
mod tests;
