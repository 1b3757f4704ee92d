//! Reads DER field by field. Whatever is left over, out of place or of the wrong type is an error, where x509-parser
//! would skip it: a constraint that is skipped binds nobody.

use jiff::civil::{DateTime, date};
use x509_parser::asn1_rs::{Any, FromDer};

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const NULL: u8 = 0x05;
pub const OID: u8 = 0x06;
pub const ENUMERATED: u8 = 0x0a;
pub const UTF8_STRING: u8 = 0x0c;
pub const NUMERIC_STRING: u8 = 0x12;
pub const PRINTABLE_STRING: u8 = 0x13;
pub const T61_STRING: u8 = 0x14;
pub const IA5_STRING: u8 = 0x16;
pub const UTC_TIME: u8 = 0x17;
pub const GENERALIZED_TIME: u8 = 0x18;
pub const UNIVERSAL_STRING: u8 = 0x1c;
pub const BMP_STRING: u8 = 0x1e;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

/// Returns the tag `[number]` on a plain value.
pub const fn primitive(number: u8) -> u8 {
    0x80 | number
}

/// Returns the tag `[number]` around other values.
pub const fn constructed(number: u8) -> u8 {
    0xa0 | number
}

pub const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The error for input that is not valid DER of the expected shape.
#[derive(Clone, Copy, Debug)]
pub struct Malformed;

pub type Parsed<T> = Result<T, Malformed>;

/// One DER value.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// The whole value, with its tag and length.
    pub encoded: &'a [u8],
}

/// A cursor over the values that are still to be read.
pub struct Reader<'a>(&'a [u8]);

/// Parses `der` with `read`, and fails if any of it is left over.
pub fn read_all<'a, T>(der: &'a [u8], read: impl FnOnce(&mut Reader<'a>) -> Parsed<T>) -> Parsed<T> {
    let mut reader = Reader(der);
    let result = read(&mut reader)?;
    if reader.is_empty() { Ok(result) } else { Err(Malformed) }
}

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the next value has this tag.
    pub fn is_at(&self, tag: u8) -> bool {
        self.0.first() == Some(&tag)
    }

    /// Reads the next value, whatever its type.
    pub fn any(&mut self) -> Parsed<Value<'a>> {
        let (rest, any) = Any::from_der(self.0).map_err(|_| Malformed)?;
        let encoded = &self.0[..self.0.len() - rest.len()];
        let value = Value {
            tag: *encoded.first().ok_or(Malformed)?,
            content: any.data,
            encoded,
        };
        self.0 = rest;
        value.check_as(value.tag)
    }

    /// Reads the next value, which must have this tag.
    pub fn value(&mut self, tag: u8) -> Parsed<Value<'a>> {
        if self.is_at(tag) { self.any() } else { Err(Malformed) }
    }

    /// Reads the content of the next value, which must have this tag.
    pub fn content(&mut self, tag: u8) -> Parsed<&'a [u8]> {
        Ok(self.value(tag)?.content)
    }

    /// Reads the content of an optional field that has the tag `tag` and is of the universal type `kind`.
    pub fn optional(&mut self, tag: u8, kind: u8) -> Parsed<Option<&'a [u8]>> {
        if self.is_at(tag) {
            Ok(Some(self.any()?.check_as(kind)?.content))
        } else {
            Ok(None)
        }
    }

    /// Reads an optional boolean that is false by default.
    pub fn flag(&mut self, tag: u8) -> Parsed<bool> {
        Ok(self.optional(tag, BOOLEAN)?.is_some_and(|content| content != [0]))
    }

    /// Parses the content of the next value with `read`, which must use all of it up.
    pub fn nested<T>(&mut self, tag: u8, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        read_all(self.content(tag)?, read)
    }

    pub fn optional_nested<T>(&mut self, tag: u8, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        if self.is_at(tag) {
            self.nested(tag, read).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Reads all that is left as a list.
    pub fn each<T>(&mut self, mut read: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.is_empty() {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Reads a bit string of whole bytes, such as a key or a signature.
    pub fn bytes_of_bits(&mut self) -> Parsed<&'a [u8]> {
        self.content(BIT_STRING)?.strip_prefix(&[0]).ok_or(Malformed)
    }

    pub fn is_at_time(&self) -> bool {
        self.is_at(UTC_TIME) || self.is_at(GENERALIZED_TIME)
    }

    pub fn time(&mut self) -> Parsed<Value<'a>> {
        if self.is_at_time() { self.any() } else { Err(Malformed) }
    }
}

impl Value<'_> {
    /// Checks that the content is valid for the type `kind`.
    pub fn check_as(self, kind: u8) -> Parsed<Self> {
        let content = self.content;
        let is_valid = match kind {
            BOOLEAN => content.len() == 1,
            // Only the shortest form, so that equal numbers are equal bytes.
            INTEGER | ENUMERATED => !matches!(content, [] | [0x00, ..0x80, ..] | [0xff, 0x80..=0xff, ..]),
            BIT_STRING => matches!(content, [0..8, ..]),
            NULL => content.is_empty(),
            OID => {
                let mut numbers = content.split_inclusive(|byte| *byte < 0x80);
                matches!(content, [.., ..0x80]) && numbers.all(|number| !number.starts_with(&[0x80]))
            }
            BMP_STRING => content.len().is_multiple_of(2),
            UNIVERSAL_STRING => content.len().is_multiple_of(4),
            SEQUENCE | SET => true,
            // An end marker, a sequence or set without members, a string in pieces, a tag of several bytes.
            0x00 | 0x10 | 0x11 | 0x20..0x40 => false,
            _ => kind & 0x1f != 0x1f,
        };
        if is_valid { Ok(self) } else { Err(Malformed) }
    }

    /// Converts a time to seconds since 1970, from one of the two forms that RFC 5280 allows.
    pub fn timestamp(self) -> Parsed<i64> {
        let digits = self
            .content
            .strip_suffix(b"Z")
            .filter(|digits| digits.iter().all(u8::is_ascii_digit));
        let (pairs, []) = digits.ok_or(Malformed)?.as_chunks::<2>() else {
            return Err(Malformed);
        };
        let mut numbers: Vec<i8> = pairs
            .iter()
            .map(|[tens, ones]| ((tens - b'0') * 10 + (ones - b'0')) as i8)
            .collect();
        if self.tag == UTC_TIME {
            numbers.insert(0, if matches!(numbers[..], [..50, ..]) { 20 } else { 19 });
        }
        let [century, year, month, day, hour, minute, second] = numbers[..] else {
            return Err(Malformed);
        };
        let time = DateTime::new(
            i16::from(century) * 100 + i16::from(year),
            month,
            day,
            hour,
            minute,
            second,
            0,
        );
        Ok(time.map_err(|_| Malformed)?.duration_since(EPOCH).as_secs())
    }
}

/// Returns the first 16 flags in the content of a bit string, with the first of them in the lowest bit.
pub fn flags(content: &[u8]) -> u16 {
    let Some((unused, bytes)) = content.split_first() else {
        return 0;
    };
    let used = (bytes.len() * 8).saturating_sub(usize::from(*unused)).min(16);
    (0..used)
        .filter(|bit| bytes[bit / 8] & (0x80 >> (bit % 8)) != 0)
        .map(|bit| 1 << bit)
        .sum()
}

/// Encodes one value with its tag and length.
pub fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let digits = &length[content.len().leading_zeros() as usize / 8..];
    match u8::try_from(content.len()) {
        Ok(short @ ..0x80) => [&[tag, short], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, content].concat(),
    }
}
