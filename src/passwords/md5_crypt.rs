//! MD5-crypt (`$1$`), and Apache's `$apr1$`, which differs only in its prefix.

use md5::{Digest, Md5};

use super::crypt_base64;

const ROUNDS: usize = 1000;
/// The order in which the digest's bytes are written.
const ORDER: [usize; 16] = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 4, 10, 5, 11];

/// The whole hash of a password, from `prefix` on.
pub fn hash(password: &[u8], prefix: &str, salt: &str) -> String {
    let mut digest = initial_digest(password, prefix, salt);
    for round in 0..ROUNDS {
        let (first, last) = if round.is_multiple_of(2) {
            (digest.as_slice(), password)
        } else {
            (password, digest.as_slice())
        };
        let mut md5 = Md5::new_with_prefix(first);
        if !round.is_multiple_of(3) {
            md5.update(salt);
        }
        if !round.is_multiple_of(7) {
            md5.update(password);
        }
        md5.update(last);
        digest = md5.finalize().into();
    }
    format!("{prefix}{salt}${}", crypt_base64::encode_shuffled(&digest, &ORDER))
}

/// The digest that the first round starts from.
fn initial_digest(password: &[u8], prefix: &str, salt: &str) -> [u8; 16] {
    let alternate = Md5::digest([password, salt.as_bytes(), password].concat());
    let mut md5 = Md5::new_with_prefix([password, prefix.as_bytes(), salt.as_bytes()].concat());
    for chunk in password.chunks(alternate.len()) {
        md5.update(&alternate[..chunk.len()]);
    }
    // Each bit of the length adds a byte: zero if it is set, and else the first of the password.
    let mut length = password.len();
    while length > 0 {
        md5.update([if length & 1 == 1 { 0 } else { password[0] }]);
        length >>= 1;
    }
    md5.finalize().into()
}
