//! Tells algorithms apart, and has names for those that are refused.

use super::der::{self, Parsed, Reader, constructed};

const PKCS1: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01";
const X9_62: &[u8] = b"\x2a\x86\x48\xce\x3d";
const X9_57: &[u8] = b"\x2a\x86\x48\xce\x38\x04";
const NIST_SIGNATURES: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x03";
const OIW: &[u8] = b"\x2b\x0e\x03\x02";
const EDWARDS: &[u8] = b"\x2b\x65";

/// The family of algorithms that a key or a signature belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// An RSA key, including one that is only for RSA-PSS.
    Rsa,
    Ec,
    Dsa,
    Ed25519,
    Ed448,
    MlDsa,
    Unknown,
}

/// An X.509 `AlgorithmIdentifier`.
#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub oid: Vec<u8>,
    /// The parameters with their tag and length, or empty if there are none.
    pub parameters: Vec<u8>,
}

pub fn read_identifier(reader: &mut Reader<'_>) -> Parsed<Identifier> {
    reader.nested(der::SEQUENCE, |fields| {
        let oid = fields.content(der::OID)?.into();
        Ok(Identifier {
            oid,
            parameters: if fields.is_empty() {
                Vec::new()
            } else {
                fields.any()?.encoded.into()
            },
        })
    })
}

impl Identifier {
    /// Encodes the identifier as rustls writes it: the content of the sequence.
    pub fn encoded(&self) -> Vec<u8> {
        [der::encode(der::OID, &self.oid), self.parameters.clone()].concat()
    }

    /// Splits the OID into a known family and what follows that.
    fn split(&self) -> Option<(&'static [u8], &[u8])> {
        let families = [PKCS1, X9_62, X9_57, NIST_SIGNATURES, OIW, EDWARDS];
        families
            .into_iter()
            .find_map(|family| Some((family, self.oid.strip_prefix(family)?)))
    }

    /// Returns the kind of key that makes this signature, and what to call the signature if it is refused.
    pub fn as_signature(&self) -> (KeyKind, &'static str) {
        match self.split() {
            Some((PKCS1, [2..=4])) => (KeyKind::Rsa, "a signature with MD2, MD4 or MD5"),
            Some((PKCS1, [5]) | (OIW, [29])) => (KeyKind::Rsa, "a signature with SHA-1"),
            Some((PKCS1, [10])) => (
                KeyKind::Rsa,
                "RSA-PSS other than with SHA-2 and a salt as long as the hash",
            ),
            Some((PKCS1, [11..=13])) => (KeyKind::Rsa, "an RSA signature with parameters"),
            Some((PKCS1, [14])) => (KeyKind::Rsa, "a signature with SHA-224"),
            Some((NIST_SIGNATURES, [13..=16])) => (KeyKind::Rsa, "a signature with SHA-3"),
            Some((X9_62, [4, 1])) => (KeyKind::Ec, "a signature with SHA-1"),
            Some((X9_62, [4, 3, 1])) => (KeyKind::Ec, "a signature with SHA-224"),
            Some((X9_62, [4, 3, 2..=4])) => (KeyKind::Ec, "an ECDSA signature with parameters"),
            Some((NIST_SIGNATURES, [9..=12])) => (KeyKind::Ec, "a signature with SHA-3"),
            Some((X9_57, [3]) | (NIST_SIGNATURES, [1 | 2])) => (KeyKind::Dsa, "a DSA signature"),
            Some((EDWARDS, [112])) => (KeyKind::Ed25519, "an Ed25519 signature with parameters"),
            Some((EDWARDS, [113])) => (KeyKind::Ed448, "an Ed448 signature"),
            Some((NIST_SIGNATURES, [17..=19])) => (KeyKind::MlDsa, "an ML-DSA signature that does not fit its key"),
            _ => (KeyKind::Unknown, "a signature of an unknown kind"),
        }
    }

    /// Returns the kind of this key, and what to call the key if it is refused.
    pub fn as_key(&self) -> (KeyKind, &'static str) {
        match (self.split(), &self.parameters[..]) {
            (Some((PKCS1, [1])), _) => (KeyKind::Rsa, "an RSA key that is not of 2048 to 8192 bits"),
            (Some((PKCS1, [10])), _) => (KeyKind::Rsa, "an RSA-PSS key"),
            (Some((X9_62, [2, 1])), [der::OID, _, 0x2b, 0x24, ..]) => (KeyKind::Ec, "a key on a brainpool curve"),
            (Some((X9_62, [2, 1])), b"\x06\x05\x2b\x81\x04\x00\x0a") => (KeyKind::Ec, "a key on secp256k1"),
            (Some((X9_62, [2, 1])), _) => (KeyKind::Ec, "an EC key that does not name P-256, P-384 or P-521"),
            (Some((X9_57, [1])), _) => (KeyKind::Dsa, "a DSA key"),
            (Some((EDWARDS, [112])), _) => (KeyKind::Ed25519, "an Ed25519 key with parameters"),
            (Some((EDWARDS, [113])), _) => (KeyKind::Ed448, "an Ed448 key"),
            (Some((NIST_SIGNATURES, [17..=19])), _) => (KeyKind::MlDsa, "an ML-DSA key with parameters"),
            _ => (KeyKind::Unknown, "a key of an unknown kind"),
        }
    }

    /// Returns the spelling that webpki knows, for a signature algorithm that has several.
    pub fn normalised(&self) -> Self {
        let parameters = match self.split() {
            // Some Java versions wrote a NULL here.
            Some((X9_62, _)) if self.parameters == [der::NULL, 0] => Vec::new(),
            Some((PKCS1, [10])) => der::read_all(&self.parameters, normalised_pss).unwrap_or_default(),
            _ => self.parameters.clone(),
        };
        Self {
            oid: self.oid.clone(),
            parameters,
        }
    }
}

/// Encodes RSA-PSS's parameters again, with a NULL after each hash. The hashes may come with one or without (RFC 4055,
/// 2.1).
fn normalised_pss(reader: &mut Reader<'_>) -> Parsed<Vec<u8>> {
    let hash = |reader: &mut Reader<'_>| {
        let mut hash = read_identifier(reader)?;
        if hash.parameters.is_empty() {
            hash.parameters = vec![der::NULL, 0];
        }
        Ok(der::encode(der::SEQUENCE, &hash.encoded()))
    };
    reader.nested(der::SEQUENCE, |fields| {
        let of_message = fields.nested(constructed(0), hash)?;
        let mut mask = fields.nested(constructed(1), read_identifier)?;
        mask.parameters = der::read_all(&mask.parameters, hash)?;
        let parts = [
            der::encode(constructed(0), &of_message),
            der::encode(constructed(1), &der::encode(der::SEQUENCE, &mask.encoded())),
            fields.value(constructed(2))?.encoded.into(),
        ];
        Ok(der::encode(der::SEQUENCE, &parts.concat()))
    })
}
