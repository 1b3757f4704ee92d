//! Once there is a revocation list, nginx wants a current one for every certificate of a chain, the root included.

use super::Rejection;
use super::certificate::Certificate;
use super::crl::RevocationList;
use super::extensions::{DistributionPoint, GeneralName};

/// The key usage `cRLSign`.
const SIGNS_LISTS: u16 = 1 << 6;

/// Checks that every certificate of the chain has a valid list, and is not revoked in it.
pub fn check(lists: &[RevocationList], chain: &[&Certificate], now: i64) -> Result<(), Rejection> {
    for (index, certificate) in chain.iter().enumerate() {
        // A root is its own issuer.
        let above = &chain[(index + 1).min(chain.len() - 1)..];
        let mut candidates: Vec<_> = lists
            .iter()
            .filter_map(|list| Candidate::new(list, certificate, above))
            .collect();
        check_best(&candidates, now)?;
        // OpenSSL takes a delta for the whole list, and so forgets all that was revoked before it.
        if candidates.iter().any(|candidate| candidate.list.is_delta) {
            candidates.retain(|candidate| !candidate.list.is_delta);
            check_best(&candidates, now)?;
        }
    }
    Ok(())
}

/// Checks a certificate against the best of its lists, so a newer one can lift a hold. Of several that are equally
/// good, each must agree.
fn check_best(candidates: &[Candidate<'_>], now: i64) -> Result<(), Rejection> {
    let best = candidates
        .iter()
        .map(|candidate| candidate.rank(now))
        .max()
        .ok_or(Rejection::CrlMissing)?;
    for candidate in candidates {
        if candidate.rank(now) == best {
            candidate.check(now)?;
        }
    }
    Ok(())
}

/// A list from the issuer of a certificate.
struct Candidate<'a> {
    list: &'a RevocationList,
    certificate: &'a Certificate,
    signer: &'a Certificate,
    /// Whether the signer is the issuer itself, and not the same CA with an earlier key.
    is_direct: bool,
}

impl<'a> Candidate<'a> {
    /// Pairs a list with its signer among the certificates `above`. It returns `None` if the list is from another
    /// issuer, is unusable, or has no signer there.
    fn new(list: &'a RevocationList, certificate: &'a Certificate, above: &[&'a Certificate]) -> Option<Self> {
        if list.issuer != certificate.issuer || list.scope.is_unusable {
            return None;
        }
        let index = above
            .iter()
            .position(|each| each.subject == list.issuer && each.answers_to(&list.authority))?;
        Some(Self {
            list,
            certificate,
            signer: above[index],
            is_direct: index == 0,
        })
    }

    /// Ranks the list in OpenSSL's order of preference. The greatest is the best.
    fn rank(&self, now: i64) -> impl Ord + use<> {
        let is_understood = !self.list.has_unhandled;
        let is_current = self.check_dates(now).is_ok();
        (
            is_understood,
            self.is_in_scope(),
            is_current,
            self.is_direct,
            self.list.this_update,
        )
    }

    /// Checks that the list is valid for the certificate, and does not revoke it.
    fn check(&self, now: i64) -> Result<(), Rejection> {
        if !self.signer.extensions.allows_any_of(SIGNS_LISTS) {
            return Err(Rejection::CrlSigner);
        }
        if !self.is_in_scope() {
            return Err(Rejection::CrlScope);
        }
        self.check_dates(now)?;
        match self.list.signed.verify(&self.signer.key) {
            Err(Rejection::BadSignature) => Err(Rejection::CrlSignature),
            Err(rejection) => Err(rejection),
            Ok(()) if self.list.has_unhandled => Err(Rejection::CrlCriticalExtension),
            Ok(()) if self.list.revoked.contains(&self.certificate.serial) => Err(Rejection::Revoked),
            // Lists for the other reasons would be needed.
            Ok(()) if self.point().is_some_and(|point| !point.has_all_reasons) => Err(Rejection::CrlMissing),
            Ok(()) => Ok(()),
        }
    }

    fn check_dates(&self, now: i64) -> Result<(), Rejection> {
        if now < self.list.this_update {
            Err(Rejection::CrlNotYetValid)
        } else if self.list.next_update.is_some_and(|next| now >= next) {
            Err(Rejection::CrlExpired)
        } else {
            Ok(())
        }
    }

    /// Whether the certificate would be in this list if it were revoked.
    fn is_in_scope(&self) -> bool {
        let scope = &self.list.scope;
        let is_left_out = if self.certificate.extensions.says_ca() {
            scope.leaves_out_cas
        } else {
            scope.leaves_out_leaves
        };
        !is_left_out && (scope.name.is_none() || self.point().is_some())
    }

    /// Finds the first of the certificate's distribution points that this list can be from.
    fn point(&self) -> Option<&DistributionPoint> {
        let is_issuer = |name: &GeneralName| name.directory() == Some(&self.list.issuer);
        self.certificate.extensions.distribution_points.iter().find(|point| {
            let both = point.name.as_ref().zip(self.list.scope.name.as_ref());
            point
                .signers
                .as_ref()
                .is_none_or(|signers| signers.iter().any(is_issuer))
                && both.is_none_or(|(wanted, own)| wanted.meets(own, &self.list.issuer))
        })
    }
}
