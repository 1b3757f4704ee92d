//! The groups of flags that commands share.

pub mod compile;
pub mod connection;
pub mod input;
pub mod install;
pub mod listen;
pub mod nginx;
pub mod of_run;
pub mod operator;
pub mod run;
pub mod telemetry;
pub mod values;
