//! The fields of a certificate revocation list (RFC 5280, 5).

use std::collections::HashSet;

use super::algorithms;
use super::der::{self, Malformed, Parsed, Reader, constructed, primitive};
use super::extensions::{AUTHORITY_KEY_ID, AuthorityId, PointName, RawExtensions};
use super::names::Name;
use super::signature::Signed;

const REASON_CODE: &[u8] = b"\x55\x1d\x15";
const DELTA_INDICATOR: &[u8] = b"\x55\x1d\x1b";
const ISSUING_DISTRIBUTION_POINT: &[u8] = b"\x55\x1d\x1c";
const CERTIFICATE_ISSUER: &[u8] = b"\x55\x1d\x1d";

/// The reason of an entry that lifts a hold.
const REMOVE_FROM_CRL: &[u8] = &[8];

/// A parsed certificate revocation list (CRL).
pub struct RevocationList {
    /// The signed bytes and their signature. The signer may be an intermediate that only the peer has, so the signature
    /// is checked on use.
    pub signed: Signed,
    pub issuer: Name,
    pub authority: AuthorityId,
    /// When it was issued, in seconds since 1970.
    pub this_update: i64,
    pub next_update: Option<i64>,
    pub scope: Scope,
    /// Whether it only has what changed since a complete list.
    pub is_delta: bool,
    /// Whether it or one of its entries has a critical extension that is not understood.
    pub has_unhandled: bool,
    /// The serial numbers of the revoked certificates.
    pub revoked: HashSet<Vec<u8>>,
}

/// Which of its issuer's certificates a list speaks of: its issuing distribution point.
#[derive(Default)]
pub struct Scope {
    pub name: Option<PointName>,
    pub leaves_out_cas: bool,
    pub leaves_out_leaves: bool,
    /// Whether the list is indirect, or only for some reasons. nginx does not use such a list.
    pub is_unusable: bool,
}

impl RevocationList {
    pub fn parse(der: &[u8]) -> Parsed<Self> {
        let (signed, fields) = der::read_all(der, |whole| whole.nested(der::SEQUENCE, Signed::read))?;
        der::read_all(fields, |fields| Self::read(signed, fields))
    }

    fn read(signed: Signed, fields: &mut Reader<'_>) -> Parsed<Self> {
        // The version.
        fields.optional(der::INTEGER, der::INTEGER)?;
        if algorithms::read_identifier(fields)? != signed.algorithm {
            return Err(Malformed);
        }
        let issuer = Name::read(fields)?;
        let this_update = fields.time()?.timestamp()?;
        let next_update = if fields.is_at_time() {
            Some(fields.time()?.timestamp()?)
        } else {
            None
        };
        let entries = fields
            .optional_nested(der::SEQUENCE, |list| list.each(RevokedEntry::read))?
            .unwrap_or_default();
        let extensions = fields
            .optional_nested(constructed(0), RawExtensions::read)?
            .unwrap_or_default();
        let scope = extensions.get(ISSUING_DISTRIBUTION_POINT, Scope::read)?;
        Ok(Self {
            signed,
            issuer,
            authority: extensions.get(AUTHORITY_KEY_ID, AuthorityId::read)?.unwrap_or_default(),
            this_update,
            next_update,
            scope: scope.unwrap_or_default(),
            is_delta: extensions.has(DELTA_INDICATOR),
            has_unhandled: entries.iter().any(|entry| entry.has_unhandled)
                || extensions.has_critical_besides(&[ISSUING_DISTRIBUTION_POINT, AUTHORITY_KEY_ID, DELTA_INDICATOR]),
            revoked: entries
                .iter()
                .filter(|entry| entry.revokes)
                .map(|entry| entry.serial.into())
                .collect(),
        })
    }
}

/// One entry of a list. It revokes its certificate unless it lifts a hold.
struct RevokedEntry<'a> {
    serial: &'a [u8],
    revokes: bool,
    has_unhandled: bool,
}

impl<'a> RevokedEntry<'a> {
    fn read(reader: &mut Reader<'a>) -> Parsed<Self> {
        reader.nested(der::SEQUENCE, |fields| {
            let serial = fields.content(der::INTEGER)?;
            let _revocation_date = fields.time()?;
            let extensions = if fields.is_empty() {
                RawExtensions::default()
            } else {
                RawExtensions::read(fields)?
            };
            let reason = extensions.get(REASON_CODE, |value| value.content(der::ENUMERATED))?;
            Ok(Self {
                serial,
                revokes: reason != Some(REMOVE_FROM_CRL),
                has_unhandled: extensions.has_critical_besides(&[CERTIFICATE_ISSUER]),
            })
        })
    }
}

impl Scope {
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        reader.nested(der::SEQUENCE, |fields| {
            let name = PointName::read(fields)?;
            let only_leaves = fields.flag(primitive(1))?;
            let only_cas = fields.flag(primitive(2))?;
            let only_some_reasons = fields.optional(primitive(3), der::BIT_STRING)?.is_some();
            let is_indirect = fields.flag(primitive(4))?;
            let only_attributes = fields.flag(primitive(5))?;
            Ok(Self {
                name,
                leaves_out_cas: only_leaves || only_attributes,
                leaves_out_leaves: only_cas || only_attributes,
                is_unusable: only_some_reasons || is_indirect,
            })
        })
    }
}
