//! Certificates, keys and cipher suites, read and verified as OpenSSL does for nginx.

pub mod certificate;
pub mod ciphers;
mod p521;
pub mod trust_store;
