//! Traffic through the real binary.
