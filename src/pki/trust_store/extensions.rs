//! The extensions that verification reads (RFC 5280, 4.2).

use super::der::{self, Malformed, Parsed, Reader, constructed, primitive};
use super::names::{Name, Part};

const SUBJECT_KEY_ID: &[u8] = b"\x55\x1d\x0e";
const KEY_USAGE: &[u8] = b"\x55\x1d\x0f";
const SUBJECT_ALT_NAME: &[u8] = b"\x55\x1d\x11";
const BASIC_CONSTRAINTS: &[u8] = b"\x55\x1d\x13";
const NAME_CONSTRAINTS: &[u8] = b"\x55\x1d\x1e";
const DISTRIBUTION_POINTS: &[u8] = b"\x55\x1d\x1f";
pub const AUTHORITY_KEY_ID: &[u8] = b"\x55\x1d\x23";
const EXTENDED_KEY_USAGE: &[u8] = b"\x55\x1d\x25";
const NETSCAPE_TYPE: &[u8] = b"\x60\x86\x48\x01\x86\xf8\x42\x01\x01";

/// The extensions that a certificate may mark as critical. Any other critical one gets it refused.
const MAY_BE_CRITICAL: &[&[u8]] = &[
    KEY_USAGE,
    SUBJECT_ALT_NAME,
    BASIC_CONSTRAINTS,
    NAME_CONSTRAINTS,
    DISTRIBUTION_POINTS,
    EXTENDED_KEY_USAGE,
    NETSCAPE_TYPE,
    // nginx does not ask OpenSSL to enforce the rest.
    b"\x55\x1d\x20",                         // certificatePolicies
    b"\x55\x1d\x21",                         // policyMappings
    b"\x55\x1d\x24",                         // policyConstraints
    b"\x55\x1d\x36",                         // inhibitAnyPolicy
    b"\x2b\x06\x01\x05\x05\x07\x30\x01\x05", // OCSP's noCheck
];

/// The extensions that always get a certificate refused. They restrict a chain even when they are not critical, and are
/// not implemented.
const NEVER_IGNORED: &[&[u8]] = &[
    b"\x2b\x06\x01\x05\x05\x07\x01\x07", // ipAddrBlocks
    b"\x2b\x06\x01\x05\x05\x07\x01\x08", // autonomousSysIds
    b"\x2b\x06\x01\x05\x05\x07\x01\x0e", // proxyCertInfo
];

/// The flags of a distribution point that covers every reason for revocation.
const ALL_REASONS: u16 = 0x01fe;

/// The extensions of a certificate, a revocation list or an entry in one, with their values still unread.
#[derive(Default)]
pub struct RawExtensions<'a>(Vec<RawExtension<'a>>);

struct RawExtension<'a> {
    oid: &'a [u8],
    critical: bool,
    value: &'a [u8],
}

impl<'a> RawExtensions<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Parsed<Self> {
        let extension = |fields: &mut Reader<'a>| {
            let oid = fields.content(der::OID)?;
            let critical = fields.flag(der::BOOLEAN)?;
            Ok(RawExtension {
                oid,
                critical,
                value: fields.content(der::OCTET_STRING)?,
            })
        };
        reader
            .nested(der::SEQUENCE, |list| {
                list.each(|each| each.nested(der::SEQUENCE, extension))
            })
            .map(Self)
    }

    /// Parses the extension `oid` with `read`, if it is there. An extension that occurs twice is malformed.
    pub fn get<T>(&self, oid: &[u8], read: impl FnOnce(&mut Reader<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        let mut found = self.0.iter().filter(|each| each.oid == oid);
        match (found.next(), found.next()) {
            (None, _) => Ok(None),
            (Some(only), None) => der::read_all(only.value, read).map(Some),
            _ => Err(Malformed),
        }
    }

    pub fn has(&self, oid: &[u8]) -> bool {
        self.0.iter().any(|each| each.oid == oid)
    }

    pub fn has_critical_besides(&self, known: &[&[u8]]) -> bool {
        self.0.iter().any(|each| each.critical && !known.contains(&each.oid))
    }
}

/// What the extensions of a certificate say.
#[derive(Default)]
pub struct Extensions {
    pub basic_constraints: Option<BasicConstraints>,
    pub key_usage: Option<u16>,
    /// The OIDs of the extended key usage.
    pub purposes: Option<Vec<Vec<u8>>>,
    pub netscape_type: Option<u16>,
    pub key_id: Option<Vec<u8>>,
    pub authority: AuthorityId,
    pub alternative_names: Vec<GeneralName>,
    pub name_constraints: Option<NameConstraints>,
    pub distribution_points: Vec<DistributionPoint>,
    /// Whether one of the extensions must be understood, and is not.
    pub has_unhandled: bool,
}

