//! Header lines that nginx takes and httparse does not, in requests and responses alike.

use percent_encoding::percent_encode_byte;

/// Whether a line, with its line feed, is the one that ends a head.
pub fn is_blank(line: &[u8]) -> bool {
    matches!(line, b"\n" | b"\r\n")
}

/// A line without its line feed and any number of carriage returns before that.
pub fn without_ending(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = line {
        line = rest;
    }
    line
}

/// Whether a method or a header's name may have this byte.
pub fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}

/// The name and the value of a line. As in nginx, a line without a colon has an empty value.
pub fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = without_ending(line).splitn(2, |byte| *byte == b':');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Appends a line in a form that httparse takes. Control bytes in the value are escaped, and a line is left out if no
/// header can have its name. A line that nginx refuses is appended as it is, so that httparse refuses it too.
pub fn mend(line: &[u8], out: &mut Vec<u8>) {
    let (name, value) = split(line);
    let is_refused = name.is_empty()
        || name.iter().any(|byte| byte.is_ascii_control() || *byte == b' ')
        || value.iter().any(|byte| matches!(byte, b'\0' | b'\r'));
    if is_refused {
        out.extend_from_slice(line);
        return;
    }
    if !name.iter().copied().all(is_token) {
        return;
    }
    out.extend_from_slice(name);
    out.push(b':');
    for &byte in value {
        if byte.is_ascii_control() && byte != b'\t' {
            out.extend_from_slice(percent_encode_byte(byte).as_bytes());
        } else {
            out.push(byte);
        }
    }
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_mended_left_out_or_left_to_be_refused() {
        for (line, mended) in [
            ("A: b\r\n", "A: b\r\n"),
            ("A: b\tc é\n", "A: b\tc é\r\n"),
            ("A: b\r\r\n", "A: b\r\n"),
            ("A: b\x01c\x7f\r\n", "A: b%01c%7F\r\n"),
            ("nosniff\r\n", "nosniff:\r\n"),
            ("X[0]: b\r\n", ""),
            ("é: b\r\n", ""),
            ("A : b\r\n", "A : b\r\n"),
            (" folded\r\n", " folded\r\n"),
            (": b\r\n", ": b\r\n"),
            ("X[0]: b\rC: d\r\n", "X[0]: b\rC: d\r\n"),
            ("A: \0\r\n", "A: \0\r\n"),
            ("\r\r\n", "\r\r\n"),
        ] {
            let mut out = Vec::new();
            mend(line.as_bytes(), &mut out);
            assert_eq!(str::from_utf8(&out), Ok(mended), "{line:?}");
        }
    }
}
