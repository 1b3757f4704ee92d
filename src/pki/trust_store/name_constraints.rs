//! Which names a CA may certify (RFC 5280, 4.2.1.10).

use std::mem::discriminant;

use super::certificate::Certificate;
use super::extensions::{GeneralName, NameConstraints, Subtree};
use super::names::{COMMON_NAME, EMAIL_ADDRESS};
use super::{Rejection, der};

/// The most comparisons of a name with a constraint in one chain.
const MAX_COMPARISONS: usize = 250_000;

/// The OID of the `otherName` that holds an email address which is not ASCII.
const UTF8_MAILBOX: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x08\x09";

/// Checks the names of each certificate against the constraints of every CA above it.
pub fn check(chain: &[&Certificate]) -> Result<(), Rejection> {
    let mut comparisons = 0;
    for (index, certificate) in chain.iter().enumerate() {
        // A CA that certifies its own next key is not bound.
        if index > 0 && certificate.is_self_issued() {
            continue;
        }
        for constraints in chain[index + 1..]
            .iter()
            .filter_map(|above| above.extensions.name_constraints.as_ref())
        {
            let names = names_of(certificate, index == 0)?;
            comparisons += names.len() * (constraints.permitted.len() + constraints.excluded.len());
            if comparisons > MAX_COMPARISONS {
                return Err(Rejection::Malformed);
            }
            for name in &names {
                check_name(name, constraints)?;
            }
        }
    }
    Ok(())
}

/// Lists the names that constraints apply to: the alternative names, the subject and its email addresses, and the
/// common names that look like hosts in a leaf without DNS names.
fn names_of(certificate: &Certificate, is_leaf: bool) -> Result<Vec<GeneralName>, Rejection> {
    let subject = &certificate.subject;
    let mut names = certificate.extensions.alternative_names.clone();
    if is_leaf && !names.iter().any(|name| matches!(name, GeneralName::Dns(_))) {
        for common in subject.attributes(COMMON_NAME) {
            if !common.is_text() || common.value.contains(&0) {
                return Err(Rejection::NameUnsupported);
            }
            if is_host_name(&common.value) {
                names.push(GeneralName::Dns(common.value.clone()));
            }
        }
    }
    for email in subject.attributes(EMAIL_ADDRESS) {
        if email.tag != der::IA5_STRING {
            return Err(Rejection::NameUnsupported);
        }
        names.push(GeneralName::Email(email.value.clone()));
    }
    if !subject.is_empty() {
        names.push(GeneralName::Directory(subject.clone()));
    }
    Ok(names)
}

/// Whether a common name counts as a DNS name. A wildcard does too, since a backend can be known by one.
fn is_host_name(name: &[u8]) -> bool {
    let is_label = |label: &[u8]| {
        !matches!(label, [] | [b'-', ..] | [.., b'-'])
            && label
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'*'))
    };
    name.contains(&b'.') && name.split(|byte| *byte == b'.').all(is_label)
}

/// Checks that a name is within a permitted subtree, if any is of its kind, and within no excluded one.
fn check_name(name: &GeneralName, constraints: &NameConstraints) -> Result<(), Rejection> {
    let permitted = compare(name, &constraints.permitted)?;
    if !permitted.is_empty() && !permitted.contains(&true) {
        return Err(Rejection::NameNotPermitted);
    }
    if compare(name, &constraints.excluded)?.contains(&true) {
        return Err(Rejection::NameExcluded);
    }
    Ok(())
}

/// Tells, for each subtree that applies to this kind of name, whether the name is within it.
fn compare(name: &GeneralName, subtrees: &[Subtree]) -> Result<Vec<bool>, Rejection> {
    let mut verdicts = Vec::new();
    for subtree in subtrees.iter().filter(|subtree| applies_to(&subtree.base, name)) {
        if subtree.is_bounded {
            return Err(Rejection::NameUnsupported);
        }
        verdicts.push(is_within(name, &subtree.base).ok_or(Rejection::NameUnsupported)?);
    }
    Ok(verdicts)
}

/// Whether a subtree with this base constrains this kind of name.
fn applies_to(base: &GeneralName, name: &GeneralName) -> bool {
    match (base, name) {
        (GeneralName::Email(_), GeneralName::Other { oid, .. }) => oid == UTF8_MAILBOX,
        (GeneralName::Other { oid: wanted, .. }, GeneralName::Other { oid, .. }) => oid == wanted,
        _ => discriminant(base) == discriminant(name),
    }
}

/// Whether a name is within the subtree at `base`, or `None` if that cannot be told.
fn is_within(name: &GeneralName, base: &GeneralName) -> Option<bool> {
    Some(match (name, base) {
        (GeneralName::Dns(name), GeneralName::Dns(base)) => match strip_suffix_ignore_case(name, base) {
            Some(labels) => labels.is_empty() || labels.ends_with(b".") || matches!(base[..], [] | [b'.', ..]),
            None => false,
        },
        (GeneralName::Email(address), GeneralName::Email(base)) => {
            if address.contains(&0) {
                return None;
            }
            let (user, host) = split_address(address)?;
            match split_address(base) {
                Some((wanted, base)) => (wanted.is_empty() || wanted == user) && host.eq_ignore_ascii_case(base),
                None if base.starts_with(b".") => strip_suffix_ignore_case(address, base).is_some(),
                None => host.eq_ignore_ascii_case(base),
            }
        }
        (GeneralName::Uri(uri), GeneralName::Uri(base)) => strip_suffix_ignore_case(host_of(uri)?, base)
            .is_some_and(|labels| labels.is_empty() != base.starts_with(b".")),
        (GeneralName::Address(address), GeneralName::Address(base)) => {
            if !matches!((address.len(), base.len()), (4 | 16, 8 | 32)) {
                return None;
            }
            let (network, mask) = base.split_at(base.len() / 2);
            address.len() == network.len() && address.iter().zip(network).zip(mask).all(|((a, n), m)| a & m == n & m)
        }
        (GeneralName::Directory(name), GeneralName::Directory(base)) => name.starts_with(base),
        _ => return None,
    })
}

/// Returns what stands before `suffix`, if `name` ends with that in any letter case.
fn strip_suffix_ignore_case<'a>(name: &'a [u8], suffix: &[u8]) -> Option<&'a [u8]> {
    let (start, end) = name.split_at(name.len().checked_sub(suffix.len())?);
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

/// Splits an email address at its last `@`.
fn split_address(address: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = address.iter().rposition(|byte| *byte == b'@')?;
    Some((&address[..at], &address[at + 1..]))
}

/// Returns the host of a URI, but only of the form `scheme://host[:port][/path]`. The versions of OpenSSL disagree on
/// the host of anything else, and of a URI with `@` anywhere or with a first colon in its path.
fn host_of(uri: &[u8]) -> Option<&[u8]> {
    let uri = str::from_utf8(uri).ok().filter(|uri| !uri.contains(['@', '\0']))?;
    let (scheme, rest) = uri.split_once("://")?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = match authority.split_once(':') {
        Some((host, port)) if !port.starts_with('+') && port.parse::<u16>().is_ok() => host,
        None if !path.contains(':') => authority,
        _ => return None,
    };
    let is_plain = !scheme.is_empty() && !scheme.contains(':') && !host.is_empty() && !host.contains(['[', '?', '#']);
    is_plain.then_some(host.as_bytes())
}