impl Extensions {
    pub fn read(raw: &RawExtensions<'_>) -> Parsed<Self> {
        let flags = |value: &mut Reader<'_>| value.content(der::BIT_STRING).map(der::flags);
        let oids = |value: &mut Reader<'_>| {
            value.nested(der::SEQUENCE, |list| {
                list.each(|each| Ok(each.content(der::OID)?.to_vec()))
            })
        };
        let points = |value: &mut Reader<'_>| value.nested(der::SEQUENCE, |list| list.each(DistributionPoint::read));
        let names = raw.get(SUBJECT_ALT_NAME, |value| {
            value.nested(der::SEQUENCE, GeneralName::read_list)
        })?;
        Ok(Self {
            basic_constraints: raw.get(BASIC_CONSTRAINTS, BasicConstraints::read)?,
            key_usage: raw.get(KEY_USAGE, flags)?,
            purposes: raw.get(EXTENDED_KEY_USAGE, oids)?,
            netscape_type: raw.get(NETSCAPE_TYPE, flags)?,
            key_id: raw
                .get(SUBJECT_KEY_ID, |value| value.content(der::OCTET_STRING))?
                .map(Vec::from),
            authority: raw.get(AUTHORITY_KEY_ID, AuthorityId::read)?.unwrap_or_default(),
            alternative_names: names.unwrap_or_default(),
            name_constraints: raw.get(NAME_CONSTRAINTS, NameConstraints::read)?,
            distribution_points: raw.get(DISTRIBUTION_POINTS, points)?.unwrap_or_default(),
            has_unhandled: raw.has_critical_besides(MAY_BE_CRITICAL) || NEVER_IGNORED.iter().any(|oid| raw.has(oid)),
        })
    }

    pub fn says_ca(&self) -> bool {
        self.basic_constraints.is_some_and(|constraints| constraints.is_ca)
    }

    /// Whether the key may be used in one of these ways. Without a key usage it may be used in any.
    pub fn allows_any_of(&self, usages: u16) -> bool {
        self.key_usage.is_none_or(|allowed| allowed & usages != 0)
    }
}

#[derive(Clone, Copy)]
pub struct BasicConstraints {
    pub is_ca: bool,
    /// The most CAs that may stand below this one.
    pub path_length: Option<usize>,
}

impl BasicConstraints {
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        reader.nested(der::SEQUENCE, |fields| {
            let is_ca = fields.flag(der::BOOLEAN)?;
            let digits = fields.optional(der::INTEGER, der::INTEGER)?;
            let path_length = match digits {
                // It is negative, or absurdly long.
                Some([0x80..=0xff, ..] | [_, _, _, _, _, ..]) => return Err(Malformed),
                Some(digits) => Some(digits.iter().fold(0, |sum, digit| sum << 8 | usize::from(*digit))),
                None => None,
            };
            Ok(Self { is_ca, path_length })
        })
    }
}

/// What a certificate or a list says of the certificate whose key signed it.
#[derive(Default)]
pub struct AuthorityId {
    pub key_id: Option<Vec<u8>>,
    pub issuer: Option<Name>,
    pub serial: Option<Vec<u8>>,
}

impl AuthorityId {
    pub fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        reader.nested(der::SEQUENCE, |fields| {
            let key_id = fields.optional(primitive(0), der::OCTET_STRING)?.map(Vec::from);
            let names = fields
                .optional_nested(constructed(1), GeneralName::read_list)?
                .unwrap_or_default();
            let serial = fields.optional(primitive(2), der::INTEGER)?.map(Vec::from);
            Ok(Self {
                key_id,
                issuer: names.iter().find_map(GeneralName::directory).cloned(),
                serial,
            })
        })
    }
}

/// A name of any type, as alternative names, constraints and distribution points have them.
#[derive(Clone, PartialEq)]
pub enum GeneralName {
    Other { oid: Vec<u8>, value: Vec<u8> },
    Email(Vec<u8>),
    Dns(Vec<u8>),
    Directory(Name),
    Uri(Vec<u8>),
    Address(Vec<u8>),
    RegisteredId(Vec<u8>),
}

