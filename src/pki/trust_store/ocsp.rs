//! The messages of OCSP (RFC 6960), as far as stapling needs them.

mod messages;
#[cfg(test)]
mod tests;

use der::asn1::{AnyRef, Int, ObjectIdentifier, OctetString};
use der::{Decode, Encode, Tag, TagNumber, Tagged};
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};
use x509_parser::asn1_rs::FromDer;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::OID_PKIX_ACCESS_DESCRIPTOR_OCSP;
use x509_parser::time::ASN1Time;

use self::messages::{
    AlgorithmIdentifier, BasicOcspResponse, CertId, OcspRequest, OcspResponse, Request, ResponseData, ResponseStatus,
    TbsRequest,
};
use super::certificate::Certificate;
use super::der::{Malformed, Parsed, read_all};
use super::signature::Signed;

/// The extended key usage of a certificate that signs responses for its CA.
const OCSP_SIGNING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.9");
const SHA1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.14.3.2.26");
/// The tag of the `CertStatus` `good`.
const GOOD: Tag = Tag::ContextSpecific {
    constructed: false,
    number: TagNumber(0),
};
const CLOCK_SKEW_SECONDS: i64 = 300;
/// How long a response that names no end is taken to last.
const DEFAULT_SECONDS: i64 = 3600;

/// What to ask a CA about one certificate.
pub struct OcspQuestion {
    /// The responder's URL.
    pub responder: String,
    /// The request's body.
    pub request: Vec<u8>,
    id: CertId,
    issuer: Certificate,
}

