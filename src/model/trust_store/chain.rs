//! Finds the way from a peer's certificate to a root.

use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;

use super::names::comparable;
use super::{Rejection, TrustStore, signature};

/// Also ends a ring of CAs that sign each other.
const MOST_INTERMEDIATES: usize = 16;

type Chain<'a> = Vec<X509Certificate<'a>>;

/// The chain as far as it goes, leaf first and each signed by the next, and whether it ends in a trusted root.
pub fn build<'a>(
    store: &'a TrustStore,
    mut sent: Chain<'a>,
    depth: usize,
    now: i64,
) -> Result<(Chain<'a>, Result<(), Rejection>), Rejection> {
    if sent.is_empty() {
        return Err(Rejection::Malformed);
    }
    let (mut chain, mut last) = (Vec::new(), sent.remove(0));
    let mut in_store = false;
    let anchored = loop {
        let issuer_name = comparable(last.issuer());
        if could_issue(&last, &last) {
            let trusted = store.named(&issuer_name).any(|root| root.as_raw() == last.as_raw());
            let unknown = if chain.is_empty() { Rejection::SelfSigned } else { Rejection::UnknownRoot };
            break if trusted { Ok(()) } else { Err(unknown) };
        }
        if chain.len() > depth.min(MOST_INTERMEDIATES) {
            return Err(Rejection::ChainTooLong);
        }
        // The store is asked first, and once the chain has reached it, what the peer sent no longer counts.
        let mut candidates: Chain = store.named(&issuer_name).filter(|each| could_issue(each, &last)).collect();
        in_store |= !candidates.is_empty();
        if !in_store {
            candidates = sent.extract_if(.., |each| could_issue(each, &last)).collect();
        }
        if candidates.is_empty() {
            break Err(match (in_store, chain.is_empty()) {
                (true, _) => Rejection::RootMissing,
                (false, true) => Rejection::UnknownIssuer,
                (false, false) => Rejection::UnknownIssuerOfIntermediate,
            });
        }
        // A renewed CA often stands beside its expired self.
        candidates.sort_by_key(|each| check_dates(each, now).is_err());
        let issuer = candidates.into_iter().find(|each| signed(each, &last)).ok_or(Rejection::BadSignature)?;
        chain.push(std::mem::replace(&mut last, issuer));
    };
    chain.push(last);
    Ok((chain, anchored))
}

pub fn check_dates(certificate: &X509Certificate<'_>, now: i64) -> Result<(), Rejection> {
    match certificate.validity() {
        dates if now < dates.not_before.timestamp() => Err(Rejection::NotYetValid),
        dates if now > dates.not_after.timestamp() => Err(Rejection::Expired),
        _ => Ok(()),
    }
}

/// By name, and by key identifier where both have one.
fn could_issue(issuer: &X509Certificate<'_>, subject: &X509Certificate<'_>) -> bool {
    let has = issuer.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(key) => Some(key.0),
        _ => None,
    });
    let wanted = subject.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(authority) => authority.key_identifier.as_ref().map(|key| key.0),
        _ => None,
    });
    has.zip(wanted).is_none_or(|(has, wanted)| has == wanted)
        && comparable(issuer.subject()) == comparable(subject.issuer())
}

pub fn signed(issuer: &X509Certificate<'_>, subject: &X509Certificate<'_>) -> bool {
    let algorithm = subject.signature_algorithm.algorithm.as_bytes();
    signature::is_by(issuer, algorithm, subject.tbs_certificate.as_ref(), &subject.signature_value.data)
}
