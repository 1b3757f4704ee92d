//! What is compared of one answer. What two proxies differ in by their nature is left out, or made alike.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use http::header;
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
    /// What should stay the same of a value that varies: a redirect without its query, and cookies without their values.
    pub outlines: BTreeMap<Aspect, String>,
    /// As much as has arrived.
    pub body: Vec<u8>,
    /// Why there was no answer.
    pub failure: Option<String>,
}

impl Observation {
    /// Ends the observation, with the cause if the call has failed.
    pub fn finish(&mut self, failure: Option<String>) {
        if !self.aspects.contains_key(STATUS) {
            self.aspects.insert(Aspect::Status, "no answer".into());
            self.failure = failure;
            return;
        }
        // The pages of nginx and of tidegate differ in their last line.
        #[expect(clippy::expect_used, reason = "the pattern is a constant")]
        static SIGNATURE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"<hr><center>(nginx|tidegate)[/\d.]*</center>").expect("a constant"));
        self.body = SIGNATURE.replace(&self.body, b"").into_owned();
        let end = if failure.is_some() { " and no end" } else { "" };
        let described = format!("{} bytes{end}, SHA-256 {}", self.body.len(), fingerprint(&self.body));
        self.aspects.insert(Aspect::Body, described);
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
            let lines = Vec::from_iter(lines);
            let value = lines.join(", ");
            if name == header::LOCATION {
                let place = value.split(['?', '#']).next().unwrap_or_default();
                self.outlines.insert(Aspect::Redirect, place.into());
            } else if name == header::SET_COOKIE {
                let cookies = BTreeSet::from_iter(lines.iter().map(|line| cookie_outline(line)));
                self.outlines
                    .insert(Aspect::Header(name.to_string()), Vec::from_iter(cookies).join(", "));
            }
            match name.as_str() {
                "server" if matches!(value.split('/').next(), Some("nginx" | "tidegate")) => None,
                "location" => self.aspects.insert(Aspect::Redirect, value),
                name => self.aspects.insert(Aspect::Header(name.into()), value),
            };
        }
    }
}

/// A cookie's name, and its attributes in one spelling and order. `Expires` moves with the clock.
fn cookie_outline(line: &str) -> String {
    let mut parts = line.split(';').map(str::trim);
    let name = parts.next().and_then(|pair| pair.split('=').next()).unwrap_or_default();
    let attribute = |part: &str| match part.to_ascii_lowercase() {
        lower if lower.starts_with("expires=") => "expires".into(),
        lower => lower,
    };
    format!("{name} {:?}", BTreeSet::from_iter(parts.map(attribute)))
}

/// The start of the digest.
fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}
