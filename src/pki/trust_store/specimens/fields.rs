//! The parts of certificates and lists, in DER. OIDs are spelled out here, so that a typo in the reader's shows.

use x509_parser::asn1_rs::Oid;

use crate::pki::trust_store::der::{self, constructed, encode, primitive};

pub const COMMON_NAME: &str = "2.5.4.3";
pub const ORGANIZATION: &str = "2.5.4.10";
pub const SERVER_AUTH: &str = "1.3.6.1.5.5.7.3.1";
pub const CLIENT_AUTH: &str = "1.3.6.1.5.5.7.3.2";

pub fn sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    encode(der::SEQUENCE, &fields.concat())
}

pub fn unless_empty(tag: u8, content: &[u8]) -> Vec<u8> {
    if content.is_empty() {
        Vec::new()
    } else {
        encode(tag, content)
    }
}

pub fn oid(text: &str) -> Vec<u8> {
    encode(der::OID, text.parse::<Oid<'_>>().unwrap().as_bytes())
}

pub fn integer(bytes: &[u8]) -> Vec<u8> {
    encode(der::INTEGER, bytes)
}

pub fn time(text: &str) -> Vec<u8> {
    encode(
        if text.len() > 13 {
            der::GENERALIZED_TIME
        } else {
            der::UTC_TIME
        },
        text.as_bytes(),
    )
}

pub fn attribute(kind: &str, tag: u8, value: &[u8]) -> Vec<u8> {
    sequence(&[oid(kind), encode(tag, value)])
}

/// A name with one attribute in each part.
pub fn name_of(attributes: &[Vec<u8>]) -> Vec<u8> {
    sequence(&attributes.iter().map(|each| encode(der::SET, each)).collect::<Vec<_>>())
}

pub fn name(texts: &[(&str, &str)]) -> Vec<u8> {
    name_of(
        &texts
            .iter()
            .map(|(kind, text)| attribute(kind, der::UTF8_STRING, text.as_bytes()))
            .collect::<Vec<_>>(),
    )
}

/// From OpenSSL's notation, such as `DNS:a.test`. An address is in hex, and a directory is an organization.
pub fn general_name(text: &str) -> Vec<u8> {
    let (kind, value) = text.split_once(':').unwrap();
    match kind {
        "email" => encode(primitive(1), value.as_bytes()),
        "DNS" => encode(primitive(2), value.as_bytes()),
        "dirName" => directory(&name(&[(ORGANIZATION, value)])),
        "URI" => encode(primitive(6), value.as_bytes()),
        "IP" => encode(primitive(7), &hex::decode(value).unwrap()),
        "RID" => encode(primitive(8), &oid(value)[2..]),
        other => {
            let value = encode(constructed(0), &encode(der::UTF8_STRING, value.as_bytes()));
            encode(constructed(0), &[oid(other), value].concat())
        }
    }
}

pub fn directory(name: &[u8]) -> Vec<u8> {
    encode(constructed(4), name)
}

/// The first field of a distribution point, from general names.
pub fn full_name(names: &[Vec<u8>]) -> Vec<u8> {
    encode(constructed(0), &encode(constructed(0), &names.concat()))
}

#[derive(Clone)]
pub struct Extension {
    pub oid: &'static str,
    pub critical: bool,
    pub value: Vec<u8>,
}

impl Extension {
    pub fn critical(self) -> Self {
        Self { critical: true, ..self }
    }
}

pub fn extension(oid: &'static str, value: Vec<u8>) -> Extension {
    Extension {
        oid,
        critical: false,
        value,
    }
}

pub fn extension_list(extensions: &[Extension]) -> Vec<u8> {
    let encoded = extensions.iter().flat_map(|each| {
        let critical = if each.critical {
            encode(der::BOOLEAN, &[0xff])
        } else {
            Vec::new()
        };
        sequence(&[oid(each.oid), critical, encode(der::OCTET_STRING, &each.value)])
    });
    unless_empty(der::SEQUENCE, &encoded.collect::<Vec<_>>())
}

pub fn basic_constraints(is_ca: bool, path_length: Option<u8>) -> Extension {
    let is_ca = if is_ca {
        encode(der::BOOLEAN, &[0xff])
    } else {
        Vec::new()
    };
    extension(
        "2.5.29.19",
        sequence(&[is_ca, path_length.map(|most| integer(&[most])).unwrap_or_default()]),
    )
}

/// The first flag is the highest bit.
pub fn key_usage(flags: u8) -> Extension {
    extension("2.5.29.15", encode(der::BIT_STRING, &[0, flags]))
}

pub fn netscape_type(flags: u8) -> Extension {
    extension("2.16.840.1.113730.1.1", encode(der::BIT_STRING, &[0, flags]))
}

pub fn purposes(oids: &[&str]) -> Extension {
    extension(
        "2.5.29.37",
        sequence(&oids.iter().map(|each| oid(each)).collect::<Vec<_>>()),
    )
}

pub fn key_id(id: u8) -> Extension {
    extension("2.5.29.14", encode(der::OCTET_STRING, &[id]))
}

/// What is empty is left out.
pub fn authority_id(key_id: &[u8], issuer: &[u8], serial: &[u8]) -> Extension {
    let issuer = unless_empty(constructed(1), &unless_empty(constructed(4), issuer));
    extension(
        "2.5.29.35",
        sequence(&[
            unless_empty(primitive(0), key_id),
            issuer,
            unless_empty(primitive(2), serial),
        ]),
    )
}

pub fn alternative_names(names: &[&str]) -> Extension {
    extension(
        "2.5.29.17",
        sequence(&names.iter().map(|each| general_name(each)).collect::<Vec<_>>()),
    )
}

pub fn name_constraints(permitted: &[&str], excluded: &[&str]) -> Extension {
    let subtrees = |number, bases: &[&str]| {
        let subtrees: Vec<_> = bases.iter().flat_map(|base| sequence(&[general_name(base)])).collect();
        unless_empty(constructed(number), &subtrees)
    };
    extension("2.5.29.30", sequence(&[subtrees(0, permitted), subtrees(1, excluded)]))
}

/// Each point is its fields, one after another.
pub fn distribution_points(points: &[Vec<u8>]) -> Extension {
    extension(
        "2.5.29.31",
        sequence(
            &points
                .iter()
                .map(|point| encode(der::SEQUENCE, point))
                .collect::<Vec<_>>(),
        ),
    )
}

pub fn issuing_point(fields: &[Vec<u8>]) -> Extension {
    extension("2.5.29.28", sequence(fields)).critical()
}

pub fn reason(code: u8) -> Extension {
    extension("2.5.29.21", encode(der::ENUMERATED, &[code]))
}
