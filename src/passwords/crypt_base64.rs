//! The base 64 of crypt(3), which has its own alphabet and no padding.

use base64::Engine;
use base64::alphabet::CRYPT;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;

/// The six bits that a character stands for.
pub fn value_of(character: u8) -> Option<usize> {
    CRYPT.as_str().bytes().position(|each| each == character)
}

/// Encodes bytes with the highest bits first, as DES crypt does.
pub fn encode(bytes: &[u8]) -> String {
    GeneralPurpose::new(&CRYPT, NO_PAD).encode(bytes)
}

/// Encodes a digest as MD5-crypt and SHA-crypt do. `order` lists the indices of its bytes. Each three of them make a
/// big-endian number, which is written with the lowest bits first.
pub fn encode_shuffled<const N: usize>(digest: &[u8; N], order: &[usize; N]) -> String {
    let mut text = String::new();
    for group in order.chunks(3) {
        let mut number = 0;
        for index in group {
            number = number << 8 | usize::from(digest[*index]);
        }
        for _ in 0..=group.len() {
            text.push(char::from(CRYPT.as_str().as_bytes()[number % 64]));
            number /= 64;
        }
    }
    text
}
