//! The PROXY protocol header, versions 1 and 2.

use std::io;
use std::net::SocketAddr;

use ppp::{PartialResult, v2};

use super::stream::Stream;

const MAX_V1_LENGTH: usize = 107;
/// How a version 2 header with the command LOCAL begins. A family and the length of the rest follow.
const LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20";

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

/// Returns the header's length and addresses, or `None` while it is incomplete.
fn parse(bytes: &[u8]) -> io::Result<Option<(usize, Addresses)>> {
    let invalid = || {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "the connection does not begin with a PROXY header",
        )
    };
    macro_rules! pair {
        ($each:ident) => {
            Some((
                ($each.source_address, $each.source_port).into(),
                ($each.destination_address, $each.destination_port).into(),
            ))
        };
    }
    // Its family is to be ignored, but ppp would ask for that family's addresses.
    if let Some(&[_family, high, low, ref rest @ ..]) = bytes.strip_prefix(LOCAL) {
        let left = rest.len().checked_sub(u16::from_be_bytes([high, low]).into());
        return Ok(left.map(|left| (bytes.len() - left, None)));
    }
    if bytes.starts_with(b"\r") {
        return match v2::Header::try_from(bytes) {
            Ok(header) => Ok(Some((
                header.len(),
                match header.addresses {
                    v2::Addresses::IPv4(each) => pair!(each),
                    v2::Addresses::IPv6(each) => pair!(each),
                    _ => None,
                },
            ))),
            Err(error) if error.is_incomplete() => Ok(None),
            Err(_) => Err(invalid()),
        };
    }
    let Some(end) = bytes.iter().take(MAX_V1_LENGTH).position(|b| *b == b'\n') else {
        let could_be = bytes.len() < MAX_V1_LENGTH && bytes.iter().zip(b"PROXY ").all(|(got, wanted)| got == wanted);
        return if could_be { Ok(None) } else { Err(invalid()) };
    };
    Ok(Some((end + 1, parse_line(&bytes[..=end]).ok_or_else(invalid)?)))
}

/// Parses a version 1 header. As in nginx, either address may be of either family: some balancers send a client's IPv6
/// address with their own IPv4 one, which ppp refuses.
fn parse_line(line: &[u8]) -> Option<Addresses> {
    let words: Vec<_> = str::from_utf8(line).ok()?.strip_suffix("\r\n")?.split(' ').collect();
    let address = |ip: &str, port: &str| {
        let port = Some(port).filter(|port| port.bytes().all(|byte| byte.is_ascii_digit()))?;
        Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
    };
    match words[..] {
        ["PROXY", "UNKNOWN", ..] => Some(None),
        [
            "PROXY",
            "TCP4" | "TCP6",
            source,
            destination,
            source_port,
            destination_port,
        ] => Some(Some((
            address(source, source_port)?,
            address(destination, destination_port)?,
        ))),
        _ => None,
    }
}

/// A version 1 header. It cannot mix families, so an IPv4 address beside an IPv6 one is mapped.
pub fn line(source: SocketAddr, destination: SocketAddr) -> String {
    let alike = |address| match address {
        SocketAddr::V4(address) if source.is_ipv4() != destination.is_ipv4() => {
            (address.ip().to_ipv6_mapped(), address.port()).into()
        }
        address => address,
    };
    ppp::v1::Addresses::from((alike(source), alike(destination))).to_string()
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
            assert_eq!(
                parse(&[header, b"GET /"].concat()).unwrap(),
                Some((header.len(), Some(addresses)))
            );
        }
        assert!(parse(b"GET / HTTP/1.1").is_err());
    }

    #[test]
    fn the_family_of_a_local_header_is_ignored() {
        for rest in [
            &b"\x11\0\0"[..],
            b"\x21\0\x02ab",
            b"\xff\0\0",
            b"\x11\0\x0c123456789012",
        ] {
            let header = [LOCAL, rest].concat();
            (1..header.len()).for_each(|length| assert_eq!(parse(&header[..length]).unwrap(), None, "{length}"));
            assert_eq!(
                parse(&[&header[..], b"GET /"].concat()).unwrap(),
                Some((header.len(), None))
            );
        }
    }

    #[test]
    fn a_line_may_mix_families_and_is_passed_on_in_one() {
        for family in ["TCP4", "TCP6"] {
            let mixed = format!("PROXY {family} 2001:db8::7 192.0.2.2 4711 80\r\n");
            let (source, destination) = parse_line(mixed.as_bytes()).unwrap().unwrap();
            assert_eq!(
                line(source, destination),
                "PROXY TCP6 2001:db8::7 ::ffff:192.0.2.2 4711 80\r\n"
            );
        }
        for bad in [
            "TCP5 ::1 ::1 1 2\r",
            "TCP6 ::1 ::1 +1 2\r",
            "TCP6 ::1 ::1 1 65536\r",
            "TCP6 ::1 ::1 1\r",
            "TCP6 ::1 ::1 1 2",
        ] {
            assert!(parse(format!("PROXY {bad}\n").as_bytes()).is_err(), "{bad}");
        }
    }
}
