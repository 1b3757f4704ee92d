//! Follows the frames of an HTTP/2 connection by their headers alone.

const HEADER_LENGTH: usize = 9;
const CLIENT_PREFACE_LENGTH: usize = 24;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

#[derive(Default)]
pub struct FrameCounter {
    /// The header of the next frame, as far as it has come.
    header: [u8; HEADER_LENGTH],
    filled: usize,
    /// What is left of the frame before it.
    payload_left: usize,
    within_header_block: bool,
    /// The frame whose payload is arriving ends a header block.
    ends_header_block: bool,
    /// The frame whose payload is arriving resets a stream.
    is_reset: bool,
}

/// The DATA frames with a payload that have begun, the header blocks that have ended, and the streams that were reset for
/// two causes.
#[derive(Debug, Default, PartialEq)]
pub struct Counted {
    pub data: u64,
    pub headers: u64,
    pub malformed: u64,
    pub refused: u64,
}

impl FrameCounter {
    /// For what a client sends, which begins with a preface. The default is for what a server sends.
    pub fn of_client() -> Self {
        Self {
            payload_left: CLIENT_PREFACE_LENGTH,
            ..Self::default()
        }
    }

    pub fn is_within_header(&self) -> bool {
        self.within_header_block
    }

    /// Takes the connection's next bytes.
    pub fn count(&mut self, mut bytes: &[u8]) -> Counted {
        let mut counted = Counted::default();
        loop {
            let skipped = self.payload_left.min(bytes.len());
            self.payload_left -= skipped;
            if self.is_reset
                && self.payload_left == 0
                && let Some(code) = bytes[..skipped].last()
            {
                // Every error code fits the last byte of the payload.
                match h2::Reason::from(u32::from(*code)) {
                    h2::Reason::PROTOCOL_ERROR => counted.malformed += 1,
                    h2::Reason::REFUSED_STREAM => counted.refused += 1,
                    _ => {}
                }
            }
            bytes = &bytes[skipped..];
            if self.payload_left == 0 && self.ends_header_block {
                (self.within_header_block, self.ends_header_block) = (false, false);
                counted.headers += 1;
            }
            let taken = (HEADER_LENGTH - self.filled).min(bytes.len());
            self.header[self.filled..][..taken].copy_from_slice(&bytes[..taken]);
            self.filled += taken;
            bytes = &bytes[taken..];
            if self.filled < HEADER_LENGTH {
                return counted;
            }
            let [high, middle, low, kind, flags, ..] = self.header;
            (self.filled, self.payload_left) = (0, u32::from_be_bytes([0, high, middle, low]) as usize);
            self.is_reset = kind == RST_STREAM;
            match kind {
                DATA if self.payload_left > 0 => counted.data += 1,
                HEADERS | CONTINUATION => {
                    (self.within_header_block, self.ends_header_block) = (true, flags & END_HEADERS != 0);
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, length: usize) -> Vec<u8> {
        let header = [&(length as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, 1]].concat();
        [header, vec![0; length]].concat()
    }

    #[test]
    fn the_count_does_not_depend_on_where_the_stream_is_cut() {
        let wire = [
            vec![b'P'; CLIENT_PREFACE_LENGTH],
            frame(HEADERS, 0, 20),
            frame(CONTINUATION, END_HEADERS, 0),
            frame(DATA, 0, 300),
            frame(6, 0, 8),
            frame(DATA, 0, 1),
            frame(DATA, 1, 0),
            frame(HEADERS, END_HEADERS, 5),
        ]
        .concat();
        let (last, all_but_last) = wire.split_last().unwrap();
        for size in 1..wire.len() {
            let (mut counter, mut data, mut headers) = (FrameCounter::of_client(), 0, 0);
            for chunk in all_but_last.chunks(size) {
                let counted = counter.count(chunk);
                (data, headers) = (data + counted.data, headers + counted.headers);
            }
            assert_eq!((data, headers, counter.is_within_header()), (2, 1, true), "{size}");
            assert_eq!(
                counter.count(&[*last]),
                Counted {
                    headers: 1,
                    ..Counted::default()
                }
            );
            assert!(!counter.is_within_header());
        }
    }
}
