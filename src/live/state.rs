//! What a replica says of itself. Each field is listed by hand, so that no key, password or header can slip in.
//!
//! A command may be newer or older than the replicas that it asks, so a field that is added needs a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::sources::cluster::health::Failing;
use crate::telemetry::{Answer, Counting, Traffic};

pub const STATE_PATH: &str = "/live/state";
pub const EXPLAIN_PATH: &str = "/live/explain";

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    pub routes: Vec<(Route, Traffic)>,
    /// By `namespace/name`, for the Ingresses that have any.
    pub findings: BTreeMap<String, Vec<Finding>>,
    pub backends: Vec<Backend>,
    pub certificates: Vec<Certificate>,
    pub answers: Vec<Answer>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    /// Why it is not ready.
    pub unready: Option<String>,
    /// The name of its `ProxyConfig`, and the generation that it serves.
    pub config: String,
    pub generation: Option<i64>,
    pub config_findings: Vec<Finding>,
    pub failing_watches: Vec<Failing>,
    /// The requests and transfers that it has refused or broken off for lack of room.
    pub shed: u64,
    pub counting: Counting,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    pub namespace: String,
    /// It is empty for a TCP or UDP service. An object of Gateway API has its kind before its name.
    pub ingress: String,
    pub host: String,
    /// The first few other names of its host.
    pub aliases: Vec<String>,
    pub path: String,
    pub verdict: String,
    /// The name of its backend. A route that is closed or refused, or that only redirects, may have none.
    pub backend: Option<String>,
    /// The Secret of its host's certificate, `default` or `passthrough`.
    pub tls: Option<String>,
    pub guards: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub level: String,
    pub subject: String,
    pub cause: String,
    pub fix: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    pub namespace: String,
    pub service: String,
    pub port: String,
    /// What routes and other backends call it.
    pub name: String,
    pub ready: Vec<String>,
    pub draining: Vec<String>,
    pub external_name: Option<String>,
    pub canary: Option<String>,
}

/// It sorts by expiry. A host that lacks its certificate has none, and comes first.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Certificate {
    pub expires: Option<Timestamp>,
    pub namespace: String,
    pub secret: Option<String>,
    pub hosts: Vec<String>,
    pub issuer: String,
    pub serial: String,
}

impl Route {
    pub fn owner(&self) -> String {
        format!("{}/{}", self.namespace, self.ingress)
    }
}

impl Backend {
    /// The pods that take requests, or the external name.
    pub fn pods(&self) -> String {
        match (&self.external_name, self.ready.len(), self.draining.len()) {
            (Some(_), ..) => "external".into(),
            (None, 0, draining @ 1..) => format!("{draining} draining"),
            (None, ready, _) => ready.to_string(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.draining.is_empty() && self.external_name.is_none()
    }
}

impl Certificate {
    /// The whole days until it expires, which are negative once it has.
    pub fn days_left(&self) -> Option<i64> {
        Some((self.expires?.as_second() - Timestamp::now().as_second()).div_euclid(86_400))
    }

    pub fn time_left(&self) -> String {
        match self.days_left() {
            None => "missing".into(),
            Some(..0) => "expired".into(),
            Some(0) => "under a day".into(),
            Some(1) => "1 day".into(),
            Some(days) => format!("{days} days"),
        }
    }
}
