//! Traditional crypt(3), which encrypts a block of zeros 25 times with the password as the DES key.
//!
//! The salt changes the inside of each DES round, so a library's DES cannot compute it. The tables are those of
//! FIPS 46-3, which numbers bits from 1, starting at the highest.

use super::crypt_base64;

const ENCRYPTIONS: usize = 25;

/// PC-1, which picks the two halves of 28 bits from the key.
const KEY_CHOICE: [u8; 56] = [
    57, 49, 41, 33, 25, 17, 9, 1, 58, 50, 42, 34, 26, 18, 10, 2, 59, 51, 43, 35, 27, 19, 11, 3, 60, 52, 44, 36, 63, 55,
    47, 39, 31, 23, 15, 7, 62, 54, 46, 38, 30, 22, 14, 6, 61, 53, 45, 37, 29, 21, 13, 5, 28, 20, 12, 4,
];
/// How far the halves of the key are rotated before each round.
const KEY_ROTATIONS: [u32; 16] = [1, 1, 2, 2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2, 1];
/// PC-2, which picks a round's key from the halves.
const ROUND_KEY_CHOICE: [u8; 48] = [
    14, 17, 11, 24, 1, 5, 3, 28, 15, 6, 21, 10, 23, 19, 12, 4, 26, 8, 16, 7, 27, 20, 13, 2, 41, 52, 31, 37, 47, 55, 30,
    40, 51, 45, 33, 48, 44, 49, 39, 56, 34, 53, 46, 42, 50, 36, 29, 32,
];
/// E, which expands half a block to 48 bits.
const EXPANSION: [u8; 48] = [
    32, 1, 2, 3, 4, 5, 4, 5, 6, 7, 8, 9, 8, 9, 10, 11, 12, 13, 12, 13, 14, 15, 16, 17, 16, 17, 18, 19, 20, 21, 20, 21,
    22, 23, 24, 25, 24, 25, 26, 27, 28, 29, 28, 29, 30, 31, 32, 1,
];
/// S1 to S8. Each has four rows, and each hex digit of a row is one column.
#[rustfmt::skip]
const S_BOXES: [[u64; 4]; 8] = [
    [0xe4d12fb83a6c5907, 0x0f74e2d1a6cb9538, 0x41e8d62bfc973a50, 0xfc8249175b3ea06d],
    [0xf18e6b34972dc05a, 0x3d47f28ec01a69b5, 0x0e7ba4d158c6932f, 0xd8a13f42b67c05e9],
    [0xa09e63f51dc7b428, 0xd709346a285ecbf1, 0xd6498f30b12c5ae7, 0x1ad069874fe3b52c],
    [0x7de3069a1285bc4f, 0xd8b56f03472c1ae9, 0xa690cb7df13e5284, 0x3f06a1d8945bc72e],
    [0x2c417ab6853fd0e9, 0xeb2c47d150fa3986, 0x421bad78f9c5630e, 0xb8c71e2d6f09a453],
    [0xc1af92680d34e75b, 0xaf427c9561de0b38, 0x9ef528c3704a1db6, 0x432c95fabe17608d],
    [0x4b2ef08d3c975a61, 0xd0b7491ae35c2f86, 0x14bdc37eaf680592, 0x6bd814a7950fe23c],
    [0xd2846fb1a93e50c7, 0x1fd8a374c56b0e92, 0x7b419ce206adf358, 0x21e74a8dfc90356b],
];
/// P, which permutes the output of the S-boxes.
const PERMUTATION: [u8; 32] = [
    16, 7, 20, 21, 29, 12, 28, 17, 1, 15, 23, 26, 5, 18, 31, 10, 2, 8, 24, 14, 32, 27, 3, 9, 19, 13, 30, 6, 22, 11, 4,
    25,
];
/// The inverse of the initial permutation.
const FINAL_PERMUTATION: [u8; 64] = [
    40, 8, 48, 16, 56, 24, 64, 32, 39, 7, 47, 15, 55, 23, 63, 31, 38, 6, 46, 14, 54, 22, 62, 30, 37, 5, 45, 13, 53, 21,
    61, 29, 36, 4, 44, 12, 52, 20, 60, 28, 35, 3, 43, 11, 51, 19, 59, 27, 34, 2, 42, 10, 50, 18, 58, 26, 33, 1, 41, 9,
    49, 17, 57, 25,
];

/// The whole hash of a password, or `None` unless `salt` is two characters of crypt's alphabet.
pub fn hash(password: &[u8], salt: &str) -> Option<String> {
    let expansion = salted_expansion(salt)?;
    let round_keys = round_keys(password);
    // The initial permutation leaves zeros as they are, and undoes the final one between two encryptions.
    let (mut left, mut right) = (0, 0);
    for _ in 0..ENCRYPTIONS {
        for key in round_keys {
            let substituted = substitute(permute(right, 32, &expansion) ^ key);
            (left, right) = (right, left ^ permute(substituted, 32, &PERMUTATION));
        }
        (left, right) = (right, left);
    }
    let block = permute(left << 32 | right, 64, &FINAL_PERMUTATION);
    Some(format!("{salt}{}", crypt_base64::encode(&block.to_be_bytes())))
}

/// The expansion table, in which each set bit of the salt's twelve has swapped two entries.
fn salted_expansion(salt: &str) -> Option<[u8; 48]> {
    let &[low, high] = salt.as_bytes() else { return None };
    let bits = crypt_base64::value_of(high)? << 6 | crypt_base64::value_of(low)?;
    let mut expansion = EXPANSION;
    for bit in 0..12 {
        if bits & (1 << bit) != 0 {
            expansion.swap(bit, bit + 24);
        }
    }
    Some(expansion)
}

/// The key of each round. Only the low seven bits of the password's first eight bytes count.
fn round_keys(password: &[u8]) -> [u64; 16] {
    const HALF: u64 = (1 << 28) - 1;
    let mut key = [0; 8];
    for (slot, byte) in key.iter_mut().zip(password) {
        *slot = byte << 1;
    }
    let chosen = permute(u64::from_be_bytes(key), 64, &KEY_CHOICE);
    let (mut left, mut right) = (chosen >> 28, chosen & HALF);
    let mut keys = [0; 16];
    for (key, rotation) in keys.iter_mut().zip(KEY_ROTATIONS) {
        left = (left << rotation | left >> (28 - rotation)) & HALF;
        right = (right << rotation | right >> (28 - rotation)) & HALF;
        *key = permute(left << 28 | right, 56, &ROUND_KEY_CHOICE);
    }
    keys
}

/// Turns 48 bits into 32. Of each six, the outer two choose the row of an S-box and the inner four its column.
fn substitute(input: u64) -> u64 {
    let mut output = 0;
    for (index, rows) in S_BOXES.iter().enumerate() {
        let bits = ((input >> (42 - 6 * index)) & 0b11_1111) as usize;
        let row = ((bits >> 4) & 0b10) | (bits & 1);
        let column = (bits >> 1) & 0b1111;
        output = (output << 4) | ((rows[row] >> (60 - 4 * column)) & 0b1111);
    }
    output
}

/// Picks the bits that `table` lists from an input of `width` bits.
fn permute(input: u64, width: u8, table: &[u8]) -> u64 {
    let mut output = 0;
    for position in table {
        output = (output << 1) | ((input >> (width - position)) & 1);
    }
    output
}
