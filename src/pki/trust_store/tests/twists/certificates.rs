//! What one certificate says of itself.

use super::Topic;
use crate::pki::trust_store::der::{self, encode};
use crate::pki::trust_store::specimens::fields::*;
use crate::pki::trust_store::specimens::{Key, LEAF, MIDDLE, ROOT};

pub fn twists() -> Topic {
    let mut topic = Topic::default();
    for place in [LEAF, MIDDLE, ROOT] {
        fields(&mut topic, place);
        for (index, extension) in extensions().into_iter().enumerate() {
            let name = format!("certificate {place} has extension {index}, {}", extension.oid);
            topic.add(name, move |scene| scene.certificates[place].set(extension.clone()));
        }
    }
    let read = [
        "2.5.29.14",
        "2.5.29.15",
        "2.5.29.17",
        "2.5.29.19",
        "2.5.29.30",
        "2.5.29.31",
        "2.5.29.35",
        "2.5.29.37",
    ];
    for oid in read
        .into_iter()
        .chain(["2.16.840.1.113730.1.1", "1.3.6.1.5.5.7.1.7", "1.3.6.1.5.5.7.1.8"])
    {
        let junk = extension(oid, integer(&[0]));
        topic.add_stricter(format!("{oid} is malformed"), move |scene| {
            scene.certificates[MIDDLE].set(junk.clone())
        });
    }
    for extension in [
        key_usage(0x04),
        key_usage(0x80),
        netscape_type(0x04),
        netscape_type(0x02),
        key_id(2),
    ] {
        for place in [MIDDLE, ROOT] {
            let (name, only) = (
                format!("CA {place} has only {} {:?}", extension.oid, extension.value),
                extension.clone(),
            );
            topic.add(name, move |scene| {
                scene.certificates[place].extensions = vec![only.clone()]
            });
        }
    }
    topic
}

fn fields(topic: &mut Topic, place: usize) {
    let name = |what: &str| format!("certificate {place} {what}");
    for (which, text) in [
        (0, "300101000000Z"),
        (0, "300101000001Z"),
        (0, "500101000000Z"),
        (0, "00010101000000Z"),
    ]
    .into_iter()
    .chain([
        (1, "291231235959Z"),
        (1, "300101000001Z"),
        (1, "500101000000Z"),
        (1, "99991231235959Z"),
    ]) {
        topic.add(name(&format!("has {text} as date {which}")), move |scene| {
            scene.certificates[place].dates[which] = time(text);
        });
    }
    for text in ["300101000000Z", "4001010000Z", "400230000000Z", "20400101000000.5Z"] {
        topic.add_stricter(name(&format!("ends at {text}")), move |scene| {
            scene.certificates[place].dates[1] = time(text)
        });
    }
    for serial in [&[0][..], &[0xfb], &[0, 0xfb], &[0, 1], &[0x7f; 24]] {
        topic.add(name(&format!("has serial {serial:?}")), move |scene| {
            scene.certificates[place].serial = serial.into()
        });
    }
    topic.add(name("has no extensions"), move |scene| {
        scene.certificates[place].extensions.clear()
    });
    topic.add(name("is of version 1"), move |scene| {
        scene.certificates[place].is_version_1 = true;
        scene.certificates[place].extensions.clear();
    });
    topic.add_stricter(name("has an extension twice"), move |scene| {
        scene.certificates[place].extensions.extend([key_id(1), key_id(1)]);
    });
    topic.add(name("is signed by a stranger"), move |scene| {
        scene.certificates[place].signer = Key::Ed25519(9)
    });
    topic.add(name("is signed with another kind of key"), move |scene| {
        scene.certificates[place].signer = Key::P256
    });
    topic.add(name("has a P-256 key"), move |scene| {
        scene.certificates[place].key = Key::P256;
        for signed in [LEAF, MIDDLE, ROOT]
            .into_iter()
            .filter(|signed| (signed + 1).min(ROOT) == place)
        {
            scene.certificates[signed].signer = Key::P256;
            scene.lists[place - 1].signer = Key::P256;
        }
    });
}

fn extensions() -> Vec<Extension> {
    let nothing = encode(der::NULL, &[]);
    let mut all = vec![
        basic_constraints(true, None).critical(),
        basic_constraints(false, None),
        basic_constraints(true, Some(0)),
        basic_constraints(true, Some(1)),
        // Both forms are BER, and in use.
        extension("2.5.29.19", sequence(&[encode(der::BOOLEAN, &[0])])),
        extension("2.5.29.19", sequence(&[encode(der::BOOLEAN, &[1])])),
        purposes(&[]),
        purposes(&[SERVER_AUTH]),
        purposes(&[CLIENT_AUTH]).critical(),
        purposes(&["2.5.29.37.0"]),
        // The flag that a client needs is among the unused bits.
        extension("2.16.840.1.113730.1.1", encode(der::BIT_STRING, &[7, 0x7f])),
        alternative_names(&[]),
        alternative_names(&["DNS:müller.test", "IP:00"]).critical(),
        extension("1.2.3.4", nothing.clone()),
        extension("1.2.3.4", nothing.clone()).critical(),
        extension("1.3.6.1.5.5.7.48.1.5", nothing).critical(),
        extension("2.5.29.32", sequence(&[sequence(&[oid("1.2.3")])])).critical(),
        extension(
            "1.3.6.1.5.5.7.1.14",
            sequence(&[sequence(&[oid("1.3.6.1.5.5.7.21.1")])]),
        ),
        key_id(1).critical(),
    ];
    all.extend([0x80, 0x20, 0x08, 0x04, 0x02, 0x86].map(key_usage));
    all.extend([0x80, 0x40, 0x20, 0x04].map(netscape_type));
    all
}