impl OcspQuestion {
    /// Makes the question about a chain's first certificate, or `Ok(None)` when that names no responder.
    pub fn about(chain: &[CertificateDer<'static>]) -> Result<Option<Self>, &'static str> {
        const MALFORMED: &str = "the certificate is malformed";
        let Some(first) = chain.first() else { return Ok(None) };
        let Ok((_, fields)) = x509_parser::parse_x509_certificate(first) else {
            return Ok(None);
        };
        let Some(responder) = responder_of(&fields) else {
            return Ok(None);
        };
        let leaf = Certificate::parse(first).map_err(|_| MALFORMED)?;
        let mut others = chain.iter().filter_map(|der| Certificate::parse(der).ok());
        let issuer = others.find(|each| leaf.signed.verify(&each.key).is_ok());
        let issuer = issuer.ok_or("tls.crt lacks the certificate's issuer")?;
        let id = cert_id(fields.issuer().as_raw(), &issuer.key.bits, &leaf.serial).map_err(|_| MALFORMED)?;
        let request_list = vec![Request { req_cert: id.clone() }];
        let request = OcspRequest {
            tbs_request: TbsRequest { request_list },
        };
        Ok(Some(Self {
            responder: responder.to_owned(),
            request: request.to_der().map_err(|_| MALFORMED)?,
            id,
            issuer,
        }))
    }

    /// Checks a response, and returns until when it vouches for the certificate. Times are seconds since 1970.
    pub fn good_until(&self, response: &[u8], now: i64) -> Result<i64, &'static str> {
        let response = Response::parse(response).map_err(|_| "the answer is not a successful OCSP response")?;
        let delegates = response.certificates.iter().filter(|each| self.is_delegate(each, now));
        let mut signers = [&self.issuer].into_iter().chain(delegates);
        if !signers.any(|signer| response.signed.verify(&signer.key).is_ok()) {
            return Err("the response is not signed for the certificate's issuer");
        }
        let status = response.statuses.iter().find(|status| self.is_about(&status.id));
        let status = status.ok_or("the response is about another certificate")?;
        let until = status.next_update.unwrap_or(status.this_update + DEFAULT_SECONDS);
        if !status.is_good {
            Err("the certificate is revoked or unknown to its CA")
        } else if status.this_update > now + CLOCK_SKEW_SECONDS || until <= now {
            Err("the response is not current")
        } else {
            Ok(until)
        }
    }

    /// Whether the issuer lets this certificate sign responses.
    fn is_delegate(&self, certificate: &Certificate, now: i64) -> bool {
        let mut purposes = certificate.extensions.purposes.iter().flatten();
        purposes.any(|purpose| purpose == OCSP_SIGNING.as_bytes())
            && certificate.check_dates(now).is_ok()
            && certificate.signed.verify(&self.issuer.key).is_ok()
    }

    /// Whether `id` names the certificate. The algorithm is not compared, as SHA-1 has two encodings.
    fn is_about(&self, id: &CertId) -> bool {
        id.issuer_name_hash == self.id.issuer_name_hash
            && id.issuer_key_hash == self.id.issuer_key_hash
            && id.serial_number == self.id.serial_number
    }
}

/// The URL of the first OCSP responder that a certificate names.
fn responder_of<'a>(certificate: &'a X509Certificate<'_>) -> Option<&'a str> {
    let mut places = certificate
        .iter_extensions()
        .flat_map(|extension| match extension.parsed_extension() {
            ParsedExtension::AuthorityInfoAccess(access) => access.accessdescs.as_slice(),
            _ => &[],
        });
    places.find_map(|place| match place.access_location {
        GeneralName::URI(url) if place.access_method == OID_PKIX_ACCESS_DESCRIPTOR_OCSP => Some(url),
        _ => None,
    })
}

fn cert_id(issuer_name: &[u8], issuer_key: &[u8], serial: &[u8]) -> der::Result<CertId> {
    Ok(CertId {
        hash_algorithm: AlgorithmIdentifier {
            algorithm: SHA1,
            parameters: Some(der::Any::null()),
        },
        issuer_name_hash: OctetString::new(Sha1::digest(issuer_name).to_vec())?,
        issuer_key_hash: OctetString::new(Sha1::digest(issuer_key).to_vec())?,
        serial_number: Int::new(serial)?,
    })
}

/// A successful response, whose signature has not been checked.
struct Response {
    signed: Signed,
    /// The certificates that came with it, but for those that cannot be read.
    certificates: Vec<Certificate>,
    statuses: Vec<Status>,
}

/// What a response says about one certificate.
struct Status {
    id: CertId,
    is_good: bool,
    this_update: i64,
    next_update: Option<i64>,
}

impl Response {
    fn parse(encoded: &[u8]) -> Parsed<Self> {
        let response = OcspResponse::from_der(encoded)?;
        if response.response_status != ResponseStatus::Successful {
            return Err(Malformed);
        }
        let bytes = response.response_bytes.ok_or(Malformed)?;
        let basic = BasicOcspResponse::from_der(bytes.response.as_bytes())?;

        let signed_fields = [
            basic.tbs_response_data.to_der()?,
            basic.signature_algorithm.to_der()?,
            basic.signature.to_der()?,
        ];
        let signed = read_all(&signed_fields.concat(), Signed::read)?.0;
        let mut certificates = Vec::new();
        for certificate in basic.certs.unwrap_or_default() {
            if let Ok(certificate) = Certificate::parse(&certificate.to_der()?) {
                certificates.push(certificate);
            }
        }
        let data: ResponseData<'_> = basic.tbs_response_data.decode_as()?;
        // The time is not used, but it must be one.
        timestamp(data.produced_at)?;
        let mut statuses = Vec::new();
        for single in data.responses {
            statuses.push(Status {
                id: single.cert_id,
                is_good: single.cert_status.tag() == GOOD,
                this_update: timestamp(single.this_update)?,
                next_update: single.next_update.map(timestamp).transpose()?,
            });
        }
        Ok(Self {
            signed,
            certificates,
            statuses,
        })
    }
}

/// Reads a time as seconds since 1970. Unlike a certificate's, it may have a fraction of a second.
fn timestamp(time: AnyRef<'_>) -> Parsed<i64> {
    let (_, time) = ASN1Time::from_der(&time.to_der()?).map_err(|_| Malformed)?;
    Ok(time.timestamp())
}

impl From<der::Error> for Malformed {
    fn from(_: der::Error) -> Self {
        Self
    }
}
