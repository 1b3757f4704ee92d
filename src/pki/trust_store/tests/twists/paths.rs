//! Which certificates there are, who has them, and how they refer to each other.

use super::Topic;
use crate::pki::trust_store::der::{self, encode};
use crate::pki::trust_store::specimens::fields::*;
use crate::pki::trust_store::specimens::{Draft, Key, LEAF, MIDDLE, ROOT, Scene};

pub fn twists() -> Topic {
    let mut topic = Topic::default();
    for depth in [0, 1, 3] {
        topic.add(format!("depth {depth}"), move |scene| scene.depth = depth);
    }
    for place in [MIDDLE, ROOT] {
        for (is_sent, is_trusted) in [(false, false), (false, true), (true, false), (true, true)] {
            topic.add(
                format!("CA {place} is sent: {is_sent}, trusted: {is_trusted}"),
                move |scene| {
                    (scene.certificates[place].is_sent, scene.certificates[place].is_trusted) = (is_sent, is_trusted);
                },
            );
        }
        twins(&mut topic, place);
        identifiers(&mut topic, place);
    }
    topic.add("the leaf is trusted", |scene| {
        scene.certificates[LEAF].is_trusted = true
    });
    topic.add("the root issues the leaf", |scene| issue(scene, LEAF, ROOT));
    topic.add("the leaf signs itself", |scene| issue(scene, LEAF, LEAF));
    topic.add("the leaf signs itself and is trusted", |scene| {
        issue(scene, LEAF, LEAF);
        scene.certificates[LEAF].is_trusted = true;
    });
    topic.add("the CAs sign each other", |scene| issue(scene, ROOT, MIDDLE));
    for path_length in [None, Some(1)] {
        topic.add(
            format!("a second intermediate, under a root of {path_length:?}"),
            move |scene| {
                insert_below_middle(scene, name(&[(COMMON_NAME, "lower")]));
                scene.certificates[ROOT].set(basic_constraints(true, path_length));
            },
        );
        topic.add(
            format!("the intermediate certifies its next key, under a root of {path_length:?}"),
            move |scene| {
                insert_below_middle(scene, scene.certificates[MIDDLE].subject.clone());
                scene.certificates[ROOT].set(basic_constraints(true, path_length));
            },
        );
    }
    spellings(&mut topic);
    topic
}

fn issue(scene: &mut Scene, subject: usize, issuer: usize) {
    let Draft { subject: name, key, .. } = scene.certificates[issuer].clone();
    (scene.certificates[subject].issuer, scene.certificates[subject].signer) = (name, key);
}

fn insert_below_middle(scene: &mut Scene, subject: Vec<u8>) {
    let (lower, middle) = (scene.certificates.len(), scene.certificates[MIDDLE].clone());
    let extensions = vec![basic_constraints(true, None), key_id(7), authority_id(&[1], &[], &[])];
    scene.certificates.push(Draft {
        subject,
        key: Key::Ed25519(7),
        serial: vec![7],
        extensions,
        ..middle
    });
    issue(scene, lower, MIDDLE);
    issue(scene, LEAF, lower);
    scene.certificates[MIDDLE].set(key_id(1));
    scene.certificates[LEAF].set(authority_id(&[7], &[], &[]));
}

/// A second certificate with the name of a CA, before it or after it.
fn twins(topic: &mut Topic, place: usize) {
    type Change = fn(&mut Draft);
    let changes: [(&str, Change); 8] = [
        ("is renewed", |_| {}),
        ("has expired", |twin| twin.dates[1] = time("250101000000Z")),
        ("has another key", |twin| twin.key = Key::Ed25519(8)),
        ("has another kind of key", |twin| twin.key = Key::P256),
        ("has another key and says so", |twin| {
            twin.key = Key::Ed25519(8);
            twin.set(key_id(8));
        }),
        ("is cross-signed", |twin| {
            twin.issuer = name(&[(COMMON_NAME, "old root")])
        }),
        ("is no CA", |twin| twin.set(basic_constraints(false, None))),
        ("is with the other party, and expired", |twin| {
            (twin.is_sent, twin.is_trusted) = (twin.is_trusted, twin.is_sent);
            twin.dates[1] = time("250101000000Z");
        }),
    ];
    for ((what, change), is_first) in changes.into_iter().flat_map(|each| [(each, false), (each, true)]) {
        topic.add(
            format!("a twin of CA {place} {what}; it is first: {is_first}"),
            move |scene| {
                scene.certificates[place].set(key_id(place as u8));
                scene.certificates[place - 1].set(authority_id(&[place as u8], &[], &[]));
                let mut twin = Draft {
                    serial: vec![8],
                    ..scene.certificates[place].clone()
                };
                change(&mut twin);
                if is_first {
                    std::mem::swap(&mut twin, &mut scene.certificates[place]);
                }
                scene.certificates.push(twin);
            },
        );
    }
}

