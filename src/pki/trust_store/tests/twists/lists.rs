//! Revocation lists.

use super::Topic;
use crate::pki::trust_store::der::{self, constructed, encode, primitive};
use crate::pki::trust_store::specimens::fields::*;
use crate::pki::trust_store::specimens::{Key, LEAF, ListDraft, MIDDLE, ROOT, Scene};

type Change = Box<dyn Fn(&mut ListDraft)>;

pub fn twists() -> Topic {
    let mut topic = Topic::default();
    topic.add("there are lists", |_| {});
    for list in [0, 1] {
        for (what, change) in changes() {
            topic.add(format!("list {list} {what}"), move |scene| {
                change(&mut scene.lists[list])
            });
        }
    }
    // A second list, older or newer, where one of the two revokes the leaf.
    for (day, revokes) in [(10, true), (20, false), (20, true)] {
        for (index, (what, change)) in changes().into_iter().enumerate() {
            // Which of two lists of the same second OpenSSL takes depends on the C library.
            let date = format!(
                "29{}{day}00{index:02}0{}Z",
                if day == 10 { 11 } else { 12 },
                u8::from(revokes)
            );
            topic.add(
                format!("a list of {date}, which revokes: {revokes}, {what}"),
                move |scene| {
                    let mut second = scene.lists[0].clone();
                    second.dates[0] = time(&date);
                    if revokes { &mut second } else { &mut scene.lists[0] }
                        .entries
                        .push((vec![1], vec![reason(6)]));
                    change(&mut second);
                    scene.lists.push(second);
                },
            );
        }
    }
    for place in [MIDDLE, ROOT] {
        topic.add(format!("CA {place} may not sign lists"), move |scene| {
            scene.certificates[place].set(key_usage(0x04))
        });
    }
    for (serial, listed) in [
        (&[0xfb][..], &[0xfb][..]),
        (&[0xfb], &[0, 0xfb]),
        (&[0, 0xfb], &[0xfb]),
        (&[1], &[0, 1]),
    ] {
        topic.add(format!("serial {serial:?}, and {listed:?} is revoked"), move |scene| {
            scene.certificates[LEAF].serial = serial.into();
            scene.lists[0].entries.push((listed.into(), Vec::new()));
        });
    }
    for serial in [1, 5] {
        topic.add_stricter(format!("a delta revokes {serial}"), move |scene| {
            let mut delta = ListDraft {
                entries: vec![(vec![serial], Vec::new())],
                ..scene.lists[0].clone()
            };
            delta.dates[0] = time("291230000000Z");
            delta.extensions.extend([
                extension("2.5.29.27", integer(&[1])).critical(),
                extension("2.5.29.20", integer(&[2])),
            ]);
            scene.lists.push(delta);
        });
    }
    points(&mut topic);
    for twist in &mut topic.0 {
        let apply = std::mem::replace(&mut twist.apply, Box::new(|_| {}));
        twist.apply = Box::new(move |scene| {
            scene.has_lists = true;
            apply(scene);
        });
    }
    topic
}

fn changes() -> Vec<(String, Change)> {
    let mut all: Vec<(String, Change)> = vec![
        ("is as it was".into(), Box::new(|_| {})),
        ("is empty".into(), Box::new(|list| list.entries.clear())),
        (
            "is another CA's".into(),
            Box::new(|list| list.issuer = name(&[(COMMON_NAME, "other")])),
        ),
        ("is forged".into(), Box::new(|list| list.signer = Key::Ed25519(9))),
        (
            "is not yet valid".into(),
            Box::new(|list| list.dates[0] = time("300101000001Z")),
        ),
        (
            "has expired".into(),
            Box::new(|list| list.dates[1] = time("291231235959Z")),
        ),
        ("never expires".into(), Box::new(|list| list.dates[1].clear())),
    ];
    let unknown = extension("1.2.3.4", encode(der::NULL, &[]));
    let entries = [
        (1, reason(1)),
        (2, reason(6)),
        (3, reason(0)),
        (1, reason(8)),
        (9, unknown.clone().critical()),
    ];
    for (serial, extension) in entries {
        let what = format!("has serial {serial} with {} {:?}", extension.oid, extension.value);
        all.push((
            what,
            Box::new(move |list| {
                list.entries.retain(|(listed, _)| *listed != [serial]);
                list.entries.push((vec![serial], vec![extension.clone()]));
            }),
        ));
    }
    let flags = [1, 2, 4, 5].map(|number| issuing_point(&[encode(primitive(number), &[0xff])]));
    let others = [
        issuing_point(&[encode(primitive(3), &[6, 0x40])]),
        issuing_point(&[full_name(&[general_name("URI:http://crl.test/1")])]),
        authority_id(&[], &[], &[2]),
        authority_id(&[9], &[], &[]).critical(),
        unknown.clone(),
        unknown.critical(),
    ];
    for extension in flags.into_iter().chain(others) {
        let what = format!(
            "has {} {:?}, critical: {}",
            extension.oid, extension.value, extension.critical
        );
        all.push((what, Box::new(move |list| list.extensions = vec![extension.clone()])));
    }
    all
}

/// The leaf's distribution points against the one that its list names.
fn points(topic: &mut Topic) {
    let uri = |shard: u8| full_name(&[general_name(&format!("URI:http://crl.test/{shard}"))]);
    let relative = encode(
        constructed(0),
        &encode(constructed(1), &attribute(COMMON_NAME, der::UTF8_STRING, b"CRL1")),
    );
    let absolute = name(&[(ORGANIZATION, "team"), (COMMON_NAME, "middle"), (COMMON_NAME, "crl1")]);
    let absolute = full_name(&[directory(&absolute)]);
    let signer = |place: usize| encode(constructed(2), &directory(&Scene::plain().certificates[place].subject));
    let of_leaf = [
        vec![uri(1)],
        vec![uri(2)],
        vec![uri(2), uri(1)],
        vec![relative.clone()],
        vec![absolute.clone()],
        vec![[uri(1), encode(primitive(1), &[6, 0x40])].concat()],
        vec![[uri(1), signer(ROOT)].concat()],
        vec![signer(MIDDLE)],
    ];
    for (index, points) in of_leaf.into_iter().enumerate() {
        for (named, own) in [Vec::new(), uri(1), relative.clone(), absolute.clone()]
            .into_iter()
            .enumerate()
        {
            let points = distribution_points(&points);
            topic.add(
                format!("the leaf has points {index}, and its list point {named}"),
                move |scene| {
                    scene.certificates[LEAF].set(points.clone());
                    scene.lists[0].extensions = vec![issuing_point(std::slice::from_ref(&own))];
                },
            );
        }
    }
}
