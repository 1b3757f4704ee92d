//! Distinguished names, compared and written as OpenSSL does: `auth-tls-match-cn` and backends match on that text.

use std::hash::{Hash, Hasher};

use x509_parser::asn1_rs::Oid;

use super::der::{self, Malformed, Parsed, Reader};

pub const COMMON_NAME: &[u8] = b"\x55\x04\x03";
pub const EMAIL_ADDRESS: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01";

/// OpenSSL's short name for each attribute's OID.
pub const SHORT_NAMES: &[(&str, &str)] = &[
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
    ("2.5.4.16", "postalAddress"),
    ("2.5.4.17", "postalCode"),
    ("2.5.4.18", "postOfficeBox"),
    ("2.5.4.19", "physicalDeliveryOfficeName"),
    ("2.5.4.20", "telephoneNumber"),
    ("2.5.4.21", "telexNumber"),
    ("2.5.4.23", "facsimileTelephoneNumber"),
    ("2.5.4.24", "x121Address"),
    ("2.5.4.26", "registeredAddress"),
    ("2.5.4.27", "destinationIndicator"),
    ("2.5.4.41", "name"),
    ("2.5.4.42", "GN"),
    ("2.5.4.43", "initials"),
    ("2.5.4.44", "generationQualifier"),
    ("2.5.4.45", "x500UniqueIdentifier"),
    ("2.5.4.46", "dnQualifier"),
    ("2.5.4.51", "houseIdentifier"),
    ("2.5.4.54", "dmdName"),
    ("2.5.4.65", "pseudonym"),
    ("2.5.4.72", "role"),
    ("2.5.4.97", "organizationIdentifier"),
    ("2.5.4.98", "c3"),
    ("2.5.4.99", "n3"),
    ("2.5.4.100", "dnsName"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.3", "mail"),
    ("0.9.2342.19200300.100.1.9", "host"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("0.9.2342.19200300.100.1.44", "uid"),
    ("1.2.840.113549.1.9.1", "emailAddress"),
    ("1.2.840.113549.1.9.2", "unstructuredName"),
    ("1.2.840.113549.1.9.8", "unstructuredAddress"),
    ("1.3.6.1.4.1.311.60.2.1.1", "jurisdictionL"),
    ("1.3.6.1.4.1.311.60.2.1.2", "jurisdictionST"),
    ("1.3.6.1.4.1.311.60.2.1.3", "jurisdictionC"),
    ("1.3.6.1.5.5.7.9.2", "id-pda-placeOfBirth"),
    ("1.3.6.1.5.5.7.9.3", "id-pda-gender"),
    ("1.3.6.1.5.5.7.9.4", "id-pda-countryOfCitizenship"),
    ("1.3.6.1.5.5.7.9.5", "id-pda-countryOfResidence"),
];

/// A distinguished name. Two are equal if they differ only in letter case, white space or string type.
#[derive(Clone, Debug)]
pub struct Name {
    pub encoded: Vec<u8>,
    /// The parts (RDNs), each of which has one attribute or more.
    parts: Vec<Vec<Attribute>>,
    /// The same parts in the form in which they are compared.
    canonical: Vec<Vec<Attribute>>,
}

/// One `type=value` of a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attribute {
    oid: Vec<u8>,
    pub tag: u8,
    /// The value, in UTF-8 if it is text.
    pub value: Vec<u8>,
    encoded: Vec<u8>,
}

impl Name {
    pub fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let whole = reader.value(der::SEQUENCE)?;
        let parts = der::read_all(whole.content, |parts| {
            parts.each(|part| part.nested(der::SET, read_part))
        })?;
        let canonical = parts.iter().map(|part| canonical(part)).collect();
        Ok(Self {
            encoded: whole.encoded.into(),
            parts,
            canonical,
        })
    }

    /// Whether this is `base` with one more part.
    pub fn is_child_of(&self, base: &Self, last: &Part) -> bool {
        self.canonical
            .split_last()
            .is_some_and(|(own, rest)| *own == last.0 && rest == base.canonical)
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn starts_with(&self, base: &Self) -> bool {
        self.canonical.starts_with(&base.canonical)
    }

    pub fn attributes(&self, oid: &[u8]) -> impl Iterator<Item = &Attribute> {
        self.parts
            .iter()
            .flatten()
            .filter(move |attribute| attribute.oid == oid)
    }

    /// Formats the name as in RFC 2253: last part first, in printable ASCII.
    pub fn rfc2253(&self) -> String {
        let part = |part: &Vec<Attribute>| part.iter().rev().map(Attribute::rfc2253).collect::<Vec<_>>().join("+");
        self.parts.iter().rev().map(part).collect::<Vec<_>>().join(",")
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.canonical == other.canonical
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.canonical.hash(state);
    }
}

/// One part of a name, as it is compared.
#[derive(PartialEq)]
pub struct Part(Vec<Attribute>);

impl Part {
    pub fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        Ok(Self(canonical(&read_part(reader)?)))
    }
}

