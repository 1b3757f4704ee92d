//! The ASN.1 types of RFC 6960, section 4, under their names there.
//!
//! The crate `x509-ocsp` has them too, but it refuses a whole response for a fraction of a second or for one odd
//! certificate, and does not keep the bytes that were signed. Here such fields stay encoded, as `AnyRef`.

use der::asn1::{Any, AnyRef, Int, ObjectIdentifier, OctetString};
use der::{Enumerated, Sequence};

#[derive(Sequence)]
pub struct OcspRequest {
    pub tbs_request: TbsRequest,
}

#[derive(Sequence)]
pub struct TbsRequest {
    pub request_list: Vec<Request>,
}

#[derive(Sequence)]
pub struct Request {
    pub req_cert: CertId,
}

#[derive(Clone, Sequence)]
pub struct CertId {
    pub hash_algorithm: AlgorithmIdentifier,
    pub issuer_name_hash: OctetString,
    pub issuer_key_hash: OctetString,
    pub serial_number: Int,
}

#[derive(Clone, Sequence)]
pub struct AlgorithmIdentifier {
    pub algorithm: ObjectIdentifier,
    pub parameters: Option<Any>,
}

#[derive(Sequence)]
pub struct OcspResponse {
    pub response_status: ResponseStatus,
    #[asn1(context_specific = "0", optional = "true")]
    pub response_bytes: Option<ResponseBytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumerated)]
#[repr(u32)]
pub enum ResponseStatus {
    Successful = 0,
    MalformedRequest = 1,
    InternalError = 2,
    TryLater = 3,
    SigRequired = 5,
    Unauthorized = 6,
}

#[derive(Sequence)]
pub struct ResponseBytes {
    pub response_type: ObjectIdentifier,
    /// An encoded [`BasicOcspResponse`].
    pub response: OctetString,
}

#[derive(Sequence)]
pub struct BasicOcspResponse<'a> {
    /// An encoded [`ResponseData`].
    pub tbs_response_data: AnyRef<'a>,
    pub signature_algorithm: AnyRef<'a>,
    pub signature: AnyRef<'a>,
    #[asn1(context_specific = "0", optional = "true")]
    pub certs: Option<Vec<AnyRef<'a>>>,
}

#[derive(Sequence)]
pub struct ResponseData<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    pub version: Option<Int>,
    pub responder_id: AnyRef<'a>,
    pub produced_at: AnyRef<'a>,
    pub responses: Vec<SingleResponse<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    pub response_extensions: Option<Vec<AnyRef<'a>>>,
}

#[derive(Sequence)]
pub struct SingleResponse<'a> {
    pub cert_id: CertId,
    pub cert_status: AnyRef<'a>,
    pub this_update: AnyRef<'a>,
    #[asn1(context_specific = "0", optional = "true")]
    pub next_update: Option<AnyRef<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    pub single_extensions: Option<Vec<AnyRef<'a>>>,
}
