//! Certificates as the `openssl` program makes and prints them.

use rustls::pki_types::UnixTime;

use super::openssl::Openssl;
use crate::pki::certificate::read_certificates;
use crate::pki::trust_store::specimens::fields::{COMMON_NAME, attribute, name_of};
use crate::pki::trust_store::specimens::{LEAF, Scene};
use crate::pki::trust_store::{ClientCertificate, TrustStore, Usage, der};

fn verify(openssl: &Openssl, ca: &str, leaf: &str) -> Result<(), String> {
    let (store, sent) = (
        TrustStore::from_pem(&openssl.read(ca), None)?,
        read_certificates(&openssl.read(leaf))?,
    );
    store
        .verify(&sent, 1, Usage::Client, UnixTime::now())
        .map_err(|rejection| rejection.to_string())
}

#[test]
fn an_algorithm_works_or_is_refused_by_name() {
    const PSS: &str = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen";
    let openssl = Openssl::new();
    let run = |arguments: &str| openssl.run(arguments).unwrap();
    let curve = |name: &str| format!("EC -pkeyopt ec_paramgen_curve:{name}");
    run(&format!("genpkey -algorithm {} -out leaf.key", curve("P-256")));
    run("req -new -key leaf.key -subj /CN=leaf -out request");
    // For each kind of CA: how it signs, and the name of what is refused.
    let usual = |refused| vec![(String::new(), refused)];
    let hashes = || {
        ["", "-sha384", "-sha512", "-sha1", "-sha224"]
            .map(String::from)
            .into_iter()
    };
    let of_hashes = || hashes().zip(["", "", "", "SHA-1", "SHA-224"]);
    let of_rsa = [
        (format!("{PSS}:digest"), ""),
        (format!("{PSS}:max"), "RSA-PSS"),
        ("-sha3-256".into(), "SHA-3"),
    ];
    for (key, signatures) in [
        ("RSA".into(), of_hashes().chain(of_rsa).collect()),
        (curve("P-256"), of_hashes().collect()),
        (curve("P-384"), usual("")),
        (curve("P-521"), usual("")),
        ("ED25519".into(), usual("")),
        ("ED448".into(), usual("Ed448")),
        ("RSA -pkeyopt rsa_keygen_bits:1024".into(), usual("2048")),
        ("RSA-PSS -pkeyopt rsa_keygen_bits:1024".into(), usual("RSA-PSS key")),
        (curve("brainpoolP256r1"), usual("brainpool")),
        (curve("secp256k1"), usual("secp256k1")),
        (
            curve("P-256 -pkeyopt ec_param_enc:explicit"),
            usual("does not name P-256"),
        ),
    ] {
        run(&format!("genpkey -algorithm {key} -out ca.key"));
        for (options, refused) in signatures {
            run(&format!("req -x509 -key ca.key -subj /CN=ca {options} -out ca"));
            run(&format!(
                "x509 -req -in request -CA ca -CAkey ca.key -set_serial 1 {options} -out leaf"
            ));
            match verify(&openssl, "ca", "leaf") {
                Ok(()) => assert_eq!(refused, "", "{key} {options}"),
                Err(cause) => assert!(
                    !refused.is_empty() && cause.contains(refused),
                    "{key} {options}: {cause}"
                ),
            }
        }
    }
}

#[test]
fn a_root_may_sign_itself_with_sha_1_and_be_its_own_leaf() {
    let openssl = Openssl::new();
    for arguments in [
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /CN=ca -sha1 -out ca",
        "req -new -key key -subj /CN=leaf -out request",
        "x509 -req -in request -CA ca -CAkey key -set_serial 1 -out leaf",
    ] {
        openssl.run(arguments).unwrap();
    }
    assert_eq!(
        [verify(&openssl, "ca", "leaf"), verify(&openssl, "ca", "ca")],
        [Ok(()), Ok(())]
    );
}

#[test]
fn subjects_and_serial_numbers_are_written_as_by_openssl() {
    let known = crate::pki::trust_store::names::SHORT_NAMES.iter().map(|(oid, _)| *oid);
    let mut attributes: Vec<_> = known
        .chain(["1.2.3.4"])
        .map(|oid| attribute(oid, der::UTF8_STRING, b"x"))
        .collect();
    let values: [(u8, &[u8]); 7] = [
        (der::UTF8_STRING, "# ü,+\"\\<>;=\r\n\0\x7f ".as_bytes()),
        (der::T61_STRING, b" \xfc"),
        (der::BMP_STRING, b"\x20\xac"),
        (der::UNIVERSAL_STRING, b"\0\x01\xf6\0"),
        (der::NUMERIC_STRING, b"12"),
        (der::BIT_STRING, b"\0\x01"),
        (der::SEQUENCE, b"\x0c\x01a"),
    ];
    attributes.extend(values.map(|(tag, value)| attribute(COMMON_NAME, tag, value)));
    let (openssl, mut scene) = (Openssl::new(), Scene::plain());
    scene.certificates[LEAF].subject = name_of(&attributes);
    for serial in [&[0][..], &[0xfb], &[0, 0xfb], &[1, 0]] {
        scene.certificates[LEAF].serial = serial.into();
        let leaf = &scene.sign().sent[LEAF];
        openssl.write("leaf", leaf);
        let ours = ClientCertificate::new(leaf).unwrap();
        let theirs = openssl
            .run("x509 -inform DER -in leaf -noout -nameopt RFC2253 -subject -serial")
            .unwrap();
        assert_eq!(format!("subject={}\nserial={}", ours.subject, ours.serial), theirs);
    }
}
