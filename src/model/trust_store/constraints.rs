//! What the extensions of a chain allow.

use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, GeneralSubtree, NameConstraints, ParsedExtension};
use x509_parser::x509::X509Version;

use super::names::comparable;
use super::{Rejection, Usage};

pub fn check(chain: &[X509Certificate<'_>], usage: Usage) -> Result<(), Rejection> {
    for (place, certificate) in chain.iter().enumerate() {
        let below = &chain[..place];
        if place > 0 && !is_authority(certificate, place + 1 == chain.len()) {
            return Err(Rejection::NotAnAuthority);
        }
        for extension in certificate.iter_extensions() {
            check_extension(extension.parsed_extension(), extension.critical, below, usage)?;
        }
    }
    Ok(())
}

/// Old roots do not say that they are CAs.
fn is_authority(certificate: &X509Certificate<'_>, is_root: bool) -> bool {
    match certificate.basic_constraints() {
        Ok(Some(constraints)) => constraints.value.ca,
        Ok(None) if is_root => {
            certificate.version() == X509Version::V1 || matches!(certificate.key_usage(), Ok(Some(_)))
        }
        _ => false,
    }
}

fn check_extension(
    extension: &ParsedExtension<'_>,
    critical: bool,
    below: &[X509Certificate<'_>],
    usage: Usage,
) -> Result<(), Rejection> {
    let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
    match extension {
        ParsedExtension::BasicConstraints(constraints) => {
            let between = below.iter().skip(1).filter(|each| comparable(each.subject()) != comparable(each.issuer()));
            let between = between.count();
            require(constraints.path_len_constraint.is_none_or(|most| between <= most as usize), Rejection::PathLength)
        }
        ParsedExtension::KeyUsage(key) if !below.is_empty() => require(key.key_cert_sign(), Rejection::NotAnAuthority),
        ParsedExtension::KeyUsage(key) => {
            let enciphers = usage == Usage::Server && key.key_encipherment();
            require(key.digital_signature() || key.key_agreement() || enciphers, Rejection::Purpose)
        }
        ParsedExtension::ExtendedKeyUsage(key) => {
            require(if usage == Usage::Client { key.client_auth } else { key.server_auth }, Rejection::Purpose)
        }
        ParsedExtension::NameConstraints(constraints) => {
            below.iter().enumerate().try_for_each(|(place, each)| check_names(constraints, each, place == 0))
        }
        // OpenSSL knows these, and does not enforce policies unless asked.
        ParsedExtension::SubjectAlternativeName(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::PolicyConstraints(_)
        | ParsedExtension::PolicyMappings(_)
        | ParsedExtension::InhibitAnyPolicy(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::NSCertType(_) => Ok(()),
        _ => require(!critical, Rejection::CriticalExtension),
    }
}

fn check_names(
    constraints: &NameConstraints<'_>,
    certificate: &X509Certificate<'_>,
    is_leaf: bool,
) -> Result<(), Rejection> {
    let alternatives = certificate.subject_alternative_name().map_err(|_| Rejection::Malformed)?;
    let mut names = alternatives.map(|each| each.value.general_names.clone()).unwrap_or_default();
    let subject = certificate.subject();
    if is_leaf && !names.iter().any(|name| matches!(name, GeneralName::DNSName(_))) {
        let common = subject.iter_common_name().filter_map(|name| name.as_str().ok());
        names.extend(common.filter(|name| name.contains('.') && !name.contains([' ', '@'])).map(GeneralName::DNSName));
    }
    names.extend(subject.iter_email().filter_map(|email| email.as_str().ok()).map(GeneralName::RFC822Name));
    names.extend(subject.iter().next().map(|_| GeneralName::DirectoryName(subject.clone())));
    for name in &names {
        let verdicts = |subtrees: &Option<Vec<GeneralSubtree<'_>>>| -> Vec<Option<bool>> {
            let bases = subtrees.iter().flatten().map(|subtree| &subtree.base);
            let same_kind = bases.filter(|base| std::mem::discriminant(*base) == std::mem::discriminant(name));
            same_kind.map(|base| is_within(name, base)).collect()
        };
        let permitted = verdicts(&constraints.permitted_subtrees);
        if !permitted.is_empty() && !permitted.contains(&Some(true)) {
            return Err(Rejection::NameNotPermitted);
        }
        if verdicts(&constraints.excluded_subtrees).iter().any(|within| *within != Some(false)) {
            return Err(Rejection::NameExcluded);
        }
    }
    Ok(())
}

/// `None` where it cannot be told, which counts against the name.
fn is_within(name: &GeneralName<'_>, base: &GeneralName<'_>) -> Option<bool> {
    // A base that starts with a dot stands for what is under it, and any other for itself.
    let is_host = |host: &str, base: &str| {
        let (host, base) = (host.to_ascii_lowercase(), base.to_ascii_lowercase());
        if base.starts_with('.') { host.ends_with(&base) } else { host == base }
    };
    Some(match (name, base) {
        (GeneralName::DNSName(name), GeneralName::DNSName(base)) => {
            base.is_empty() || is_host(name, base) || is_host(name, &format!(".{base}"))
        }
        (GeneralName::RFC822Name(name), GeneralName::RFC822Name(base)) => {
            is_host(if base.contains('@') { name } else { name.rsplit_once('@')?.1 }, base)
        }
        (GeneralName::URI(name), GeneralName::URI(base)) => is_host(name.parse::<http::Uri>().ok()?.host()?, base),
        (GeneralName::IPAddress(address), GeneralName::IPAddress(base)) => {
            let (network, mask) = base.split_at(base.len() / 2);
            address.len() == network.len() && address.iter().zip(network).zip(mask).all(|((a, n), m)| a & m == n & m)
        }
        (GeneralName::DirectoryName(name), GeneralName::DirectoryName(base)) => {
            // The text runs from the last part to the first.
            let (name, base) = (comparable(name), comparable(base));
            let rest = name.strip_suffix(&base);
            base.is_empty()
                || rest.is_some_and(|rest| rest.is_empty() || (rest.ends_with(',') && !rest.ends_with("\\,")))
        }
        _ => return None,
    })
}
