//! FastCGI's framing. The crate fastcgi-client is not used: it takes a closed connection for the end of a response,
//! and reads ahead without a bound.

use bytes::{Buf, BufMut, Bytes, BytesMut};

const VERSION: u8 = 1;
const REQUEST_ID: u16 = 1;
const HEADER: usize = 8;
const MAX_CONTENT_SIZE: usize = 32 << 10;

const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;
/// The role of a responder, and no flag to keep the connection.
const AS_RESPONDER: [u8; 8] = [0, 1, 0, 0, 0, 0, 0, 0];

#[derive(Debug, PartialEq)]
pub enum Record {
    Output(Bytes),
    Message(Bytes),
    End,
}

fn put(kind: u8, content: &[u8], out: &mut BytesMut) {
    out.put_slice(&[VERSION, kind]);
    out.put_u16(REQUEST_ID);
    out.put_u16(content.len() as u16);
    out.put_u16(0);
    out.put_slice(content);
}

pub fn put_head(parameters: &[(String, Vec<u8>)], out: &mut BytesMut) {
    put(BEGIN_REQUEST, &AS_RESPONDER, out);
    let mut pairs = Vec::new();
    for (name, value) in parameters {
        // php-fpm needs each pair whole in one record.
        if !pairs.is_empty() && pairs.len() + name.len() + value.len() + 8 > MAX_CONTENT_SIZE {
            put_pairs(&mut pairs, out);
        }
        for length in [name.len(), value.len()] {
            if length < 0x80 {
                pairs.put_u8(length as u8)
            } else {
                pairs.put_u32(length as u32 | 1 << 31)
            }
        }
        pairs.put(name.as_bytes().chain(&value[..]));
    }
    put_pairs(&mut pairs, out);
    put(PARAMS, &[], out);
}

fn put_pairs(pairs: &mut Vec<u8>, out: &mut BytesMut) {
    for content in pairs.chunks(u16::MAX.into()) {
        put(PARAMS, content, out);
    }
    pairs.clear();
}

pub fn put_body(data: &[u8], out: &mut BytesMut) {
    for content in data.chunks(MAX_CONTENT_SIZE) {
        put(STDIN, content, out);
    }
}

pub fn put_end_of_body(out: &mut BytesMut) {
    put(STDIN, &[], out);
}

/// Takes a record off the buffer, once all of it is there.
pub fn take(buffer: &mut BytesMut) -> Result<Option<Record>, &'static str> {
    let Some(&[version, kind, id_high, id_low, high, low, padding, _]) = buffer.first_chunk::<HEADER>() else {
        return Ok(None);
    };
    if version != VERSION || u16::from_be_bytes([id_high, id_low]) != REQUEST_ID {
        return Err("it is not FastCGI");
    }
    let length = usize::from(u16::from_be_bytes([high, low]));
    if buffer.len() < HEADER + length + usize::from(padding) {
        return Ok(None);
    }
    buffer.advance(HEADER);
    let content = buffer.split_to(length).freeze();
    buffer.advance(padding.into());
    match kind {
        STDOUT => Ok(Some(Record::Output(content))),
        STDERR => Ok(Some(Record::Message(content))),
        END_REQUEST => Ok(Some(Record::End)),
        _ => Err("a record is of an unknown type"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_taken_only_when_it_is_whole() {
        let wire = b"\x01\x06\0\x01\0\x02\x01\0hi.\x01\x03\0\x01\0\x08\0\0\0\0\0\0\0\0\0\0";
        let (mut buffer, mut records) = (BytesMut::new(), Vec::new());
        for byte in wire {
            buffer.put_u8(*byte);
            records.extend(take(&mut buffer).unwrap());
        }
        assert_eq!(records, [Record::Output("hi".into()), Record::End]);
        assert!(take(&mut BytesMut::from("HTTP/1.1 400 Bad Request")).is_err());
    }
}
