//! Digest auth as nginx's auth_digest module speaks it: MD5 with `qop=auth`.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use http::HeaderValue;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::passwords::Users;

const LIFETIME: Duration = Duration::from_secs(60);
const MAX_NONCES_IN_USE: usize = 65_536;

/// Milliseconds since the start, then a serial number: the order of issue.
type Nonce = (u64, u64);

/// Issues and checks nonces. A nonce is signed, not stored, so only a client that knows a password can make this grow.
pub struct Nonces {
    key: hmac::Key,
    start: Instant,
    issued: AtomicU64,
    /// One bit for each request count that was seen. Counts may arrive in any order.
    used: Mutex<BTreeMap<Nonce, u64>>,
}

impl Default for Nonces {
    fn default() -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>());
        Self {
            key,
            start: Instant::now(),
            issued: AtomicU64::new(0),
            used: Mutex::default(),
        }
    }
}

impl Nonces {
    fn encode(&self, (time, serial): Nonce) -> String {
        let text = format!("{time:016x}{serial:016x}");
        let signature = hmac::sign(&self.key, text.as_bytes());
        text + &hex::encode(&signature.as_ref()[..16])
    }

    fn issue(&self) -> String {
        self.encode((
            self.start.elapsed().as_millis() as u64,
            self.issued.fetch_add(1, Ordering::Relaxed),
        ))
    }

    /// Uses up one count of a nonce. `None` for a nonce that is forged, another replica's, old or used up, and for a
    /// count that was seen before.
    fn spend(&self, text: &str, count: &str, now: Instant) -> Option<()> {
        let number = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let nonce = (number(text.get(..16)?)?, number(text.get(16..32)?)?);
        let bit = 1u64.checked_shl(u32::from_str_radix(count, 16).ok()?)?;
        let oldest = now.duration_since(self.start).saturating_sub(LIFETIME).as_millis() as u64;
        if nonce.0 < oldest || !bool::from(self.encode(nonce).as_bytes().ct_eq(text.as_bytes())) {
            return None;
        }
        let mut used = self.used.lock();
        while used.first_key_value().is_some_and(|(first, _)| first.0 < oldest) {
            used.pop_first();
        }
        // What a full table forgets is older than all that it keeps, so it is refused here until it expires.
        if used.len() >= MAX_NONCES_IN_USE && !used.contains_key(&nonce) {
            used.first_entry().filter(|first| *first.key() < nonce)?.remove();
        }
        let counts = used.entry(nonce).or_default();
        if *counts & bit != 0 {
            return None;
        }
        *counts |= bit;
        Some(())
    }
}

/// Checks a request's `Authorization`. The error is the value of `WWW-Authenticate`. `target` is as the client typed
/// it.
pub fn check(
    nonces: &Nonces,
    users: &Users,
    realm: &str,
    method: &str,
    target: &str,
    authorization: Option<&[u8]>,
) -> Result<(), HeaderValue> {
    let fields = authorization.and_then(|header| fields(str::from_utf8(header).ok()?));
    let stale = match fields
        .as_ref()
        .and_then(|fields| prove(fields, users, realm, method, target))
    {
        Some((nonce, count)) if nonces.spend(nonce, count, Instant::now()).is_some() => return Ok(()),
        // The password is right, so the client may try again without asking its user.
        Some(_) => r#", stale="true""#,
        None => "",
    };
    let realm = realm.replace('\\', r"\\").replace('"', r#"\""#);
    let challenge = format!(
        r#"Digest algorithm="MD5", qop="auth", realm="{realm}", nonce="{}"{stale}"#,
        nonces.issue()
    );
    Err(HeaderValue::try_from(challenge).unwrap_or(HeaderValue::from_static("Digest")))
}

type Fields = HashMap<String, String>;

/// The nonce and count of a response that shows the password, for this very request.
fn prove<'a>(fields: &'a Fields, users: &Users, realm: &str, method: &str, target: &str) -> Option<(&'a str, &'a str)> {
    let field = |name: &str| fields.get(name).map(String::as_str);
    let (nonce, count, uri) = (field("nonce")?, field("nc")?, field("uri")?);
    // Some clients leave the query out, which nginx allows.
    if uri != target && Some(uri) != target.split('?').next() {
        return None;
    }
    let secret = users.digest(field("username")?.as_bytes(), realm)?;
    let expected = md5(&[secret, nonce, count, field("cnonce")?, "auth", &md5(&[method, uri])]);
    let is_right = bool::from(expected.as_bytes().ct_eq(field("response")?.as_bytes()));
    if is_right { Some((nonce, count)) } else { None }
}

