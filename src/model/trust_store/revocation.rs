//! Certificate revocation lists. Once there is one, nginx wants a current one from every CA of a chain.

use std::collections::HashSet;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::certificate::X509Certificate;
use x509_parser::num_bigint::BigUint;

use super::names::comparable;
use super::{Rejection, signature};

pub struct RevocationList {
    issuer: String,
    issued: i64,
    expires: Option<i64>,
    serials: HashSet<BigUint>,
    // The issuer may be an intermediate that only the peer has, so the signature is checked on use.
    algorithm: Vec<u8>,
    content: Vec<u8>,
    signature: Vec<u8>,
}

impl RevocationList {
    /// At least one.
    pub fn from_pem(pem: &[u8]) -> Result<Vec<Self>, String> {
        let lists = CertificateRevocationListDer::pem_slice_iter(pem).map(|der| Self::from_der(&der.ok()?));
        let lists = lists.collect::<Option<Vec<_>>>().filter(|lists| !lists.is_empty());
        lists.ok_or_else(|| "ca.crl is not one or more revocation lists in PEM".into())
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let (_, list) = x509_parser::parse_x509_crl(der).ok()?;
        Some(Self {
            issuer: comparable(list.issuer()),
            issued: list.last_update().timestamp(),
            expires: list.next_update().map(|time| time.timestamp()),
            serials: list.iter_revoked_certificates().map(|each| each.serial().clone()).collect(),
            algorithm: list.signature_algorithm.algorithm.as_bytes().into(),
            content: list.tbs_cert_list.as_ref().into(),
            signature: list.signature_value.data.to_vec(),
        })
    }

    fn check_dates(&self, now: i64) -> Result<(), Rejection> {
        if now < self.issued {
            Err(Rejection::CrlNotYetValid)
        } else if self.expires.is_some_and(|expires| now > expires) {
            Err(Rejection::CrlExpired)
        } else {
            Ok(())
        }
    }
}

pub fn check(lists: &[RevocationList], chain: &[X509Certificate<'_>], now: i64) -> Result<(), Rejection> {
    for (place, certificate) in chain.iter().enumerate() {
        let issuer = chain.get(place + 1).unwrap_or(certificate);
        let name = comparable(issuer.subject());
        let genuine = lists.iter().filter(|list| {
            list.issuer == name && signature::is_by(issuer, &list.algorithm, &list.content, &list.signature)
        });
        let mut current = Err(Rejection::CrlMissing);
        for list in genuine {
            if list.serials.contains(&certificate.serial) {
                return Err(Rejection::Revoked);
            }
            current = current.or(list.check_dates(now));
        }
        current?;
    }
    Ok(())
}
