//! Validates a chain once it is chosen.
//!
//! webpki cannot do that alone. It does not look at key usage or at a root's dates and flags, so it takes chains that
//! OpenSSL refuses. And it refuses what the usual `openssl` recipes make: version 1, and a leaf that says it is a CA.
//! So every chain is held to OpenSSL's rules here, and one that webpki can judge must pass webpki as well.

use std::collections::HashSet;

use rustls::pki_types::UnixTime;
use webpki::{EndEntityCert, KeyUsage};

use super::certificate::Certificate;
use super::signature::ALGORITHMS;
use super::{Rejection, Usage};

const DIGITAL_SIGNATURE: u16 = 1;
const KEY_ENCIPHERMENT: u16 = 1 << 2;
const KEY_AGREEMENT: u16 = 1 << 4;
const SIGNS_CERTIFICATES: u16 = 1 << 5;

const NETSCAPE_CLIENT: u16 = 1;
const NETSCAPE_SERVER: u16 = 1 << 1;
const NETSCAPE_CA: u16 = 1 << 5;

const SERVER_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x01";
const CLIENT_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x02";

/// Checks that each certificate may be used as the chain uses it.
pub fn check_roles(chain: &[&Certificate], usage: Usage) -> Result<(), Rejection> {
    let mut cas_below = 0;
    for (index, certificate) in chain.iter().enumerate() {
        let extensions = &certificate.extensions;
        let is_leaf = index == 0;
        if extensions.has_unhandled {
            return Err(Rejection::CriticalExtension);
        }
        if !is_leaf && !is_authority(certificate, index + 1 == chain.len()) {
            return Err(Rejection::NotAnAuthority);
        }
        if !suits_usage(certificate, usage, is_leaf) {
            return Err(Rejection::Purpose);
        }
        if extensions
            .basic_constraints
            .and_then(|each| each.path_length)
            .is_some_and(|max| cas_below > max)
        {
            return Err(Rejection::PathLength);
        }
        certificate.key.check_supported()?;
        if !is_leaf && !certificate.is_self_issued() {
            cas_below += 1;
        }
    }
    Ok(())
}

/// Whether a certificate may issue others.
fn is_authority(certificate: &Certificate, is_root: bool) -> bool {
    let extensions = &certificate.extensions;
    // Old roots say in other ways that they are CAs.
    let is_old_root = is_root
        && extensions.basic_constraints.is_none()
        && ((certificate.is_version_1 && certificate.is_self_signed())
            || extensions.key_usage.is_some()
            || extensions.netscape_type.is_some_and(|types| types & NETSCAPE_CA != 0));
    extensions.allows_any_of(SIGNS_CERTIFICATES) && (extensions.says_ca() || is_old_root)
}

/// Whether a certificate may stand in the chain of a client or of a server. An extended key usage binds CAs too, and
/// "any purpose" does not count.
fn suits_usage(certificate: &Certificate, usage: Usage, is_leaf: bool) -> bool {
    let (purpose, key_usages, netscape_type) = match usage {
        Usage::Client => (CLIENT_AUTH, DIGITAL_SIGNATURE | KEY_AGREEMENT, NETSCAPE_CLIENT),
        Usage::Server => (
            SERVER_AUTH,
            DIGITAL_SIGNATURE | KEY_AGREEMENT | KEY_ENCIPHERMENT,
            NETSCAPE_SERVER,
        ),
    };
    let extensions = &certificate.extensions;
    let has_purpose = extensions
        .purposes
        .as_ref()
        .is_none_or(|all| all.iter().any(|each| each == purpose));
    let has_type = extensions.netscape_type.is_none_or(|types| types & netscape_type != 0);
    has_purpose && (!is_leaf || (has_type && extensions.allows_any_of(key_usages)))
}

/// Checks the chain's signatures: with webpki's whole validation where that can judge it, and otherwise link by link.
pub fn check_signatures(chain: &[&Certificate], usage: Usage, now: UnixTime) -> Result<(), Rejection> {
    ask_webpki(chain, usage, now).unwrap_or_else(|| check_links(chain))
}

/// Checks each certificate's signature with the key of the next. It goes from the top down, so that a forgery under a
/// trusted root is refused before any key of the peer's choice is used.
pub fn check_links(chain: &[&Certificate]) -> Result<(), Rejection> {
    for link in chain.windows(2).rev() {
        link[0].signed.verify(&link[1].key)?;
    }
    Ok(())
}

/// Has webpki validate this very path. It returns `None` if the chain has a form that webpki does not support.
pub(super) fn ask_webpki(chain: &[&Certificate], usage: Usage, now: UnixTime) -> Option<Result<(), Rejection>> {
    let [leaf, intermediates @ .., root] = chain else {
        return None;
    };
    // Among certificates with the same subject it would search for a path of its own.
    if chain.iter().map(|each| &each.subject).collect::<HashSet<_>>().len() < chain.len() {
        return None;
    }
    let leaf = EndEntityCert::try_from(&leaf.der).ok()?;
    let root = webpki::anchor_from_trusted_cert(&root.der).ok()?;
    let intermediates: Vec<_> = intermediates.iter().map(|each| each.der.clone()).collect();
    let usage = if usage == Usage::Client {
        KeyUsage::client_auth()
    } else {
        KeyUsage::server_auth()
    };
    Some(
        match leaf.verify_for_usage(ALGORITHMS.all, &[root], &intermediates, now, usage, None, None) {
            Ok(_) => Ok(()),
            Err(webpki::Error::InvalidSignatureForPublicKey) => Err(Rejection::BadSignature),
            Err(webpki::Error::CertExpired { .. }) => Err(Rejection::Expired),
            Err(webpki::Error::CertNotValidYet { .. }) => Err(Rejection::NotYetValid),
            Err(webpki::Error::EndEntityUsedAsCa) => Err(Rejection::NotAnAuthority),
            Err(webpki::Error::PathLenConstraintViolated) => Err(Rejection::PathLength),
            Err(webpki::Error::RequiredEkuNotFoundContext(_)) => Err(Rejection::Purpose),
            Err(_) => return None,
        },
    )
}
