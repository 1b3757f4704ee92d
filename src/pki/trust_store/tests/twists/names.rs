//! The leaf's names, against a CA's constraints and against the name that a backend must have.

use super::Topic;
use crate::pki::trust_store::der::{self, constructed, encode, primitive};
use crate::pki::trust_store::specimens::fields::*;
use crate::pki::trust_store::specimens::{LEAF, MIDDLE, ROOT, Scene};

const UPN: &str = "1.3.6.1.4.1.311.20.2.3:a@ok.test";

/// A constraint, and names to try under it.
const EXACT: &[(&str, &[&str])] = &[
    (
        "DNS:ok.test",
        &[
            "DNS:ok.test",
            "DNS:a.OK.test",
            "DNS:aok.test",
            "DNS:*.ok.test",
            "DNS:test",
            "email:a@no.test",
        ],
    ),
    ("DNS:.ok.test", &["DNS:ok.test", "DNS:a.ok.test"]),
    ("DNS:", &["DNS:a.test"]),
    (
        "email:ok.test",
        &["email:a@OK.test", "email:a@b.ok.test", "email:ok.test", UPN],
    ),
    ("email:.ok.test", &["email:a@ok.test", "email:a@b.ok.test"]),
    ("email:a@ok.test", &["email:a@OK.test", "email:A@ok.test"]),
    (
        "URI:ok.test",
        &[
            "URI:spiffe://ok.test/ns/a",
            "URI:https://OK.test:443",
            "URI:a://b.ok.test",
            "URI:urn:ok.test",
        ],
    ),
    ("URI:.ok.test", &["URI:a://ok.test", "URI:a://b.ok.test/"]),
    (
        "IP:0a000000ff000000",
        &[
            "IP:0a010203",
            "IP:0b000001",
            "IP:00000000000000000000000000000001",
            "IP:0a",
        ],
    ),
    ("dirName:TEAM", &["dirName:team", "dirName:other"]),
    ("dirName:other", &["dirName:other"]),
    ("RID:1.2.3", &["RID:1.2.3"]),
    (UPN, &[UPN, "1.2.3:a"]),
];

/// The versions of OpenSSL differ on these, or convert between scripts.
const DOUBTFUL: &[(&str, &[&str])] = &[
    (
        "URI:ok.test",
        &[
            "URI:a://ok.test@no.test",
            "URI:a://no.test@ok.test",
            "URI:a://ok.test/b:c",
            "URI:a://ok.test?b",
        ],
    ),
    (
        "email:ok.test",
        &["1.3.6.1.5.5.7.8.9:ü@ok.test", "1.3.6.1.5.5.7.8.9:ü@no.test"],
    ),
];

pub fn constraints() -> Topic {
    let mut topic = Topic::default();
    for (table, is_exact) in [(EXACT, true), (DOUBTFUL, false)] {
        for (base, name) in table
            .iter()
            .flat_map(|(base, names)| names.iter().map(move |name| (*base, *name)))
        {
            let ways = [
                ("permitted", name_constraints(&[base], &[])),
                ("excluded", name_constraints(&[], &[base])),
            ];
            for (way, constraints) in ways {
                let apply = move |scene: &mut Scene| {
                    scene.certificates[MIDDLE].set(constraints.clone());
                    scene.certificates[LEAF].set(alternative_names(&[name]));
                };
                let name = format!("{name} where {base} is {way}");
                if is_exact {
                    topic.add(name, apply)
                } else {
                    topic.add_stricter(name, apply)
                }
            }
        }
    }
    let of_root = || name_constraints(&["DNS:ok.test", "email:ok.test"], &[]).critical();
    let common = [
        "a.ok.test",
        "john.doe",
        "John Q. Doe",
        "a_b.no.test",
        "a-.no.test",
        "no.test.",
        "a.ok.test\0.no.test",
    ];
    let common = common.map(|text| (COMMON_NAME, der::UTF8_STRING, text));
    let emails = [
        (der::IA5_STRING, "a@ok.test"),
        (der::IA5_STRING, "a@no.test"),
        (der::UTF8_STRING, "a@ok.test"),
    ];
    let others = emails.map(|(tag, text)| ("1.2.840.113549.1.9.1", tag, text));
    let wide = (COMMON_NAME, der::BMP_STRING, "\0n\0o\0.\0t\0e\0s\0t");
    for (kind, tag, text) in common.into_iter().chain(others).chain([wide]) {
        topic.add(
            format!("the subject is {text:?} of type {tag}, under a constrained root"),
            move |scene| {
                scene.certificates[ROOT].set(of_root());
                scene.certificates[LEAF].subject = name_of(&[attribute(kind, tag, text.as_bytes())]);
            },
        );
    }
    topic.add("the intermediate is outside the root's constraints", move |scene| {
        scene.certificates[ROOT].set(of_root());
        scene.certificates[MIDDLE].set(alternative_names(&["DNS:no.test"]));
    });
    for bound in [
        encode(primitive(0), &[0]),
        encode(primitive(0), &[1]),
        encode(primitive(1), &[5]),
        integer(&[0]),
    ] {
        topic.add_stricter(format!("a subtree ends in {bound:?}"), move |scene| {
            let subtrees = encode(
                constructed(0),
                &sequence(&[general_name("dirName:team"), bound.clone()]),
            );
            scene.certificates[MIDDLE].set(extension("2.5.29.30", sequence(&[subtrees])));
        });
    }
    topic
}

pub fn hosts() -> Topic {
    let mut topic = Topic::default();
    let of_api = [
        "API.ok.test",
        "api.ok.test.",
        "*.ok.test",
        "*.test",
        "*.*.test",
        "api.*.test",
        "a*.ok.test",
    ];
    let parts = [
        "*i.ok.test",
        "a*i.ok.test",
        "*api.ok.test",
        "b*.ok.test",
        "**.ok.test",
        "api.ok.test\0",
    ];
    let others = [
        ("ok.test", "*.test"),
        ("ok.test", "*.ok.test"),
        ("a_b.ok.test", "*.ok.test"),
        ("a.b_c.test", "*.b_c.test"),
        ("xn--a.ok.test", "*.ok.test"),
        ("xn--a.ok.test", "x*.ok.test"),
        ("upstream_balancer", "upstream_balancer"),
    ];
    for (host, pattern) in of_api
        .into_iter()
        .chain(parts)
        .map(|pattern| ("api.ok.test", pattern))
        .chain(others)
    {
        topic.add(format!("a backend has {pattern:?} for {host}"), move |scene| {
            scene.host = Some(host);
            scene.certificates[LEAF].set(alternative_names(&[&format!("DNS:{pattern}")]));
        });
    }
    let extensions = [alternative_names(&["DNS:no.test"]), alternative_names(&["IP:0a000001"])].into_iter();
    let extensions = extensions.chain([SERVER_AUTH, CLIENT_AUTH].map(|purpose| purposes(&[purpose])));
    let extensions = extensions
        .chain([0x80, 0x20, 0x08, 0x40].map(key_usage))
        .chain([0x80, 0x40].map(netscape_type));
    for extension in extensions {
        topic.add(
            format!(
                "a backend has a common name, and {} {:?}",
                extension.oid, extension.value
            ),
            move |scene| {
                scene.host = Some("api.ok.test");
                scene.certificates[LEAF].subject = name(&[(COMMON_NAME, "api.ok.test")]);
                scene.certificates[LEAF].set(extension.clone());
            },
        );
    }
    topic
}
