//! The lines of an htpasswd or htdigest file.

use std::collections::HashMap;
use std::fmt;

use super::hash::Hash;

/// The users of a password file, by name.
#[derive(Default)]
pub struct Users(HashMap<Box<[u8]>, User>);

struct User {
    /// The hash on the user's first line, as nginx reads no further.
    hash: Hash,
    /// Each realm with its digest. An htdigest file has one line per realm.
    digests: Vec<(Box<[u8]>, String)>,
}

impl Users {
    /// Reads an htpasswd or htdigest file. Comments and lines without a colon are skipped.
    pub fn from_file(file: &[u8]) -> Self {
        let mut users = Self::default();
        for line in file.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#")) {
            let line = line.split(|byte| *byte == b'\r').next().unwrap_or_default();
            let mut fields = line.split(|byte| *byte == b':');
            let (Some(name), Some(second)) = (fields.next(), fields.next()) else {
                continue;
            };
            let user = users.0.entry(name.into()).or_insert_with(|| User {
                hash: Hash::new(second),
                digests: vec![],
            });
            if let Some(digest) = fields
                .next()
                .and_then(|third| hex::decode(third).ok())
                .filter(|md5| md5.len() == 16)
            {
                user.digests.push((second.into(), hex::encode(digest)));
            }
        }
        users
    }

    /// Reads a Secret with one key per user, which ingress-nginx writes out as a file.
    pub fn from_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let lines = entries
            .into_iter()
            .flat_map(|(name, hash)| [name.as_bytes(), b":", hash, b"\n"]);
        Self::from_file(&lines.collect::<Vec<_>>().concat())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The hash that basic auth checks this user's password against.
    pub fn hash(&self, user: &[u8]) -> Option<&Hash> {
        self.0.get(user).map(|user| &user.hash)
    }

    /// The MD5 of `user:realm:password`, in lower-case hex.
    pub fn digest(&self, user: &[u8], realm: &str) -> Option<&str> {
        let mut digests = self.0.get(user)?.digests.iter();
        digests
            .find(|(each, _)| **each == *realm.as_bytes())
            .map(|(_, digest)| digest.as_str())
    }

    /// Why some users can never pass basic auth: one cause for each. Names are left out, as they are part of the Secret.
    pub fn unusable(&self) -> Vec<&'static str> {
        let mut causes: Vec<_> = self.0.values().filter_map(|user| user.hash.why_unusable()).collect();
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
