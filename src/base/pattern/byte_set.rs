//! A set of bytes.

/// One bit for each byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    pub const NONE: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);

    /// The byte, and with `ignore_case` the same letter in the other case.
    pub fn of(byte: u8, ignore_case: bool) -> Self {
        if ignore_case {
            Self::from_iter([byte.to_ascii_lowercase(), byte.to_ascii_uppercase()])
        } else {
            Self::from_iter([byte])
        }
    }

    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }

    pub fn complement(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        let mut set = Self::NONE;
        for byte in bytes {
            set.0[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        set
    }
}
