//! One password hash: which scheme it uses, what it may cost, and whether a password fits it.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

use super::{des_crypt, md5_crypt, sha_crypt};

// Any client can make the proxy hash, so the work of one attempt is bounded.
const MAX_BCRYPT_COST: u32 = 14;
const MAX_SHA_CRYPT_ROUNDS: u32 = 1_000_000;
/// The longest password for a slow hash. It is musl's limit for `$5$` and `$6$`, whose work grows with the square of
/// the length.
const MAX_PASSWORD_LENGTH: usize = 256;

const SHA1_LENGTH: usize = 20;

const UNKNOWN: &str = "the hash is none of apr1, bcrypt, {SHA}, {SSHA}, {PLAIN}, DES, $1$, $5$ and $6$";

/// The forms of crypt(3) hash that are supported.
static CRYPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"[./0-9A-Za-z]{13}",
        r"\$(?:1|apr1)\$[!-#%-~]{0,8}\$[./0-9A-Za-z]{22}",
        r"\$2[aby]\$(?<cost>0[4-9]|[1-3][0-9])\$[./0-9A-Za-z]{53}",
        r"\$[56]\$(?:rounds=(?<rounds>[0-9]{1,9})\$)?[./0-9A-Za-z]{0,16}\$(?:[./0-9A-Za-z]{43}){1,2}",
    ];
    Regex::new(&format!("^(?:{})$", forms.join("|"))).ok()
});

/// The password field of an htpasswd line.
#[derive(Clone)]
pub struct Hash(Scheme);

#[derive(Clone)]
enum Scheme {
    Plain(Vec<u8>),
    /// The digest, then the salt, if any.
    Sha1(Vec<u8>),
    /// A hash that matches [`CRYPT`] and is within the cost limits.
    Crypt(String),
    /// A hash that no password fits, with the reason.
    Unusable(&'static str),
}

impl Hash {
    pub(super) fn new(field: &[u8]) -> Self {
        if let Some(password) = field.strip_prefix(b"{PLAIN}") {
            return Self(Scheme::Plain(password.into()));
        }
        if let Some(encoded) = field.strip_prefix(b"{SHA}").or_else(|| field.strip_prefix(b"{SSHA}")) {
            return match STANDARD.decode(encoded) {
                Ok(decoded) if decoded.len() >= SHA1_LENGTH => Self(Scheme::Sha1(decoded)),
                _ => Self(Scheme::Unusable(UNKNOWN)),
            };
        }
        let text = String::from_utf8_lossy(field);
        let Some(form) = CRYPT.as_ref().and_then(|crypt| crypt.captures(&text)) else {
            return Self(Scheme::Unusable(UNKNOWN));
        };
        let number = |name| form.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
        if number("cost").is_some_and(|cost| cost > MAX_BCRYPT_COST) {
            return Self(Scheme::Unusable("the bcrypt cost is above 14"));
        }
        if number("rounds").is_some_and(|rounds| rounds > MAX_SHA_CRYPT_ROUNDS) {
            return Self(Scheme::Unusable("the hash has more than 1,000,000 rounds"));
        }
        Self(Scheme::Crypt(text.to_string()))
    }

    /// Why the hash is not supported, if it is not.
    pub(super) fn why_unusable(&self) -> Option<&'static str> {
        match self.0 {
            Scheme::Unusable(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether [`Self::verify`] takes too long for a request worker.
    pub fn is_slow(&self) -> bool {
        matches!(self.0, Scheme::Crypt(_))
    }

    /// Whether this is a hash of `password`.
    pub fn verify(&self, password: &[u8]) -> bool {
        match &self.0 {
            // Digests are compared, so that the time taken does not tell the length.
            Scheme::Plain(expected) => Sha1::digest(expected).ct_eq(&Sha1::digest(password)).into(),
            Scheme::Sha1(stored) => {
                let (expected, salt) = stored.split_at(SHA1_LENGTH);
                let digest = Sha1::new().chain_update(password).chain_update(salt).finalize();
                digest.ct_eq(expected).into()
            }
            Scheme::Crypt(hash) => password.len() <= MAX_PASSWORD_LENGTH && verify_crypt(password, hash),
            Scheme::Unusable(_) => false,
        }
    }
}

/// Hashes `password` with the scheme and salt of `hash`, and compares the two.
fn verify_crypt(password: &[u8], hash: &str) -> bool {
    let fields: Vec<_> = hash.split('$').collect();
    let computed = match fields[..] {
        ["", "2a" | "2b" | "2y", ..] => return bcrypt::verify(password, hash).unwrap_or(false),
        ["", "1", salt, _] => Some(md5_crypt::hash(password, "$1$", salt)),
        ["", "apr1", salt, _] => Some(md5_crypt::hash(password, "$apr1$", salt)),
        ["", id @ ("5" | "6"), salt, _] => sha_crypt::hash(password, id, None, salt),
        ["", id @ ("5" | "6"), rounds, salt, _] => sha_crypt::hash(password, id, Some(rounds), salt),
        [_] => hash.get(..2).and_then(|salt| des_crypt::hash(password, salt)),
        _ => None,
    };
    computed.is_some_and(|computed| computed.as_bytes().ct_eq(hash.as_bytes()).into())
}
