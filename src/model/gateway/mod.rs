//! The hosts of Gateways. A request picks a port, then one listener by its hostname, and only then a rule.

pub mod hostnames;
pub mod listener;
pub mod port;
pub mod rules;
pub mod sides;
