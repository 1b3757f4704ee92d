//! The messages of OCSP (RFC 6960), as far as stapling needs them.

use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};
use x509_parser::asn1_rs::{Any, Class, FromDer, Tag};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::OID_PKIX_ACCESS_DESCRIPTOR_OCSP;
use x509_parser::time::ASN1Time;

use super::{chain, parse, signature};

const SHA1_ALGORITHM: &[u8] = b"\x30\x09\x06\x05\x2b\x0e\x03\x02\x1a\x05\x00";
const CLOCK_SKEW_SECONDS: i64 = 300;
/// What a response that names no end is taken to last.
const DEFAULT_SECONDS: i64 = 3600;

/// What to ask a CA about one certificate.
pub struct OcspQuestion {
    pub responder: String,
    pub request: Vec<u8>,
    /// The hashes of the issuer's name and key, and the serial number.
    subject: [Vec<u8>; 3],
    issuer: CertificateDer<'static>,
}

impl OcspQuestion {
    /// `Ok(None)` when the certificate names no responder.
    pub fn about(chain: &[CertificateDer<'static>]) -> Result<Option<Self>, &'static str> {
        let Some(leaf) = chain.first().and_then(|der| parse(der).ok()) else { return Ok(None) };
        let Some(responder) = responder_of(&leaf) else { return Ok(None) };
        let mut others = chain.iter().filter_map(|der| parse(der).ok());
        let issuer = others.find(|each| chain::signed(each, &leaf)).ok_or("tls.crt lacks the certificate's issuer")?;
        let [name, key] = [leaf.issuer().as_raw(), &issuer.public_key().subject_public_key.data].map(Sha1::digest);
        let id = [SHA1_ALGORITHM.to_vec(), encode(0x04, &name), encode(0x04, &key), encode(0x02, leaf.raw_serial())];
        Ok(Some(Self {
            responder: responder.to_owned(),
            // CertID, Request, the list of requests, TBSRequest and OCSPRequest.
            request: (0..5).fold(id.concat(), |inner, _| encode(0x30, &inner)),
            subject: [name.to_vec(), key.to_vec(), leaf.raw_serial().to_vec()],
            issuer: issuer.as_raw().to_vec().into(),
        }))
    }

    /// Until when the response vouches for the certificate. Times are seconds since 1970.
    pub fn good_until(&self, response: &[u8], now: i64) -> Result<i64, &'static str> {
        let basic = Basic::read(response).ok_or("the answer is not a successful OCSP response")?;
        let issuer = parse(&self.issuer).map_err(|_| "the issuer is not a certificate")?;
        let delegates = basic.certificates.iter().filter(|each| {
            let may_sign = each.extended_key_usage().ok().flatten().is_some_and(|usage| usage.value.ocsp_signing);
            may_sign && chain::check_dates(each, now).is_ok() && chain::signed(&issuer, each)
        });
        let mut signers = [&issuer].into_iter().chain(delegates);
        if !signers.any(|signer| signature::is_by(signer, basic.algorithm, basic.signed, basic.signature)) {
            return Err("the response is not signed for the certificate's issuer");
        }
        let single = basic.singles.iter().find(|single| single.subject.iter().eq(&self.subject));
        let single = single.ok_or("the response is about another certificate")?;
        let until = single.until.unwrap_or(single.from + DEFAULT_SECONDS);
        if !single.good {
            Err("the certificate is revoked or unknown to its CA")
        } else if single.from > now + CLOCK_SKEW_SECONDS || until <= now {
            Err("the response is not current")
        } else {
            Ok(until)
        }
    }
}

fn responder_of<'a>(certificate: &'a X509Certificate<'_>) -> Option<&'a str> {
    let mut places = certificate.iter_extensions().flat_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityInfoAccess(access) => access.accessdescs.as_slice(),
        _ => &[],
    });
    places.find_map(|place| match place.access_location {
        GeneralName::URI(url) if place.access_method == OID_PKIX_ACCESS_DESCRIPTOR_OCSP => Some(url),
        _ => None,
    })
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let digits = &length[content.len().leading_zeros() as usize / 8..];
    match u8::try_from(content.len()) {
        Ok(short @ ..0x80) => [&[tag, short], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, content].concat(),
    }
}

/// Each value in `der`, with its whole encoding.
fn values(mut der: &[u8]) -> impl Iterator<Item = (Any<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let (rest, value) = Any::from_der(der).ok()?;
        let whole = &der[..der.len() - rest.len()];
        der = rest;
        Some((value, whole))
    })
}

/// The content of the value that these places lead to, level by level.
fn inside<'a>(der: &'a [u8], places: &[usize]) -> Option<&'a [u8]> {
    places.iter().try_fold(der, |der, place| Some(values(der).nth(*place)?.0.data))
}

/// BasicOCSPResponse.
struct Basic<'a> {
    signed: &'a [u8],
    algorithm: &'a [u8],
    signature: &'a [u8],
    certificates: Vec<X509Certificate<'a>>,
    singles: Vec<Single<'a>>,
}

struct Single<'a> {
    subject: [&'a [u8]; 3],
    good: bool,
    from: i64,
    until: Option<i64>,
}

impl<'a> Basic<'a> {
    fn read(response: &'a [u8]) -> Option<Self> {
        inside(response, &[0, 0]).filter(|status| *status == [0])?;
        let basic = inside(response, &[0, 1, 0, 1, 0])?;
        let (data, signed) = values(basic).next()?;
        // The fields before the list are tagged or are a time.
        let (singles, _) =
            values(data.data).find(|(value, _)| value.class() == Class::Universal && value.tag() == Tag::Sequence)?;
        let certificates = values(inside(basic, &[3, 0]).unwrap_or_default());
        Some(Self {
            signed,
            algorithm: inside(basic, &[1, 0])?,
            signature: inside(basic, &[2])?.strip_prefix(&[0])?,
            certificates: certificates.filter_map(|(_, der)| parse(der).ok()).collect(),
            singles: values(singles.data).filter_map(|(single, _)| Single::read(single.data)).collect(),
        })
    }
}

impl<'a> Single<'a> {
    fn read(single: &'a [u8]) -> Option<Self> {
        let time = |der| ASN1Time::from_der(der).ok().map(|(_, time)| time.timestamp());
        let mut fields = values(single);
        let (id, status, from) = (fields.next()?.0.data, fields.next()?.0, fields.next()?.1);
        let until = fields.next().filter(|(value, _)| value.tag() == Tag(0));
        Some(Self {
            subject: [inside(id, &[1])?, inside(id, &[2])?, inside(id, &[3])?],
            good: status.tag() == Tag(0),
            from: time(from)?,
            until: until.and_then(|(value, _)| time(value.data)),
        })
    }
}
