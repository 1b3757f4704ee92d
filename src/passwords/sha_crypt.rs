//! The text form of SHA-crypt (`$5$` and `$6$`). The crate `sha-crypt` computes the digests. Its own verifier is not
//! used, so that salts and rounds are read as crypt(3) reads them.

use sha_crypt::{Params, sha256_crypt, sha512_crypt};

use super::crypt_base64::encode_shuffled;

/// The rounds of a hash that names none.
const DEFAULT_ROUNDS: u32 = 5000;
/// The order in which the bytes of a SHA-256 digest are written.
const SHA256_ORDER: [usize; 32] = [
    0, 10, 20, 21, 1, 11, 12, 22, 2, 3, 13, 23, 24, 4, 14, 15, 25, 5, 6, 16, 26, 27, 7, 17, 18, 28, 8, 9, 19, 29, 31,
    30,
];
/// The order in which the bytes of a SHA-512 digest are written.
const SHA512_ORDER: [usize; 64] = [
    0, 21, 42, 22, 43, 1, 44, 2, 23, 3, 24, 45, 25, 46, 4, 47, 5, 26, 6, 27, 48, 28, 49, 7, 50, 8, 29, 9, 30, 51, 31,
    52, 10, 53, 11, 32, 12, 33, 54, 34, 55, 13, 56, 14, 35, 15, 36, 57, 37, 58, 16, 59, 17, 38, 18, 39, 60, 40, 61, 19,
    62, 20, 41, 63,
];

/// The whole hash of a password. `id` is `5` or `6`, and `rounds` is the field `rounds=N`, if there is one. The result
/// is `None` for fewer than 1,000 rounds, which crypt(3) never writes.
pub fn hash(password: &[u8], id: &str, rounds: Option<&str>, salt: &str) -> Option<String> {
    let params = match rounds {
        Some(field) => field.parse().ok()?,
        None => Params::new(DEFAULT_ROUNDS).ok()?,
    };
    let checksum = match id {
        "5" => encode_shuffled(&sha256_crypt(password, salt.as_bytes(), params), &SHA256_ORDER),
        "6" => encode_shuffled(&sha512_crypt(password, salt.as_bytes(), params), &SHA512_ORDER),
        _ => return None,
    };
    if rounds.is_some() {
        Some(format!("${id}${params}${salt}${checksum}"))
    } else {
        Some(format!("${id}${salt}${checksum}"))
    }
}
