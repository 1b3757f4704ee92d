//! The Valkey or Redis server through which replicas share their rate limits.

use std::fmt;
use std::sync::Arc;

use http::Uri;
use serde::{Deserialize, Serialize};

use crate::pki::trust_store::TrustStore;

const USUAL_PORT: u16 = 6379;

#[derive(Clone, Debug, PartialEq)]
pub struct StoreAddress {
    pub host: String,
    pub port: u16,
    pub database: u16,
    pub is_tls: bool,
}

impl StoreAddress {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("it has a user or a password, which belong in rateLimitStoreSecret".into());
        }
        let url = Uri::try_from(text).map_err(|_| "it is not a URL")?;
        let is_tls = match url.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("redis" | "valkey") => false,
            Some("rediss" | "valkeys") => true,
            _ => return Err("its scheme is not redis, rediss, valkey or valkeys".into()),
        };
        if url.query().is_some() {
            return Err("it has a query".into());
        }
        let authority = url
            .authority()
            .filter(|each| !each.host().is_empty())
            .ok_or("it has no host")?;
        let port = match authority.port_u16() {
            None if authority.as_str() == authority.host() => USUAL_PORT,
            None | Some(0) => return Err("its port is not a number from 1 to 65535".into()),
            Some(port) => port,
        };
        let database = match url.path().trim_matches('/') {
            "" => 0,
            digits => digits.parse().map_err(|_| "its path is not the number of a database")?,
        };
        Ok(Self {
            host: authority.host().trim_matches(['[', ']']).into(),
            port,
            database,
            is_tls,
        })
    }
}

#[derive(Clone)]
pub struct LimitStore {
    pub address: StoreAddress,
    pub username: Option<String>,
    pub password: Option<String>,
    /// `None` stands for the CAs of the system.
    pub trust: Option<Arc<TrustStore>>,
}

impl PartialEq for LimitStore {
    fn eq(&self, other: &Self) -> bool {
        let fingerprint = |store: &Self| store.trust.as_ref().map(|trust| trust.fingerprint);
        (&self.address, &self.username, &self.password) == (&other.address, &other.username, &other.password)
            && fingerprint(self) == fingerprint(other)
    }
}

/// It leaves the password out.
impl fmt::Debug for LimitStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// How one replica stands with the store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoreState {
    #[default]
    Absent,
    Connected,
    /// With the cause.
    Down(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_parts() {
        for (text, host, port, database, is_tls) in [
            ("redis://valkey", "valkey", 6379, 0, false),
            ("valkey://valkey.infra:7000/", "valkey.infra", 7000, 0, false),
            ("REDISS://[fd00::1]/3", "fd00::1", 6379, 3, true),
            ("valkeys://10.0.0.1:6380/0", "10.0.0.1", 6380, 0, true),
        ] {
            assert_eq!(
                StoreAddress::parse(text),
                Ok(StoreAddress {
                    host: host.into(),
                    port,
                    database,
                    is_tls
                })
            );
        }
    }

    #[test]
    fn a_faulty_url_is_refused_and_not_repeated() {
        for text in [
            "secret:6379",
            "http://secret",
            "redis://:secret@a",
            "redis://a?password=secret",
            "redis://a/secret",
            "redis://secret:70000",
            "redis://:1",
        ] {
            assert!(!StoreAddress::parse(text).unwrap_err().contains("secret"), "{text}");
        }
    }
}