impl GeneralName {
    /// Reads one name. X.400 addresses and EDI party names count as malformed.
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let value = reader.any()?;
        match value.tag {
            tag if tag == constructed(0) => der::read_all(value.content, |fields| {
                let oid = fields.content(der::OID)?.into();
                Ok(Self::Other {
                    oid,
                    value: fields.nested(constructed(0), Reader::any)?.encoded.into(),
                })
            }),
            tag if tag == primitive(1) => Ok(Self::Email(value.content.into())),
            tag if tag == primitive(2) => Ok(Self::Dns(value.content.into())),
            tag if tag == constructed(4) => der::read_all(value.content, Name::read).map(Self::Directory),
            tag if tag == primitive(6) => Ok(Self::Uri(value.content.into())),
            tag if tag == primitive(7) => Ok(Self::Address(value.content.into())),
            tag if tag == primitive(8) => Ok(Self::RegisteredId(value.check_as(der::OID)?.content.into())),
            _ => Err(Malformed),
        }
    }

    fn read_list(reader: &mut Reader<'_>) -> Parsed<Vec<Self>> {
        reader.each(Self::read)
    }

    pub fn directory(&self) -> Option<&Name> {
        if let Self::Directory(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

pub struct NameConstraints {
    pub permitted: Vec<Subtree>,
    pub excluded: Vec<Subtree>,
}

/// The names at or below `base`, which a constraint permits or excludes.
pub struct Subtree {
    pub base: GeneralName,
    /// Whether it has a minimum or a maximum, which RFC 5280 forbids.
    pub is_bounded: bool,
}

impl NameConstraints {
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let subtree = |fields: &mut Reader<'_>| {
            let base = GeneralName::read(fields)?;
            let minimum = fields.optional(primitive(0), der::INTEGER)?;
            let maximum = fields.optional(primitive(1), der::INTEGER)?;
            Ok(Subtree {
                base,
                is_bounded: minimum.is_some_and(|minimum| minimum != [0]) || maximum.is_some(),
            })
        };
        let subtrees = |list: &mut Reader<'_>| list.each(|each| each.nested(der::SEQUENCE, subtree));
        reader.nested(der::SEQUENCE, |fields| {
            let permitted = fields.optional_nested(constructed(0), subtrees)?.unwrap_or_default();
            Ok(Self {
                permitted,
                excluded: fields.optional_nested(constructed(1), subtrees)?.unwrap_or_default(),
            })
        })
    }
}

/// Where a certificate says that its revocation would be published.
pub struct DistributionPoint {
    pub name: Option<PointName>,
    pub has_all_reasons: bool,
    /// Who signs that list, if not the certificate's issuer.
    pub signers: Option<Vec<GeneralName>>,
}

impl DistributionPoint {
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        reader.nested(der::SEQUENCE, |fields| {
            let name = PointName::read(fields)?;
            let reasons = fields
                .optional(primitive(1), der::BIT_STRING)?
                .map_or(ALL_REASONS, der::flags);
            let signers = fields.optional_nested(constructed(2), GeneralName::read_list)?;
            if name.is_none() && signers.as_ref().is_none_or(Vec::is_empty) {
                return Err(Malformed);
            }
            Ok(Self {
                name,
                has_all_reasons: reasons & ALL_REASONS == ALL_REASONS,
                signers,
            })
        })
    }
}

/// The name of a distribution point.
pub enum PointName {
    Full(Vec<GeneralName>),
    /// What follows the name of the list's issuer.
    Relative(Part),
}

impl PointName {
    /// Reads the optional first field of a distribution point.
    pub fn read(fields: &mut Reader<'_>) -> Parsed<Option<Self>> {
        fields.optional_nested(constructed(0), |choice| {
            match choice.optional_nested(constructed(1), Part::read)? {
                Some(part) => Ok(Self::Relative(part)),
                None => choice.nested(constructed(0), GeneralName::read_list).map(Self::Full),
            }
        })
    }

    /// Whether the two have a name in common.
    pub fn meets(&self, other: &Self, issuer: &Name) -> bool {
        match (self, other) {
            (Self::Full(own), Self::Full(others)) => own.iter().any(|name| others.contains(name)),
            (Self::Relative(own), Self::Relative(other)) => own == other,
            (Self::Full(names), Self::Relative(part)) | (Self::Relative(part), Self::Full(names)) => names
                .iter()
                .filter_map(GeneralName::directory)
                .any(|name| name.is_child_of(issuer, part)),
        }
    }
}
