//! Certificates, keys and cipher suites, read and verified as OpenSSL does for nginx.

pub mod certificate;
pub mod ciphers;
pub mod trust_store;
