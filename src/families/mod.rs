//! What settings make of a route, with one file for each family of annotations. Every front end builds its routes here,
//! so a global guard holds for all of them.

pub mod backend_tls;
pub mod balancing;
mod caching;
pub mod client_certificates;
mod cors;
mod digest;
pub mod external_auth;
mod fastcgi;
pub mod findings;
mod firewall;
mod headers;
pub mod hosts;
mod limits;
pub mod options;
pub mod parts;
mod passwords;
pub mod reader;
pub mod redirects;
mod responses;
pub mod rewrites;
pub mod routes;
pub mod snippets;
mod subrequests;
pub mod surroundings;
mod traces;
