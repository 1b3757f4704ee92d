//! The users of an htpasswd or htdigest file, read as nginx reads them.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

/// Any client can make the proxy hash, so the work of one attempt is bounded.
const MOST_BCRYPT_COST: u32 = 14;
const MOST_SHA_CRYPT_ROUNDS: u32 = 1_000_000;
/// musl's limit for `$5$` and `$6$`, whose work grows with the square of the length.
const LONGEST_PASSWORD: usize = 256;

const SHA1_LENGTH: usize = 20;

#[derive(Default)]
pub struct Users(HashMap<Box<[u8]>, User>);

struct User {
    /// Of the user's first line, as nginx reads no further.
    hash: Hash,
    /// An htdigest file has one line per realm.
    digests: Vec<(Box<[u8]>, String)>,
}

impl Users {
    pub fn from_file(file: &[u8]) -> Self {
        let mut users = Self::default();
        for line in file.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#")) {
            let line = line.split(|byte| *byte == b'\r').next().unwrap_or_default();
            let mut fields = line.split(|byte| *byte == b':');
            let (Some(name), Some(second)) = (fields.next(), fields.next()) else { continue };
            let user = users.0.entry(name.into()).or_insert_with(|| User { hash: Hash::new(second), digests: vec![] });
            if let Some(digest) = fields.next().and_then(|third| hex::decode(third).ok()).filter(|md5| md5.len() == 16)
            {
                user.digests.push((second.into(), hex::encode(digest)));
            }
        }
        users
    }

    /// A Secret with one key per user, which ingress-nginx writes out as a file.
    pub fn from_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let lines = entries.into_iter().flat_map(|(name, hash)| [name.as_bytes(), b":", hash, b"\n"]);
        Self::from_file(&lines.collect::<Vec<_>>().concat())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hash(&self, user: &[u8]) -> Option<&Hash> {
        self.0.get(user).map(|user| &user.hash)
    }

    /// The MD5 of `user:realm:password`, in lower-case hex.
    pub fn digest(&self, user: &[u8], realm: &str) -> Option<&str> {
        let mut digests = self.0.get(user)?.digests.iter();
        digests.find(|(each, _)| **each == *realm.as_bytes()).map(|(_, digest)| digest.as_str())
    }

    /// Why some users can never pass basic auth: one cause for each. Names are left out, as they are part of the Secret.
    pub fn unusable(&self) -> Vec<&'static str> {
        let cause = |user: &User| if let Scheme::Unusable(cause) = user.hash.0 { Some(cause) } else { None };
        let mut causes: Vec<_> = self.0.values().filter_map(cause).collect();
        causes.sort_unstable();
        causes
    }

    /// Whether anyone can pass digest auth in this realm.
    pub fn has_realm(&self, realm: &str) -> bool {
        self.0.keys().any(|user| self.digest(user, realm).is_some())
    }
}

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Users({})", self.0.len())
    }
}

#[derive(Clone)]
pub struct Hash(Scheme);

#[derive(Clone)]
enum Scheme {
    Plain(Vec<u8>),
    /// The digest, then the salt, if any.
    Sha1(Vec<u8>),
    Apr1(String),
    Crypt(String),
    Unusable(&'static str),
}

/// The whole shape is checked, since the hashing crates index into what they are given.
static CRYPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let shapes = [
        r"[./0-9A-Za-z]{13}",
        r"\$(?:1|apr1)\$[!-#%-~]{0,8}\$[./0-9A-Za-z]{22}",
        r"\$2[aby]\$(?<cost>0[4-9]|[1-3][0-9])\$[./0-9A-Za-z]{53}",
        r"\$[56]\$(?:rounds=(?<rounds>[0-9]{1,9})\$)?[./0-9A-Za-z]{0,16}\$(?:[./0-9A-Za-z]{43}){1,2}",
    ];
    Regex::new(&format!("^(?:{})$", shapes.join("|"))).ok()
});

impl Hash {
    fn new(field: &[u8]) -> Self {
        const UNKNOWN: &str = "the hash is none of apr1, bcrypt, {SHA}, {SSHA}, {PLAIN}, DES, $1$, $5$ and $6$";
        if let Some(password) = field.strip_prefix(b"{PLAIN}") {
            return Self(Scheme::Plain(password.into()));
        }
        if let Some(encoded) = field.strip_prefix(b"{SHA}").or_else(|| field.strip_prefix(b"{SSHA}")) {
            let decoded = STANDARD.decode(encoded).ok().filter(|decoded| decoded.len() >= SHA1_LENGTH);
            return Self(decoded.map_or(Scheme::Unusable(UNKNOWN), Scheme::Sha1));
        }
        let text = String::from_utf8_lossy(field);
        let Some(shape) = CRYPT.as_ref().and_then(|crypt| crypt.captures(&text)) else {
            return Self(Scheme::Unusable(UNKNOWN));
        };
        let number = |name| shape.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
        Self(if number("cost") > Some(MOST_BCRYPT_COST) {
            Scheme::Unusable("the bcrypt cost is above 14")
        } else if number("rounds") > Some(MOST_SHA_CRYPT_ROUNDS) {
            Scheme::Unusable("the hash has more than 1,000,000 rounds")
        } else if text.starts_with("$apr1$") {
            Scheme::Apr1(text.to_string())
        } else {
            Scheme::Crypt(text.to_string())
        })
    }