/// Returns a part as it is compared: its attributes in canonical form, sorted.
fn canonical(part: &[Attribute]) -> Vec<Attribute> {
    let mut attributes: Vec<_> = part.iter().map(Attribute::canonical).collect();
    attributes.sort();
    attributes
}

fn read_part(reader: &mut Reader<'_>) -> Parsed<Vec<Attribute>> {
    let attributes = reader.each(|each| each.nested(der::SEQUENCE, Attribute::read))?;
    if attributes.is_empty() {
        Err(Malformed)
    } else {
        Ok(attributes)
    }
}

impl Attribute {
    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let oid = reader.content(der::OID)?;
        let raw = reader.any()?;
        let decode = |width: usize| {
            let code = |bytes: &[u8]| bytes.iter().fold(0, |code, byte| code << 8 | u32::from(*byte));
            let text = raw
                .content
                .chunks(width)
                .map(code)
                .map(char::from_u32)
                .collect::<Option<String>>();
            text.map(String::into_bytes).ok_or(Malformed)
        };
        let value = match raw.tag {
            der::UTF8_STRING => str::from_utf8(raw.content).map_err(|_| Malformed)?.into(),
            der::NUMERIC_STRING | der::PRINTABLE_STRING | der::T61_STRING | der::IA5_STRING => decode(1)?,
            der::BMP_STRING => decode(2)?,
            der::UNIVERSAL_STRING => decode(4)?,
            der::BIT_STRING | der::SEQUENCE => raw.content.into(),
            _ => return Err(Malformed),
        };
        Ok(Self {
            oid: oid.into(),
            tag: raw.tag,
            value,
            encoded: raw.encoded.into(),
        })
    }

    pub fn is_text(&self) -> bool {
        !matches!(self.tag, der::BIT_STRING | der::SEQUENCE)
    }

    /// Returns the attribute as it is compared: text is in lower case, with its white space trimmed and collapsed.
    fn canonical(&self) -> Self {
        if !self.is_text() || self.tag == der::NUMERIC_STRING {
            return self.clone();
        }
        let words = self
            .value
            .split(|byte| matches!(byte, b' ' | b'\t'..=b'\r'))
            .filter(|word| !word.is_empty());
        let value = words.collect::<Vec<_>>().join(&b' ').to_ascii_lowercase();
        Self {
            oid: self.oid.clone(),
            tag: der::UTF8_STRING,
            value,
            encoded: Vec::new(),
        }
    }

    fn rfc2253(&self) -> String {
        let oid = Oid::new(self.oid.as_slice().into()).to_id_string();
        match SHORT_NAMES
            .iter()
            .find(|(known, _)| *known == oid)
            .map(|(_, short)| *short)
        {
            Some(short) if self.is_text() => format!("{short}={}", escape(&self.value)),
            short => format!("{}=#{}", short.unwrap_or(&oid), hex::encode_upper(&self.encoded)),
        }
    }
}

/// Escapes a value as in RFC 2253, with each byte outside printable ASCII in hex.
fn escape(text: &[u8]) -> String {
    let escaped = text.iter().enumerate().map(|(index, &byte)| match byte {
        b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => format!("\\{}", char::from(byte)),
        b'#' if index == 0 => "\\#".into(),
        b' ' if index == 0 || index + 1 == text.len() => "\\ ".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:02X}"),
    });
    escaped.collect()
}
