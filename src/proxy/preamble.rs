//! The PROXY protocol header, versions 1 and 2.

use std::io;
use std::net::SocketAddr;

use ppp::{PartialResult, v1, v2};

use super::stream::Stream;

const LONGEST_V1: usize = 107;

/// The source and the destination. A balancer's own health check gives none.
type Addresses = Option<(SocketAddr, SocketAddr)>;

pub async fn read(stream: &mut Stream) -> io::Result<Addresses> {
    loop {
        stream.peek_more().await?;
        if let Some((length, addresses)) = parse(stream.peeked())? {
            stream.skip(length);
            return Ok(addresses);
        }
    }
}

/// `None` while the header is incomplete.
fn parse(bytes: &[u8]) -> io::Result<Option<(usize, Addresses)>> {
    let invalid = || io::Error::new(io::ErrorKind::InvalidData, "the connection does not begin with a PROXY header");
    macro_rules! pair {
        ($each:ident) => {
            Some((
                ($each.source_address, $each.source_port).into(),
                ($each.destination_address, $each.destination_port).into(),
            ))
        };
    }
    if bytes.starts_with(b"\r") {
        return match v2::Header::try_from(bytes) {
            Ok(header) => Ok(Some((
                header.len(),
                match header.addresses {
                    _ if header.command == v2::Command::Local => None,
                    v2::Addresses::IPv4(each) => pair!(each),
                    v2::Addresses::IPv6(each) => pair!(each),
                    _ => None,
                },
            ))),
            Err(error) if error.is_incomplete() => Ok(None),
            Err(_) => Err(invalid()),
        };
    }
    let Some(end) = bytes.iter().take(LONGEST_V1).position(|b| *b == b'\n') else {
        let could_be = bytes.len() < LONGEST_V1 && bytes.iter().zip(b"PROXY ").all(|(got, wanted)| got == wanted);
        return if could_be { Ok(None) } else { Err(invalid()) };
    };
    Ok(Some((
        end + 1,
        match v1::Header::try_from(&bytes[..=end]).map_err(|_| invalid())?.addresses {
            v1::Addresses::Tcp4(each) => pair!(each),
            v1::Addresses::Tcp6(each) => pair!(each),
            v1::Addresses::Unknown => None,
        },
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_may_arrive_a_byte_at_a_time() {
        let version_2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xcb\0\x71\x05\xc0\0\x02\x02\x12\x67\0\x50";
        for header in [&b"PROXY TCP4 203.0.113.5 192.0.2.2 4711 80\r\n"[..], version_2] {
            for length in 1..header.len() {
                assert_eq!(parse(&header[..length]).unwrap(), None, "{length}");
            }
            let addresses = ("203.0.113.5:4711".parse().unwrap(), "192.0.2.2:80".parse().unwrap());
            assert_eq!(parse(&[header, b"GET /"].concat()).unwrap(), Some((header.len(), Some(addresses))));
        }
        assert!(parse(b"GET / HTTP/1.1").is_err());
    }
}
