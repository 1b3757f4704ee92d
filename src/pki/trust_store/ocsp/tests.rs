use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

use super::OcspQuestion;
use crate::pki::trust_store::der::{BIT_STRING, ENUMERATED, NULL, OCTET_STRING, constructed, encode, primitive};
use crate::pki::trust_store::specimens::fields::{extension, general_name, integer, oid, sequence, time};
use crate::pki::trust_store::specimens::{LEAF, MIDDLE, NOW, Scene};

const AT: i64 = NOW as i64;
const MALFORMED: Result<i64, &str> = Err("the answer is not a successful OCSP response");

/// The key that [`Scene::plain`] gives the certificate at this place.
fn key(place: usize) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[place as u8; 32]).unwrap()
}

fn chain(serial: &[u8]) -> Vec<CertificateDer<'static>> {
    let mut scene = Scene::plain();
    let access = sequence(&[oid("1.3.6.1.5.5.7.48.1"), general_name("URI:http://ocsp.test")]);
    scene.certificates[LEAF].set(extension("1.3.6.1.5.5.7.1.1", sequence(&[access])));
    scene.certificates[LEAF].serial = serial.into();
    scene.sign().sent.into_iter().map(CertificateDer::from).collect()
}

fn question(serial: &[u8]) -> OcspQuestion {
    OcspQuestion::about(&chain(serial)).unwrap().unwrap()
}

fn cert_id(serial: &[u8]) -> Vec<u8> {
    sequence(&[
        sequence(&[oid("1.3.14.3.2.26"), encode(NULL, &[])]),
        encode(OCTET_STRING, &Sha1::digest(&Scene::plain().certificates[LEAF].issuer)),
        encode(OCTET_STRING, &Sha1::digest(key(MIDDLE).public_key())),
        integer(serial),
    ])
}

/// A response that is yet to be signed. By default it says that serial 1 is good from [`NOW`] on.
struct Draft {
    serial: Vec<u8>,
    status: Vec<u8>,
    this_update: &'static str,
    next_update: Option<&'static str>,
    signer: usize,
    certificates: Vec<Vec<u8>>,
}

impl Default for Draft {
    fn default() -> Self {
        Self {
            serial: vec![1],
            status: encode(primitive(0), &[]),
            this_update: "20300101000000Z",
            next_update: None,
            signer: MIDDLE,
            certificates: Vec::new(),
        }
    }
}

impl Draft {
    fn sign(self) -> Vec<u8> {
        let next_update = self.next_update.map(|text| encode(constructed(0), &time(text)));
        let single = sequence(&[
            cert_id(&self.serial),
            self.status,
            time(self.this_update),
            next_update.unwrap_or_default(),
        ]);
        let responder = encode(constructed(2), &encode(OCTET_STRING, &[0; 20]));
        let data = sequence(&[responder, time(self.this_update), sequence(&[single])]);
        let signature = encode(BIT_STRING, &[&[0], key(self.signer).sign(&data).as_ref()].concat());
        let certificates = encode(constructed(0), &sequence(&self.certificates));
        let basic = sequence(&[data, sequence(&[oid("1.3.101.112")]), signature, certificates]);
        let bytes = sequence(&[oid("1.3.6.1.5.5.7.48.1.1"), encode(OCTET_STRING, &basic)]);
        sequence(&[encode(ENUMERATED, &[0]), encode(constructed(0), &bytes)])
    }
}

fn judge(edit: impl FnOnce(&mut Draft)) -> Result<i64, &'static str> {
    let mut draft = Draft::default();
    edit(&mut draft);
    question(&[1]).good_until(&draft.sign(), AT)
}

#[test]
fn any_serial_number_is_asked_about_as_it_is_written() {
    for serial in [&[1][..], &[0], &[0, 0x80], &[0xff], &[0xff, 0x7f], &[0x80, 1], &[7; 30]] {
        let request = sequence(&[sequence(&[sequence(&[sequence(&[cert_id(serial)])])])]);
        assert_eq!(question(serial).request, request);
        let response = Draft {
            serial: serial.into(),
            ..Draft::default()
        };
        assert_eq!(question(serial).good_until(&response.sign(), AT), Ok(AT + 3600));
    }
}

#[test]
fn a_time_may_have_a_fraction_of_a_second_or_a_short_year() {
    assert_eq!(judge(|draft| draft.this_update = "20300101000000.25Z"), Ok(AT + 3600));
    assert_eq!(
        judge(|draft| draft.next_update = Some("20300101000100.5Z")),
        Ok(AT + 60)
    );
    assert_eq!(judge(|draft| draft.next_update = Some("300101000100Z")), Ok(AT + 60));
}

#[test]
fn a_certificate_that_cannot_be_read_is_skipped() {
    assert_eq!(judge(|draft| draft.certificates.push(sequence(&[]))), Ok(AT + 3600));
}

#[test]
fn each_fault_has_its_reason() {
    let stale = Err("the response is not current");
    assert_eq!(judge(|draft| draft.this_update = "20300101000501Z"), stale);
    assert_eq!(judge(|draft| draft.next_update = Some("20300101000000Z")), stale);
    let not_good = Err("the certificate is revoked or unknown to its CA");
    assert_eq!(
        judge(|draft| draft.status = encode(constructed(1), &time("20290101000000Z"))),
        not_good
    );
    assert_eq!(judge(|draft| draft.status = encode(primitive(2), &[])), not_good);
    assert_eq!(
        judge(|draft| draft.serial = vec![2]),
        Err("the response is about another certificate")
    );
    assert_eq!(
        judge(|draft| draft.signer = LEAF),
        Err("the response is not signed for the certificate's issuer")
    );
}

#[test]
fn an_error_or_a_response_of_the_wrong_length_is_refused() {
    let (question, response) = (question(&[1]), Draft::default().sign());
    assert_eq!(
        question.good_until(&sequence(&[encode(ENUMERATED, &[3])]), AT),
        MALFORMED
    );
    assert_eq!(question.good_until(&[&response[..], &[0]].concat(), AT), MALFORMED);
    for length in 0..response.len() {
        assert_eq!(question.good_until(&response[..length], AT), MALFORMED);
    }
}
