//! nginx's `sub_filter`, on a stream. Only a tail that could be the start of a match is held back.

use std::io;

use super::filtered::{Filter, Then};

/// A step ends once it has compared this many bytes, or made this much output.
const MAX_COMPARISONS: usize = 256 << 10;
const MAX_OUTPUT: usize = 32 << 10;

pub struct Substitute {
    /// What to find, without regard to case, and what to put in its place.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    every_time: bool,
    /// Whether a byte is the first of something to find.
    is_first: [bool; 256],
    held: Vec<u8>,
    is_behind: bool,
}

impl Substitute {
    pub fn new(mut pairs: Vec<(Vec<u8>, Vec<u8>)>, every_time: bool) -> Self {
        pairs.retain(|(find, _)| !find.is_empty());
        let mut is_first = [false; 256];
        for (find, _) in &pairs {
            is_first[usize::from(find[0].to_ascii_lowercase())] = true;
            is_first[usize::from(find[0].to_ascii_uppercase())] = true;
        }
        Self {
            pairs,
            every_time,
            is_first,
            held: Vec::new(),
            is_behind: false,
        }
    }

    /// The memory that it takes.
    pub fn cost(&self) -> u64 {
        let pairs: usize = self.pairs.iter().map(|(find, put)| find.len() + put.len()).sum();
        2 * pairs as u64
    }
}

impl Filter for Substitute {
    /// Moves what is held to the output, with its matches replaced. Before the end, a possible start of a match stays.
    fn step(&mut self, input: &[u8], then: Then) -> io::Result<Vec<u8>> {
        self.held.extend_from_slice(input);
        let (mut rest, mut output, mut comparisons) = (&self.held[..], Vec::new(), 0);
        self.is_behind = false;
        while !rest.is_empty() {
            if comparisons >= MAX_COMPARISONS || output.len() >= MAX_OUTPUT {
                self.is_behind = true;
                break;
            }
            let start = rest.iter().position(|byte| self.is_first[usize::from(*byte)]);
            let (plain, candidate) = rest.split_at(start.unwrap_or(rest.len()));
            output.extend_from_slice(plain);
            rest = candidate;
            let fits = |(find, _): &(Vec<u8>, Vec<u8>)| {
                let same = find
                    .iter()
                    .zip(rest)
                    .take_while(|(a, b)| a.eq_ignore_ascii_case(b))
                    .count();
                comparisons += same + 1;
                same == find.len() || (same == rest.len() && then != Then::End)
            };
            let Some(index) = self.pairs.iter().position(fits) else {
                output.extend(rest.split_off_first());
                continue;
            };
            let (find, replacement) = &self.pairs[index];
            if find.len() > rest.len() {
                break;
            }
            output.extend_from_slice(replacement);
            rest = &rest[find.len()..];
            if !self.every_time {
                self.pairs.remove(index);
            }
        }
        self.held = rest.to_vec();
        Ok(output)
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The output of each step.
    fn steps(mut filter: Substitute, text: &[u8], size: usize) -> Vec<Vec<u8>> {
        let mut outputs = Vec::new();
        for (chunk, then) in text
            .chunks(size)
            .map(|chunk| (chunk, Then::More))
            .chain([(&[][..], Then::End)])
        {
            outputs.push(filter.step(chunk, then).unwrap());
            while filter.is_behind() {
                outputs.push(filter.step(&[], then).unwrap());
            }
        }
        outputs
    }

    #[test]
    fn the_result_does_not_depend_on_where_the_stream_is_cut() {
        let text = b"aab </HEAD> ab </head> </he";
        for (every_time, expected) in [(true, "aX ! X ! </he"), (false, "aX ! ab </head> </he")] {
            for size in 1..=text.len() {
                let pairs = vec![(b"</head>".to_vec(), b"!".to_vec()), (b"ab".to_vec(), b"X".to_vec())];
                let output = steps(Substitute::new(pairs, every_time), text, size).concat();
                assert_eq!(output, expected.as_bytes(), "{size}");
            }
        }
    }

    #[test]
    fn a_long_replacement_comes_out_in_small_steps() {
        let filter = Substitute::new(vec![(b"a".to_vec(), vec![b'x'; 4000])], true);
        let outputs = steps(filter, &[b'a'; 1000], 1000);
        assert_eq!(outputs.concat(), vec![b'x'; 4_000_000]);
        assert!(outputs.iter().all(|output| output.len() < MAX_OUTPUT + 4000));
    }

    #[test]
    fn near_misses_are_searched_in_small_steps() {
        let find = [&[b'a'; 1000][..], b"b"].concat();
        let text = [&[b'a'; 4000][..], b"b"].concat();
        let outputs = steps(Substitute::new(vec![(find, b"!".to_vec())], true), &text, text.len());
        assert_eq!(outputs.concat(), [&[b'a'; 3000][..], b"!"].concat());
        assert!(outputs.len() > 3000 * 1000 / MAX_COMPARISONS);
    }
}