fn identifiers(topic: &mut Topic, place: usize) {
    let (root, other) = (
        Scene::plain().certificates[ROOT].subject.clone(),
        name(&[(COMMON_NAME, "other")]),
    );
    let (id, serial) = (place as u8, place as u8 + 1);
    let claims = [
        authority_id(&[id], &root, &[serial]),
        authority_id(&[9], &[], &[]),
        authority_id(&[], &other, &[serial]),
        authority_id(&[], &root, &[9]),
    ];
    for (index, claim) in claims.into_iter().enumerate() {
        for subject in [place - 1, ROOT]
            .into_iter()
            .filter(|subject| (subject + 1).min(ROOT) == place)
        {
            let claim = claim.clone();
            topic.add(
                format!("certificate {subject} has authority identifier {index}"),
                move |scene| {
                    scene.certificates[place].set(key_id(id));
                    scene.certificates[subject].set(claim.clone());
                },
            );
        }
    }
}

/// How the leaf spells its issuer.
fn spellings(topic: &mut Topic) {
    let wide = |width: usize| {
        b"middle"
            .iter()
            .flat_map(|byte| [vec![0; width - 1], vec![*byte]].concat())
            .collect()
    };
    let values: [(u8, Vec<u8>); 10] = [
        (der::PRINTABLE_STRING, b"MIDDLE".into()),
        (der::IA5_STRING, b" middle\t\x0b".into()),
        (der::T61_STRING, b"middle".into()),
        (der::BMP_STRING, wide(2)),
        (der::UNIVERSAL_STRING, wide(4)),
        (der::NUMERIC_STRING, b"middle".into()),
        (der::OCTET_STRING, b"middle".into()),
        (der::UTF8_STRING, b"mid dle".into()),
        (der::UTF8_STRING, b"middle\0".into()),
        (der::UTF8_STRING, b"middle\xff".into()),
    ];
    let team = attribute(ORGANIZATION, der::UTF8_STRING, b"team");
    for (tag, value) in values {
        let issuer = name_of(&[team.clone(), attribute(COMMON_NAME, tag, &value)]);
        topic.add(format!("the issuer is {tag} {value:?}"), move |scene| {
            scene.certificates[LEAF].issuer = issuer.clone()
        });
    }
    let part = |first: &[u8], second: &[u8]| sequence(&[encode(der::SET, &[first, second].concat())]);
    let middle = attribute(COMMON_NAME, der::UTF8_STRING, b"middle");
    for (what, issuer, subject) in [
        (
            "in inner spaces",
            name(&[(COMMON_NAME, "my  ca")]),
            name(&[(COMMON_NAME, "my ca")]),
        ),
        (
            "in a letter that is not ASCII",
            name(&[(COMMON_NAME, "Ü")]),
            name(&[(COMMON_NAME, "ü")]),
        ),
        ("in the order within a part", part(&team, &middle), part(&middle, &team)),
        (
            "in their parts",
            part(&team, &middle),
            name_of(&[team.clone(), middle.clone()]),
        ),
    ] {
        topic.add(format!("the two names differ {what}"), move |scene| {
            (scene.certificates[LEAF].issuer, scene.certificates[MIDDLE].subject) = (issuer.clone(), subject.clone());
        });
    }
}
