//! Whether a backend's certificate is for a name, as OpenSSL's `X509_check_host` tells it.

use std::net::IpAddr;

use super::certificate::Certificate;
use super::extensions::GeneralName;
use super::names::COMMON_NAME;

/// Whether a certificate in DER is for `host`. Its DNS names count, or its common names if it has none.
pub fn is_for_host(certificate: &[u8], host: &str) -> bool {
    let Ok(certificate) = Certificate::parse(certificate) else {
        return false;
    };
    let alternatives = certificate.extensions.alternative_names.iter();
    let mut names: Vec<_> = alternatives
        .filter_map(|name| {
            if let GeneralName::Dns(name) = name {
                Some(name)
            } else {
                None
            }
        })
        .collect();
    if names.is_empty() {
        names.extend(
            certificate
                .subject
                .attributes(COMMON_NAME)
                .filter(|name| name.is_text())
                .map(|name| &name.value),
        );
    }
    let host = host.to_ascii_lowercase();
    let mut names = names
        .into_iter()
        .filter_map(|name| str::from_utf8(name).ok())
        .map(str::to_ascii_lowercase);
    !certificate.is_flawed && names.any(|name| name == host || wildcard_covers(&name, &host))
}

/// Whether a certificate in DER has this URI among its alternative names.
pub fn has_uri(certificate: &[u8], uri: &str) -> bool {
    has_alternative_name(certificate, &GeneralName::Uri(uri.into()))
}

/// The same for an IP address.
pub fn has_address(certificate: &[u8], address: IpAddr) -> bool {
    let octets = match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    };
    has_alternative_name(certificate, &GeneralName::Address(octets))
}

fn has_alternative_name(certificate: &[u8], wanted: &GeneralName) -> bool {
    Certificate::parse(certificate)
        .is_ok_and(|each| !each.is_flawed && each.extensions.alternative_names.contains(wanted))
}

/// Whether a name with a wildcard matches `host`. The star must stand at the start or the end of the first label, and
/// at least two labels must follow that.
fn wildcard_covers(pattern: &str, host: &str) -> bool {
    let (Some((first, parent)), Some((label, host_parent))) = (pattern.split_once('.'), host.split_once('.')) else {
        return false;
    };
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_label = |text: &str| is_plain(text) && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-');
    if parent != host_parent || !parent.contains('.') || !parent.split('.').all(is_label) || !is_label(label) {
        return false;
    }
    match first.split_once('*') {
        Some(("", "")) => true,
        // A part of an internationalised label means nothing.
        _ if label.starts_with("xn--") => false,
        Some((prefix, "")) => is_label(prefix) && label.starts_with(prefix),
        Some(("", suffix)) => is_label(suffix.trim_start_matches('-')) && label.ends_with(suffix),
        _ => false,
    }
}
