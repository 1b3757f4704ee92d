use super::*;

/// Hashes of `password`, made by `openssl passwd`, `openssl sha1` and libc's crypt.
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
    Users::from_file(file.as_bytes())
        .hash(user.as_bytes())
        .is_some_and(|hash| hash.verify(password.as_bytes()))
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
            assert!(
                !passes(&format!("ann:{}", &hash[..length]), "ann", "password"),
                "{hash} cut to {length}"
            );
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

fn verifies(hash: &str, password: &[u8]) -> bool {
    Hash::new(hash.as_bytes()).verify(password)
}

#[test]
fn the_hashes_of_openssl_and_libc_take_their_passwords_and_no_other() {
    let vectors = include_str!("testdata/vectors.txt").lines();
    for line in vectors.filter(|line| !line.starts_with('#')) {
        let (password, hash) = line.split_once(':').unwrap();
        assert!(verifies(hash, password.as_bytes()), "{line}");
        assert!(!verifies(hash, format!("!{password}").as_bytes()), "{line}");
    }
}

#[test]
fn des_reads_seven_bits_of_the_first_eight_bytes() {
    assert!(verifies("abJnggxhB/yWI", b"password and more"));
    assert!(verifies("abJnggxhB/yWI", b"\xf0assword"));
}

#[test]
fn bcrypt_reads_the_first_72_bytes() {
    let hash = "$2a$05$......................YgIDy4hFBdVlc/6LHnD9mX488r9cLd2";
    assert!(verifies(hash, &[b'x'; 72]) && verifies(hash, &[b'x'; 256]));
    assert!(!verifies(hash, &[b'x'; 71]));
}

#[test]
fn a_slow_hash_takes_no_password_above_256_bytes() {
    let password = |length| format!("{:x<length$}", "password");
    assert!(verifies("abJnggxhB/yWI", password(256).as_bytes()));
    assert!(!verifies("abJnggxhB/yWI", password(257).as_bytes()));
}

#[test]
fn a_hash_that_crypt_would_write_differently_lets_nobody_in() {
    for hash in [
        "$5$rounds=999$salt$p.wiWs2zrZ7irikO2AL64QDIJo00A3KDq2xWHpLJGgB",
        "$5$rounds=01000$salt$p.wiWs2zrZ7irikO2AL64QDIJo00A3KDq2xWHpLJGgB",
        // The spare bits at the end of the salt, or of the checksum, are not zero.
        "$2y$04$bvIG6Nmid91Mu9RcmmWZfPGUXL/cBhCDpGksnHBEIu.Ty/ANEcxWW",
        "$2y$04$bvIG6Nmid91Mu9RcmmWZfOGUXL/cBhCDpGksnHBEIu.Ty/ANEcxWX",
        "$1$saltsalt$qjXMvbEw8oaL.CzflDtaK3",
        "abJnggxhB/yWJ",
    ] {
        assert!(!verifies(hash, b"password"), "{hash}");
    }
}

#[test]
fn md5_crypt_takes_punctuation_in_its_salt_and_a_password_that_is_not_utf8() {
    assert!(verifies("$apr1$a+b=c$hbV8txGQgrBsPCvz9clps.", b"password"));
    assert!(verifies("$1$a+b=c$yMSiIcZ8v9loMGFXLHPxp1", b"password"));
    assert!(verifies("$1$salt$IIzepeePccSWgezgPPeY2/", b"caf\xe9"));
    assert!(verifies("$apr1$salt$SaYJNqmi5tOztPpbgzPsx1", b"caf\xe9"));
}
