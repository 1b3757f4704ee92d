//! The users of an htpasswd or htdigest file, read as nginx reads them, and the hashes of their passwords.

mod crypt_base64;
mod des_crypt;
mod hash;
mod md5_crypt;
mod sha_crypt;
#[cfg(test)]
mod tests;
mod users;

pub use self::hash::Hash;
pub use self::users::Users;
