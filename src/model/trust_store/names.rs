//! Distinguished names as OpenSSL writes them, since `auth-tls-match-cn` and backends match on that text.

use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

const SHORT_NAMES: [(&str, &str); 26] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "serialNumber"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "street"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "title"),
    ("2.5.4.13", "description"),
    ("2.5.4.15", "businessCategory"),
    ("2.5.4.17", "postalCode"),
    ("2.5.4.41", "name"),
    ("2.5.4.42", "GN"),
    ("2.5.4.43", "initials"),
    ("2.5.4.44", "generationQualifier"),
    ("2.5.4.46", "dnQualifier"),
    ("2.5.4.65", "pseudonym"),
    ("2.5.4.72", "role"),
    ("2.5.4.97", "organizationIdentifier"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "emailAddress"),
    ("1.2.840.113549.1.9.2", "unstructuredName"),
    ("1.3.6.1.4.1.311.60.2.1.3", "jurisdictionC"),
];

/// Last part first, in printable ASCII.
pub fn rfc2253(name: &X509Name<'_>) -> String {
    let reversed = |parts: Vec<String>, separator| parts.into_iter().rev().collect::<Vec<_>>().join(separator);
    reversed(name.iter().map(|part| reversed(part.iter().map(attribute).collect(), "+")).collect(), ",")
}

/// Equal for names that differ only in case or string type.
pub fn comparable(name: &X509Name<'_>) -> String {
    rfc2253(name).to_ascii_lowercase()
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (oid, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let short = SHORT_NAMES.iter().find(|(known, _)| *known == oid).map(|(_, short)| *short);
    let text = match value.tag() {
        Tag::BmpString => value.clone().bmpstring().ok().map(|text| text.string()),
        Tag::T61String => Some(value.data.iter().copied().map(char::from).collect()),
        _ => attribute.as_str().ok().map(str::to_owned),
    };
    match (short, text) {
        (Some(short), Some(text)) => format!("{short}={}", escape(&text)),
        _ => format!("{}=#{}", short.unwrap_or(&oid), hex::encode_upper(value.to_der_vec().unwrap_or_default())),
    }
}

fn escape(text: &str) -> String {
    let escaped = text.bytes().enumerate().map(|(place, byte)| match byte {
        b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => format!("\\{}", char::from(byte)),
        b'#' if place == 0 => "\\#".into(),
        b' ' if place == 0 || place + 1 == text.len() => "\\ ".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:02X}"),
    });
    escaped.collect()
}
