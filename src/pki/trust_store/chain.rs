//! Finds the way from a peer's certificate to a root. As in OpenSSL, each step takes the likeliest issuer and is never
//! taken back, so a peer cannot make the search branch, and a chain costs one signature check for each link.

use super::certificate::Certificate;
use super::{Rejection, TrustStore};

/// The most intermediates in a chain, whatever the depth. It also ends a ring of CAs that sign each other.
const MAX_INTERMEDIATES: usize = 16;

/// A path from a peer's certificate towards a root.
pub struct Chain<'a> {
    /// The certificates, leaf first. There is at least one, and no signature is checked yet.
    pub certificates: Vec<&'a Certificate>,
    /// `Ok` if the chain ends in a trusted root, and otherwise the reason why not.
    pub anchored: Result<(), Rejection>,
}

/// Builds the chain for the first certificate of `sent`, with at most `depth` intermediates.
pub fn build<'a>(
    store: &'a TrustStore,
    sent: &'a [Certificate],
    depth: usize,
    now: i64,
) -> Result<Chain<'a>, Rejection> {
    let (mut last, others) = sent.split_first().ok_or(Rejection::Malformed)?;
    let mut certificates = vec![last];
    let mut in_store = false;
    let anchored = loop {
        let is_leaf = certificates.len() == 1;
        if in_store && last.is_self_signed() {
            break Ok(());
        }
        if certificates.len() > depth.min(MAX_INTERMEDIATES) + 1 {
            return Err(Rejection::ChainTooLong);
        }
        let trusted = likeliest_issuer(store.named(&last.issuer), last, now);
        if last.is_self_signed() {
            let unknown = if is_leaf {
                Rejection::SelfSigned
            } else {
                Rejection::UnknownRoot
            };
            break if trusted.is_some_and(|root| root.der == last.der) {
                Ok(())
            } else {
                Err(unknown)
            };
        }
        // The store is asked first, and once the chain has reached it, what the peer sent no longer counts.
        if trusted.is_some() {
            in_store = true;
        }
        let unused = others
            .iter()
            .filter(|each| certificates.iter().all(|used| used.der != each.der));
        let issuer = if in_store {
            trusted
        } else {
            likeliest_issuer(unused, last, now)
        };
        match issuer {
            Some(issuer) => last = issuer,
            None if in_store => return Err(Rejection::RootMissing),
            None if is_leaf => break Err(Rejection::UnknownIssuer),
            None => break Err(Rejection::UnknownIssuerOfIntermediate),
        }
        certificates.push(last);
    };
    Ok(Chain { certificates, anchored })
}

/// Chooses among the candidates that could have issued `subject`. It prefers the first that is current, since a renewed
/// CA often stands beside its expired self.
fn likeliest_issuer<'a>(
    candidates: impl IntoIterator<Item = &'a Certificate>,
    subject: &Certificate,
    now: i64,
) -> Option<&'a Certificate> {
    let possible = candidates.into_iter().filter(|each| each.could_issue(subject));
    possible.min_by_key(|each| each.check_dates(now).is_err())
}
