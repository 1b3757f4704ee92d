//! The fields of a certificate that verification reads (RFC 5280, 4.1).

use rustls::pki_types::CertificateDer;

use super::Rejection;
use super::algorithms::{self, KeyKind};
use super::der::{self, Malformed, Parsed, Reader, constructed, primitive};
use super::extensions::{AuthorityId, Extensions, RawExtensions};
use super::names::Name;
use super::signature::{PublicKey, Signed};

/// A parsed certificate of a peer or a CA.
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub signed: Signed,
    pub is_version_1: bool,
    pub serial: Vec<u8>,
    pub issuer: Name,
    /// The start and end of its validity, in seconds since 1970. `not_after` itself is too late.
    pub not_before: i64,
    pub not_after: i64,
    pub subject: Name,
    pub key: PublicKey,
    pub extensions: Extensions,
    /// Whether a field is invalid, such as a date or an extension that cannot be read. That spoils a chain with this
    /// certificate, but not a bundle with it.
    pub is_flawed: bool,
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Parsed<Self> {
        let (signed, fields) = der::read_all(der, |whole| whole.nested(der::SEQUENCE, Signed::read))?;
        der::read_all(fields, |fields| Self::read(der, signed, fields))
    }

    fn read(der: &[u8], signed: Signed, fields: &mut Reader<'_>) -> Parsed<Self> {
        let version = fields.optional_nested(constructed(0), |version| version.content(der::INTEGER))?;
        let serial = fields.content(der::INTEGER)?.into();
        let algorithm = algorithms::read_identifier(fields)?;
        let issuer = Name::read(fields)?;
        let (from, until) = fields.nested(der::SEQUENCE, |dates| Ok((dates.time()?, dates.time()?)))?;
        let subject = Name::read(fields)?;
        let key = PublicKey::read(fields)?;
        // The unique identifiers of version 2.
        fields.optional(primitive(1), der::BIT_STRING)?;
        fields.optional(primitive(2), der::BIT_STRING)?;
        let raw = fields
            .optional_nested(constructed(3), RawExtensions::read)?
            .unwrap_or_default();

        let (from, until) = (from.timestamp(), until.timestamp());
        let extensions = Extensions::read(&raw);
        let is_flawed = from.is_err()
            || until.is_err()
            || extensions
                .as_ref()
                .map_or(true, |extensions| extensions.key_usage == Some(0))
            || algorithm != signed.algorithm
            || !matches!(version, None | Some([0..=2]));
        Ok(Self {
            der: der.to_vec().into(),
            signed,
            is_version_1: matches!(version, None | Some([0])),
            serial,
            issuer,
            not_before: from.unwrap_or_default(),
            not_after: until.unwrap_or_default(),
            subject,
            key,
            extensions: extensions.unwrap_or_default(),
            is_flawed,
        })
    }

    pub fn check_dates(&self, now: i64) -> Result<(), Rejection> {
        if now < self.not_before {
            Err(Rejection::NotYetValid)
        } else if now >= self.not_after {
            Err(Rejection::Expired)
        } else {
            Ok(())
        }
    }

    /// Whether this can be the certificate that `id` means. Only the parts that both have are compared.
    pub fn answers_to(&self, id: &AuthorityId) -> bool {
        id.key_id
            .as_ref()
            .zip(self.extensions.key_id.as_ref())
            .is_none_or(|(wanted, own)| wanted == own)
            && id.serial.as_ref().is_none_or(|serial| *serial == self.serial)
            && id.issuer.as_ref().is_none_or(|issuer| *issuer == self.issuer)
    }

    /// Whether this could be the issuer of `subject`, by name, identifiers and kind of key. The signature is not
    /// checked.
    pub fn could_issue(&self, subject: &Self) -> bool {
        // An unknown algorithm is left to the check of the signature, which names it.
        let is_of_kind = |kind| kind == self.key.kind || kind == KeyKind::Unknown;
        self.subject == subject.issuer
            && self.answers_to(&subject.extensions.authority)
            && is_of_kind(subject.signed.key_kind())
    }

    pub fn is_self_issued(&self) -> bool {
        self.subject == self.issuer
    }

    /// Whether the certificate could be its own issuer. As in OpenSSL, a root's own signature is never checked, so it
    /// may use an algorithm that is refused elsewhere.
    pub fn is_self_signed(&self) -> bool {
        self.signed.key_kind() != KeyKind::Unknown && self.could_issue(self)
    }
}

impl From<Malformed> for Rejection {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}