    /// Whether [`Self::verify`] takes too long for a request worker.
    pub fn is_slow(&self) -> bool {
        matches!(self.0, Scheme::Apr1(_) | Scheme::Crypt(_))
    }

    pub fn verify(&self, password: &[u8]) -> bool {
        if self.is_slow() && password.len() > LONGEST_PASSWORD {
            return false;
        }
        match &self.0 {
            // Digests are compared, so that the time taken does not tell the length.
            Scheme::Plain(expected) => Sha1::digest(expected).ct_eq(&Sha1::digest(password)).into(),
            Scheme::Sha1(stored) => {
                let (digest, salt) = stored.split_at(SHA1_LENGTH);
                Sha1::new().chain_update(password).chain_update(salt).finalize().ct_eq(digest).into()
            }
            Scheme::Apr1(hash) => {
                str::from_utf8(password).is_ok_and(|password| htauth::verify_password(password, hash).unwrap_or(false))
            }
            Scheme::Crypt(hash) => pwhash::unix::verify(password, hash),
            Scheme::Unusable(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of `password`, by `openssl passwd`, `openssl sha1` and libc's crypt.
    const HASHES: [&str; 12] = [
        "$apr1$r31....$kMmt8Ia8qcWk4vKKEhpgx1",
        "$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/",
        "$5$saltsalt$gOjOtoMpVhru2uyjeJSEc/JaLQWOXMNmlOnj6T4AtC.",
        "$5$rounds=1000$salt$p.wiWs2zrZ7irikO2AL64QDIJo00A3KDq2xWHpLJGgB",
        "$6$rounds=1000$s$ih15dMz95fxoR4UE4XOx/kI3ZolBYLbZ3tmcD2WkMRpCgMlylVVtTgcBh82GEohTb.qAfqBTNpZChVABAHw8G0",
        "$2a$04$bvIG6Nmid91Mu9RcmmWZfOGUXL/cBhCDpGksnHBEIu.Ty/ANEcxWW",
        "$2b$04$bvIG6Nmid91Mu9RcmmWZfOGUXL/cBhCDpGksnHBEIu.Ty/ANEcxWW",
        "$2y$04$bvIG6Nmid91Mu9RcmmWZfOGUXL/cBhCDpGksnHBEIu.Ty/ANEcxWW",
        "abJnggxhB/yWI",
        "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=",
        "{SSHA}yI6cZwQadOA1e+/f+T+H3eCQQhRzYWx0",
        "{PLAIN}password",
    ];

    fn passes(file: &str, user: &str, password: &str) -> bool {
        Users::from_file(file.as_bytes()).hash(user.as_bytes()).is_some_and(|hash| hash.verify(password.as_bytes()))
    }

    #[test]
    fn every_scheme_takes_its_password_and_no_other() {
        for hash in HASHES {
            let file = format!("ann:{hash}");
            assert!(passes(&file, "ann", "password"), "{hash}");
            for wrong in ["", "passwor", "Password", hash] {
                assert!(!passes(&file, "ann", wrong), "{hash} took {wrong:?}");
            }
        }
    }

    #[test]
    fn a_cut_hash_lets_nobody_in() {
        for hash in HASHES {
            for length in 0..hash.len() {
                assert!(!passes(&format!("ann:{}", &hash[..length]), "ann", "password"), "{hash} cut to {length}");
            }
        }
    }

    #[test]
    fn comments_line_ends_and_third_fields_are_skipped_and_the_first_line_wins() {
        let file = "#eve:{PLAIN}x\n\nann:{PLAIN}one\r\nbob:{PLAIN}two:Bob B.\nann:{PLAIN}three\nnoise";
        assert!(passes(file, "ann", "one") && passes(file, "bob", "two"));
        assert!(!passes(file, "ann", "three") && !passes(file, "#eve", "x") && !passes(file, "noise", ""));
    }

    #[test]
    fn a_map_value_may_end_in_a_newline() {
        let users = Users::from_map([("ann", b"{PLAIN}one\n".as_slice())]);
        assert!(users.hash(b"ann").unwrap().verify(b"one"));
        assert_eq!(format!("{users:?}"), "Users(1)");
    }

    #[test]
    fn unknown_and_costly_hashes_are_listed() {
        let (bcrypt, sha) = ("a".repeat(53), "a".repeat(43));
        let file = format!("a:secret\nb:$2y$15${bcrypt}\nc:$5$rounds=1000001$salt${sha}\nd:$2y$14${bcrypt}");
        assert_eq!(Users::from_file(file.as_bytes()).unusable().len(), 3);
        assert!(!passes(&file, "a", "secret"));
    }

    #[test]
    fn a_digest_belongs_to_its_realm() {
        let (one, two) = ("1".repeat(32), "A".repeat(32));
        let users = Users::from_file(format!("ann:first:{one}\nann:second:{two}\n").as_bytes());
        assert_eq!(users.digest(b"ann", "second"), Some("a".repeat(32).as_str()));
        assert!(users.has_realm("first") && !users.has_realm("third"));
    }
}
