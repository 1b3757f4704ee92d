//! What is compared of one answer. What two proxies differ in by their nature is left out, or made alike.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use http::response::Parts;
use regex::bytes::Regex;

/// The clock, and how the body is framed. The body itself is compared.
const UNCOMPARED_HEADERS: [&str; 5] = [
    "date",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
];
/// Each proxy makes a certificate of this name for the hosts that have none.
const PLACEHOLDER: &str = "Kubernetes Ingress Controller Fake Certificate";
const BODY_START_LENGTH: usize = 60;

pub const STATUS: &Aspect = &Aspect::Status;

/// In the order of the report.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Status,
    Redirect,
    Certificate,
    Header(String),
    Body,
}

impl Aspect {
    pub fn is_header(&self, name: &str) -> bool {
        matches!(self, Self::Header(own) if own == name)
    }
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status => f.write_str("status"),
            Self::Redirect => f.write_str("redirect"),
            Self::Certificate => f.write_str("certificate"),
            Self::Header(name) => write!(f, "header {name}"),
            Self::Body => f.write_str("body"),
        }
    }
}

#[derive(Default)]
pub struct Observation {
    pub aspects: BTreeMap<Aspect, String>,
    /// Why there was no answer.
    pub failure: Option<String>,
}

impl Observation {
    /// `state` is what to call a body that has begun.
    pub fn note_failure(&mut self, state: &str, cause: String) {
        if self.aspects.contains_key(STATUS) {
            self.aspects.insert(Aspect::Body, state.into());
        } else {
            self.aspects.insert(Aspect::Status, "no answer".into());
            self.failure = Some(cause);
        }
    }

    pub fn note_certificate(&mut self, der: &[u8]) {
        let subject = x509_parser::parse_x509_certificate(der).map(|(_, leaf)| leaf.subject().to_string());
        let described = match subject.unwrap_or_default() {
            subject if subject.contains(PLACEHOLDER) => "the proxy's placeholder".into(),
            subject => format!("{subject}, SHA-256 {}", fingerprint(der)),
        };
        self.aspects.insert(Aspect::Certificate, described);
    }

    pub fn note_head(&mut self, head: &Parts) {
        self.aspects.insert(Aspect::Status, head.status.as_str().into());
        for name in head
            .headers
            .keys()
            .filter(|name| !UNCOMPARED_HEADERS.contains(&name.as_str()))
        {
            let lines = head
                .headers
                .get_all(name)
                .iter()
                .map(|line| String::from_utf8_lossy(line.as_bytes()));
            let value = Vec::from_iter(lines).join(", ");
            match name.as_str() {
                "server" if matches!(value.split('/').next(), Some("nginx" | "tidegate")) => None,
                "location" => self.aspects.insert(Aspect::Redirect, value),
                name => self.aspects.insert(Aspect::Header(name.into()), value),
            };
        }
    }

    pub fn note_body(&mut self, body: &[u8]) {
        // The pages of nginx and of tidegate differ in their last line.
        #[expect(clippy::expect_used, reason = "the pattern is a constant")]
        static SIGNATURE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"<hr><center>(nginx|tidegate)[/\d.]*</center>").expect("a constant"));
        let body = SIGNATURE.replace(body, b"");
        let start = String::from_utf8_lossy(&body[..body.len().min(BODY_START_LENGTH)]);
        self.aspects.insert(
            Aspect::Body,
            format!("{} bytes, SHA-256 {}, {start:?}", body.len(), fingerprint(&body)),
        );
    }
}

/// The start of the digest.
fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}
