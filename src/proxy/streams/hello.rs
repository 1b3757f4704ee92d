//! The server name in a ClientHello. rustls would refuse hellos that a pod may take, such as those of TLS 1.0.

use std::io;

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: [u8; 2] = [0, 0];
const HOST_NAME: u8 = 0;
/// With the headers of its records.
const MAX_HELLO_LENGTH: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Progress {
    Incomplete,
    /// It has no name, or is no ClientHello.
    Nameless,
    /// In lower case, without a final dot.
    Named(String),
}

/// A ClientHello that is being read. It may be spread over several records.
#[derive(Default)]
pub struct Hello {
    /// Where the next record starts.
    read: usize,
    earlier_records: Vec<u8>,
}

impl Hello {
    /// Reads the records that are new. `wire` is all that has come so far.
    pub fn advance(&mut self, wire: &[u8]) -> io::Result<Progress> {
        loop {
            let mut rest = Cursor(wire.get(self.read..).unwrap_or_default());
            if rest.0.first().is_some_and(|kind| *kind != HANDSHAKE) {
                return Ok(Progress::Nameless);
            }
            let Some(Cursor(record)) = rest.take(3).and_then(|_| rest.sized(2)) else {
                let too_long = || io::Error::new(io::ErrorKind::InvalidData, "the ClientHello is too long");
                return if wire.len() < MAX_HELLO_LENGTH {
                    Ok(Progress::Incomplete)
                } else {
                    Err(too_long())
                };
            };
            let is_first = self.read == 0;
            self.read = wire.len() - rest.0.len();
            if is_first && let Some(progress) = whole(record) {
                return Ok(progress);
            }
            self.earlier_records.extend_from_slice(record);
            if let Some(progress) = whole(&self.earlier_records) {
                return Ok(progress);
            }
        }
    }
}

/// Finds the name in a handshake message. `None` while the message is not all there.
fn whole(message: &[u8]) -> Option<Progress> {
    let mut message = Cursor(message);
    if message.take(1)? != [CLIENT_HELLO] {
        return Some(Progress::Nameless);
    }
    Some(server_name(message.sized(3)?).map_or(Progress::Nameless, Progress::Named))
}

fn server_name(mut hello: Cursor<'_>) -> Option<String> {
    let _version_and_random = hello.take(34)?;
    let _session = hello.sized(1)?;
    let _suites = hello.sized(2)?;
    let _compression = hello.sized(1)?;
    let mut extensions = hello.sized(2)?;
    loop {
        let (kind, mut extension) = (extensions.take(2)?, extensions.sized(2)?);
        if kind == SERVER_NAME {
            let mut names = extension.sized(2)?;
            let (_, name) = (names.take(1).filter(|kind| *kind == [HOST_NAME])?, names.sized(2)?);
            return Some(str::from_utf8(name.0).ok()?.trim_end_matches('.').to_ascii_lowercase());
        }
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Bytes that follow their length, which has this `width`.
    fn sized(&mut self, width: usize) -> Option<Self> {
        let length = self
            .take(width)?
            .iter()
            .fold(0, |length, byte| length << 8 | usize::from(*byte));
        self.take(length).map(Cursor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sized(width: usize, bytes: &[u8]) -> Vec<u8> {
        [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat()
    }

    /// Of TLS 1.0, with padding before the name.
    fn message(name: &str, padding: usize) -> Vec<u8> {
        let names = sized(2, &[&[HOST_NAME][..], &sized(2, name.as_bytes())].concat());
        let extensions = [
            &[0, 21][..],
            &sized(2, &vec![0; padding]),
            &SERVER_NAME,
            &sized(2, &names),
        ]
        .concat();
        let body = [
            &[3, 1][..],
            &[7; 32],
            &[0],
            &sized(2, &[0, 47]),
            &[1, 0],
            &sized(2, &extensions),
        ]
        .concat();
        [&[CLIENT_HELLO][..], &sized(3, &body)].concat()
    }

    fn records(message: &[u8], size: usize) -> Vec<u8> {
        message
            .chunks(size)
            .flat_map(|chunk| [&[HANDSHAKE, 3, 1][..], &sized(2, chunk)].concat())
            .collect()
    }

    #[test]
    fn the_name_is_found_however_the_hello_is_cut() {
        for size in [1, 2, 3, 5, 64, 16384] {
            let (wire, mut hello) = (records(&message("App.Example.com.", 200), size), Hello::default());
            for length in 0..wire.len() {
                assert_eq!(
                    hello.advance(&wire[..length]).unwrap(),
                    Progress::Incomplete,
                    "{length} of {size}"
                );
            }
            let with_early_data = [&wire[..], &[23, 3, 3, 0, 1, 9]].concat();
            assert_eq!(
                hello.advance(&with_early_data).unwrap(),
                Progress::Named("app.example.com".into())
            );
        }
    }

    #[test]
    fn other_bytes_have_no_name_and_a_hello_has_a_limit() {
        assert_eq!(Hello::default().advance(b"\x80\x2e\x01").unwrap(), Progress::Nameless);
        assert!(
            Hello::default()
                .advance(&records(&message("a", 60_000), 8)[..MAX_HELLO_LENGTH])
                .is_err()
        );
        let (wire, mut random) = (records(&message("a.example.com", 4), 40), fastrand::Rng::with_seed(1));
        for _ in 0..5000 {
            let mut damaged = wire.clone();
            damaged[random.usize(..wire.len())] = random.u8(..);
            assert!(Hello::default().advance(&damaged).is_ok());
        }
    }
}
