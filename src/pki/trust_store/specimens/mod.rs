//! Makes chains and lists field by field, for the tests and the fuzz target. Unlike rcgen, it also makes wrong ones.
#![allow(clippy::unwrap_used, reason = "this is test code")]

pub mod fields;
pub mod mutation;

use std::sync::LazyLock;
use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use base64::Engine;
use rustls::pki_types::{CertificateDer, UnixTime};

use self::fields::*;
use super::der::{self, constructed, encode};
use super::{TrustStore, Usage, is_for_host};

/// The start of 2030, when every specimen is judged.
pub const NOW: u64 = 1_893_456_000;

/// Places in [`Scene::certificates`].
pub const LEAF: usize = 0;
pub const MIDDLE: usize = 1;
pub const ROOT: usize = 2;

#[derive(Clone, Copy)]
pub enum Key {
    /// From a seed.
    Ed25519(u8),
    P256,
}

static P256: LazyLock<EcdsaKeyPair> =
    LazyLock::new(|| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap());

fn ed25519(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

impl Key {
    pub fn public(self) -> Vec<u8> {
        match self {
            Self::Ed25519(seed) => ed25519(seed).public_key().as_der().unwrap().as_ref().into(),
            Self::P256 => P256.public_key().as_der().unwrap().as_ref().into(),
        }
    }

    fn algorithm(self) -> Vec<u8> {
        sequence(&[oid(if matches!(self, Self::P256) {
            "1.2.840.10045.4.3.2"
        } else {
            "1.3.101.112"
        })])
    }

    fn sign(self, message: Vec<u8>) -> Vec<u8> {
        let signature = match self {
            Self::Ed25519(seed) => ed25519(seed).sign(&message),
            Self::P256 => P256.sign(&SystemRandom::new(), &message).unwrap(),
        };
        sequence(&[
            message,
            self.algorithm(),
            encode(der::BIT_STRING, &[&[0], signature.as_ref()].concat()),
        ])
    }
}

/// A certificate that is yet to be signed. Names, dates and extensions are in DER.
#[derive(Clone)]
pub struct Draft {
    pub is_sent: bool,
    pub is_trusted: bool,
    pub is_version_1: bool,
    pub serial: Vec<u8>,
    pub issuer: Vec<u8>,
    pub dates: [Vec<u8>; 2],
    pub subject: Vec<u8>,
    pub key: Key,
    pub signer: Key,
    pub extensions: Vec<Extension>,
}

impl Draft {
    /// In place of any other of its kind.
    pub fn set(&mut self, extension: Extension) {
        self.extensions.retain(|each| each.oid != extension.oid);
        self.extensions.push(extension);
    }

    fn message(&self) -> Vec<u8> {
        sequence(&[
            if self.is_version_1 {
                Vec::new()
            } else {
                encode(constructed(0), &integer(&[2]))
            },
            integer(&self.serial),
            self.signer.algorithm(),
            self.issuer.clone(),
            sequence(&self.dates),
            self.subject.clone(),
            self.key.public(),
            unless_empty(constructed(3), &extension_list(&self.extensions)),
        ])
    }
}

/// A revocation list that is yet to be signed.
#[derive(Clone)]
pub struct ListDraft {
    pub issuer: Vec<u8>,
    pub signer: Key,
    pub dates: [Vec<u8>; 2],
    /// Serial numbers, each with its extensions.
    pub entries: Vec<(Vec<u8>, Vec<Extension>)>,
    pub extensions: Vec<Extension>,
}

impl ListDraft {
    fn message(&self) -> Vec<u8> {
        let entries = self.entries.iter().flat_map(|(serial, extensions)| {
            sequence(&[integer(serial), time("290101000000Z"), extension_list(extensions)])
        });
        sequence(&[
            // Without extensions it is of version 1, as `openssl ca` makes it.
            if self.extensions.is_empty() {
                Vec::new()
            } else {
                integer(&[1])
            },
            self.signer.algorithm(),
            self.issuer.clone(),
            self.dates.concat(),
            unless_empty(der::SEQUENCE, &entries.collect::<Vec<_>>()),
            unless_empty(constructed(0), &extension_list(&self.extensions)),
        ])
    }
}

/// All that one verification looks at.
#[derive(Clone)]
pub struct Scene {
    pub certificates: Vec<Draft>,
    /// The first is about the leaf, and the second about the two CAs.
    pub lists: Vec<ListDraft>,
    pub has_lists: bool,
    pub depth: usize,
    /// The name that a backend must have. Without one, the peer is a client.
    pub host: Option<&'static str>,
}

impl Scene {
    /// A client that sends its certificate and an intermediate, under a trusted root.
    pub fn plain() -> Self {
        let names = ["leaf", "middle", "root"].map(|each| name(&[(ORGANIZATION, "team"), (COMMON_NAME, each)]));
        let draft = |place: usize| Draft {
            is_sent: place != ROOT,
            is_trusted: place == ROOT,
            is_version_1: false,
            serial: vec![place as u8 + 1],
            issuer: names[(place + 1).min(ROOT)].clone(),
            dates: [time("200101000000Z"), time("400101000000Z")],
            subject: names[place].clone(),
            key: Key::Ed25519(place as u8),
            signer: Key::Ed25519((place + 1).min(ROOT) as u8),
            extensions: vec![basic_constraints(place != LEAF, None)],
        };
        let list = |place: usize| ListDraft {
            issuer: names[place].clone(),
            signer: Key::Ed25519(place as u8),
            dates: [time("291201000000Z"), time("300201000000Z")],
            entries: vec![(vec![99], Vec::new())],
            extensions: Vec::new(),
        };
        let (certificates, lists) = ([LEAF, MIDDLE, ROOT].map(draft).into(), [MIDDLE, ROOT].map(list).into());
        Self {
            certificates,
            lists,
            has_lists: false,
            depth: 2,
            host: None,
        }
    }

    pub fn sign(&self) -> Specimen {
        self.sign_with(|_, signer, message| signer.sign(message))
    }

    /// `sign` is also told which document it is: the certificates count from 0, and the lists follow.
    fn sign_with(&self, sign: impl Fn(usize, Key, Vec<u8>) -> Vec<u8>) -> Specimen {
        let mut specimen = Specimen {
            depth: self.depth,
            host: self.host,
            ..Specimen::default()
        };
        for (place, draft) in self.certificates.iter().enumerate() {
            let certificate = sign(place, draft.signer, draft.message());
            specimen.sent.extend(draft.is_sent.then(|| certificate.clone()));
            specimen.trusted.extend(draft.is_trusted.then_some(certificate));
        }
        for (place, draft) in self.lists.iter().enumerate().filter(|_| self.has_lists) {
            specimen
                .lists
                .push(sign(self.certificates.len() + place, draft.signer, draft.message()));
        }
        specimen
    }
}

/// A signed [`Scene`].
#[derive(Default)]
pub struct Specimen {
    pub sent: Vec<Vec<u8>>,
    pub trusted: Vec<Vec<u8>>,
    pub lists: Vec<Vec<u8>>,
    pub depth: usize,
    pub host: Option<&'static str>,
}

impl Specimen {
    pub fn verify(&self) -> Result<(), String> {
        let (ca, lists) = (pem("CERTIFICATE", &self.trusted), pem("X509 CRL", &self.lists));
        let store = TrustStore::from_pem(ca.as_bytes(), (!lists.is_empty()).then_some(lists.as_bytes()))?;
        let sent: Vec<_> = self.sent.iter().map(|der| CertificateDer::from(&der[..])).collect();
        let usage = if self.host.is_some() {
            Usage::Server
        } else {
            Usage::Client
        };
        let now = UnixTime::since_unix_epoch(Duration::from_secs(NOW));
        store
            .verify(&sent, self.depth, usage, now)
            .map_err(|rejection| rejection.to_string())?;
        match self.host {
            Some(host) if !is_for_host(&sent[0], host) => Err("hostname mismatch".into()),
            _ => Ok(()),
        }
    }
}

pub fn pem(label: &str, documents: &[Vec<u8>]) -> String {
    let lines = |der: &[u8]| {
        der.chunks(48)
            .map(|line| base64::prelude::BASE64_STANDARD.encode(line) + "\n")
            .collect()
    };
    let block = |lines: String| format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n");
    documents.iter().map(|der| block(lines(der))).collect()
}