fn md5(parts: &[&str]) -> String {
    hex::encode(Md5::digest(parts.join(":")))
}

fn fields(header: &str) -> Option<Fields> {
    let (_, mut rest) = header
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("digest"))?;
    let mut fields = Fields::new();
    while let Some((name, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (token, rest) = after.split_once(',').unwrap_or((after, ""));
                (token.trim().into(), rest)
            }
        };
        fields.insert(name.trim_matches([' ', '\t', ',']).to_ascii_lowercase(), value);
    }
    Some(fields)
}

/// The text up to the closing quote, and what follows it.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let (mut text, mut characters) = (String::new(), quoted.chars());
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str())),
            '\\' => text.push(characters.next()?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn users() -> Users {
        Users::from_file(format!("ann:staff:{}", md5(&["ann", "staff", "secret"])).as_bytes())
    }

    fn answer(nonce: &str, count: u32, password: &str, uri: &str) -> String {
        let (secret, count) = (md5(&["ann", "staff", password]), format!("{count:08x}"));
        let response = md5(&[&secret, nonce, &count, "a,\"b", "auth", &md5(&["GET", uri])]);
        format!(
            r#"Digest username="ann", nonce="{nonce}",uri="{uri}", nc={count}, cnonce="a,\"b", response="{response}""#
        )
    }

    /// `Err(true)` is a challenge that says `stale`.
    fn get(nonces: &Nonces, header: &str) -> Result<(), bool> {
        check(nonces, &users(), "staff", "GET", "/a?b=c", Some(header.as_bytes()))
            .map_err(|challenge| challenge.to_str().unwrap().ends_with(r#"stale="true""#))
    }

    #[test]
    fn the_example_of_rfc_2617_is_proven() {
        let users = Users::from_file(b"Mufasa:testrealm@host.com:939e7578ed9e3c518a452acee763bce9");
        let header = r#"Digest username="Mufasa", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093", uri="/dir/index.html",
            qop=auth, nc=00000001, cnonce="0a4f113b", response="6629fae49393a05397450978507c4ef1""#;
        let fields = fields(&header.replace('\n', "")).unwrap();
        assert!(prove(&fields, &users, "testrealm@host.com", "GET", "/dir/index.html").is_some());
        assert!(prove(&fields, &users, "testrealm@host.com", "PUT", "/dir/index.html").is_none());
    }

    #[test]
    fn each_count_passes_once_in_any_order() {
        let nonces = Nonces::default();
        let nonce = nonces.issue();
        let verdicts = [2, 1, 2, 64].map(|count| get(&nonces, &answer(&nonce, count, "secret", "/a?b=c")));
        assert_eq!(verdicts, [Ok(()), Ok(()), Err(true), Err(true)]);
    }

    #[test]
    fn a_wrong_password_or_target_is_not_stale_and_a_foreign_nonce_is() {
        let nonces = Nonces::default();
        assert_eq!(get(&nonces, &answer(&nonces.issue(), 1, "guess", "/a?b=c")), Err(false));
        assert_eq!(
            get(&nonces, &answer(&nonces.issue(), 1, "secret", "/other")),
            Err(false)
        );
        assert_eq!(get(&nonces, r#"Digest username="ann"#), Err(false));
        assert_eq!(
            get(&nonces, &answer(&Nonces::default().issue(), 1, "secret", "/a?b=c")),
            Err(true)
        );
    }

    #[test]
    fn a_nonce_expires() {
        let nonces = Nonces::default();
        assert_eq!(nonces.spend(&nonces.issue(), "1", Instant::now() + LIFETIME * 2), None);
    }

    #[test]
    fn a_nonce_that_a_full_table_forgot_cannot_be_replayed() {
        let nonces = Nonces::default();
        nonces
            .used
            .lock()
            .extend((0..MAX_NONCES_IN_USE as u64).map(|serial| ((0, serial), 0b10)));
        assert_eq!(nonces.spend(&nonces.encode((1, 0)), "1", nonces.start), Some(()));
        assert_eq!(nonces.spend(&nonces.encode((0, 0)), "1", nonces.start), None);
        assert_eq!(nonces.used.lock().len(), MAX_NONCES_IN_USE);
    }
}
