//! Reads any bytes as edits to a valid chain. Lengths are mended and the result is signed again, so that an edit gets
//! past the parser's first step and past the signature.

use super::fields::*;
use super::{LEAF, MIDDLE, ROOT, Scene, Specimen};
use crate::pki::trust_store::certificate::Certificate;
use crate::pki::trust_store::der::{self, Reader, Value, encode, primitive};
use crate::pki::trust_store::signature::handshake_key;
use crate::pki::trust_store::{ClientCertificate, is_for_host};

/// Which document, which of its values, how to change it, and two arguments.
type Edit = [u8; 5];

const MAX_EDITS: usize = 8;
const DOCUMENTS: usize = 5;

/// Panics if the verifier does, or if it accepts what it never may. Returns the specimen if that is accepted and a
/// handshake with it could succeed.
pub fn check(input: &[u8]) -> Option<Specimen> {
    describe(input);
    let (mode, edits) = input.split_first()?;
    let (is_backend, is_forged) = (mode & 1 != 0, mode & 6 == 6);
    let scene = Scene {
        host: is_backend.then_some("api.team.test"),
        ..with_every_field()
    };
    let edits = edits.as_chunks().0.iter().take(MAX_EDITS);
    let edited = |document: usize, der: Vec<u8>| {
        edits
            .clone()
            .filter(|edit| usize::from(edit[0]) % DOCUMENTS == document)
            .fold(der, |der, edit| apply(&der, edit))
    };
    let specimen = scene.sign_with(|document, signer, message| {
        if is_forged {
            edited(document, signer.sign(message))
        } else {
            signer.sign(edited(document, message))
        }
    });
    describe(&specimen.sent[LEAF]);
    specimen.verify().ok()?;

    for place in [LEAF, MIDDLE].into_iter().filter(|_| is_forged) {
        let genuine = scene.certificates[place].message();
        assert!(
            specimen.sent[place].windows(genuine.len()).any(|part| part == genuine),
            "a forgery was accepted"
        );
    }
    let verified = Certificate::parse(&specimen.sent[LEAF]).unwrap().key.encoded;
    assert_eq!(
        handshake_key(&specimen.sent[LEAF])?,
        verified,
        "the handshake would prove another key"
    );
    (verified == scene.certificates[LEAF].key.public()).then_some(specimen)
}

/// What is done with a certificate before it is trusted.
fn describe(der: &[u8]) {
    is_for_host(der, "api.team.test");
    if let Some(described) = ClientCertificate::new(der) {
        let names = described.subject + &described.issuer;
        assert!(
            names.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "{names:?} is not fit for a header"
        );
    }
}

/// A valid scene in which everything that the verifier reads occurs.
pub fn with_every_field() -> Scene {
    let mut scene = Scene {
        has_lists: true,
        ..Scene::plain()
    };
    let root = scene.certificates[ROOT].subject.clone();
    let point = full_name(&[general_name("URI:http://crl.test/1"), directory(&root)]);
    let names = [
        "DNS:*.team.test",
        "email:a@team.test",
        "URI:spiffe://team.test/a",
        "IP:0a000001",
        "dirName:team",
    ];
    let bases = [
        "DNS:team.test",
        "email:team.test",
        "URI:team.test",
        "IP:0a000000ff000000",
        "dirName:team",
    ];
    scene.certificates[LEAF].extensions.extend([
        key_usage(0x80).critical(),
        purposes(&[SERVER_AUTH, CLIENT_AUTH]),
        netscape_type(0xc0),
        authority_id(&[1], &root, &[2]),
        alternative_names(&[&names[..], &["1.3.6.1.4.1.311.20.2.3:a@team", "RID:1.2.3"]].concat()),
        distribution_points(&[[point.clone(), encode(primitive(1), &[7, 0x7f, 0x80])].concat()]),
    ]);
    scene.certificates[MIDDLE].extensions = vec![
        basic_constraints(true, Some(0)).critical(),
        key_usage(0x06),
        key_id(1),
        name_constraints(&bases, &["DNS:admin.team.test", "email:b@team.test", "URI:.team.test"]).critical(),
    ];
    scene.certificates[ROOT]
        .extensions
        .extend([key_id(2), authority_id(&[2], &[], &[])]);
    scene.lists[0].entries = vec![(vec![1], vec![reason(8)]), (vec![5], vec![reason(1)])];
    scene.lists[0].extensions = vec![
        issuing_point(&[point, encode(primitive(1), &[0xff])]),
        authority_id(&[1], &[], &[]),
    ];
    scene
}

fn apply(der: &[u8], [_, place, how, first, second]: &Edit) -> Vec<u8> {
    let mut count = 0;
    rebuild(der, &mut |_| {
        count += 1;
        None
    });
    let (wanted, mut seen) = (usize::from(*place) % count.max(1), 0);
    rebuild(der, &mut |value| {
        seen += 1;
        (seen == wanted + 1).then(|| change(value, *how, *first, *second))
    })
}

/// Offers each value to `replace`, those within an extension's octet string too.
fn rebuild(der: &[u8], replace: &mut dyn FnMut(Value<'_>) -> Option<Vec<u8>>) -> Vec<u8> {
    let Ok(values) = der::read_all(der, |reader| reader.each(Reader::any)) else {
        return der.into();
    };
    let rebuilt = values.into_iter().flat_map(|value| match replace(value) {
        Some(replacement) => replacement,
        None if value.tag & 0x20 != 0 || value.tag == der::OCTET_STRING => {
            encode(value.tag, &rebuild(value.content, replace))
        }
        None => value.encoded.into(),
    });
    rebuilt.collect()
}

fn change(value: Value<'_>, how: u8, first: u8, second: u8) -> Vec<u8> {
    let (tag, content) = (value.tag, value.content);
    let (before, after) = content.split_at(usize::from(first) % content.len().max(1));
    let rest = after.get(1..).unwrap_or_default();
    match how % 12 {
        0 => Vec::new(),
        1 => value.encoded.repeat(2),
        2 => encode(first, content),
        3 => encode(tag ^ (1 << (first % 8)), content),
        4 => encode(tag, before),
        5 => encode(tag, &[before, &[second], after].concat()),
        6 => encode(tag, &[before, &[second], rest].concat()),
        7 => encode(
            tag,
            &[before, &[after.first().unwrap_or(&0) ^ (1 << (second % 8))], rest].concat(),
        ),
        8 => [value.encoded, &encode(first, &[second])].concat(),
        9 => encode(first, value.encoded),
        // A length in the long form, and then one that is wrong.
        10 => [&[tag, 0x82][..], &(content.len() as u16).to_be_bytes(), content].concat(),
        _ => [&[tag, first], content].concat(),
    }
}
