//! Finds the end of a chunked body without changing it.
//!
//! hyper decodes the body, and closes the connection at any flaw in it. So this need be right only for a valid one.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chunks {
    /// Within the digits of a size, with their value so far.
    Size(u64),
    /// Within the rest of that line.
    Extension(u64),
    /// The bytes that are left of a chunk, with the line break after it.
    Data(u64),
    Trailers {
        is_line_empty: bool,
    },
    Ended,
}

impl Chunks {
    pub const START: Self = Self::Size(0);

    /// Takes the connection's next bytes, and returns how many of them belong to the body.
    pub fn follow(&mut self, bytes: &[u8]) -> usize {
        let mut taken = 0;
        while let Some(&byte) = bytes.get(taken) {
            let mut step = 1;
            *self = match (*self, byte) {
                (Self::Ended, _) => break,
                (Self::Data(left), _) => {
                    step = left.min((bytes.len() - taken) as u64) as usize;
                    match left - step as u64 {
                        0 => Self::START,
                        left => Self::Data(left),
                    }
                }
                (Self::Size(0) | Self::Extension(0), b'\n') => Self::Trailers { is_line_empty: true },
                (Self::Size(size) | Self::Extension(size), b'\n') => Self::Data(size.saturating_add(2)),
                (Self::Size(size), _) => match char::from(byte).to_digit(16) {
                    Some(digit) => Self::Size(size.saturating_mul(16).saturating_add(digit.into())),
                    None => Self::Extension(size),
                },
                (Self::Extension(_), _) | (Self::Trailers { .. }, b'\r') => *self,
                (Self::Trailers { is_line_empty: true }, b'\n') => Self::Ended,
                (Self::Trailers { .. }, _) => Self::Trailers {
                    is_line_empty: byte == b'\n',
                },
            };
            taken += step;
        }
        taken
    }
}
