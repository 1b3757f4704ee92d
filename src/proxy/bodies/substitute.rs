//! nginx's `sub_filter`, on a stream. Only a tail that could be the start of a match is held back.

use std::io::{self, Write};

use super::filtered::Filter;

pub struct Substitute {
    /// What to find, without regard to case, and what to put in its place.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    every_time: bool,
    held: Vec<u8>,
    output: Vec<u8>,
}

impl Substitute {
    pub fn new(mut pairs: Vec<(Vec<u8>, Vec<u8>)>, every_time: bool) -> Self {
        pairs.retain(|(find, _)| !find.is_empty());
        Self {
            pairs,
            every_time,
            held: Vec::new(),
            output: Vec::new(),
        }
    }

    /// Moves what is held to the output, with its matches replaced. Before the end, a possible start of a match stays.
    fn scan(&mut self, is_end: bool) {
        let mut rest = &self.held[..];
        while !rest.is_empty() {
            let could_start = |byte: &u8| self.pairs.iter().any(|(find, _)| find[0].eq_ignore_ascii_case(byte));
            let (plain, candidate) = rest.split_at(rest.iter().position(could_start).unwrap_or(rest.len()));
            self.output.extend_from_slice(plain);
            rest = candidate;
            let fits = |(find, _): &(Vec<u8>, Vec<u8>)| {
                (!is_end || find.len() <= rest.len()) && find.iter().zip(rest).all(|(a, b)| a.eq_ignore_ascii_case(b))
            };
            let Some(index) = self.pairs.iter().position(fits) else {
                self.output.extend(rest.split_off_first());
                continue;
            };
            let (find, replacement) = &self.pairs[index];
            if find.len() > rest.len() {
                break;
            }
            self.output.extend_from_slice(replacement);
            rest = &rest[find.len()..];
            if !self.every_time {
                self.pairs.remove(index);
            }
        }
        self.held = rest.to_vec();
    }
}

impl Write for Substitute {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        self.scan(false);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Filter for Substitute {
    fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    fn finish(mut self: Box<Self>) -> io::Result<Vec<u8>> {
        self.scan(true);
        Ok(self.output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_the_stream_is_cut() {
        let text = b"aab </HEAD> ab </head> </he";
        for (every_time, expected) in [(true, "aX ! X ! </he"), (false, "aX ! ab </head> </he")] {
            for size in 1..=text.len() {
                let pairs = vec![(b"</head>".to_vec(), b"!".to_vec()), (b"ab".to_vec(), b"X".to_vec())];
                let mut filter = Box::new(Substitute::new(pairs, every_time));
                text.chunks(size).for_each(|chunk| filter.write_all(chunk).unwrap());
                assert_eq!(filter.finish().unwrap(), expected.as_bytes(), "{size}");
            }
        }
    }
}
