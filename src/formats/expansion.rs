//! The limit on how much a compressed file may hold, which keeps a small one from taking for ever.

use std::cell::Cell;
use std::io::{self, Read};

/// Games shrink about five times, labels six, and Lc0's chunks forty.
const MAX_RATIO: u64 = 200;
/// Below this size, any ratio will do.
const ALWAYS_ALLOWED: u64 = 64 << 20;

pub fn check_expansion(compressed: u64, expanded: u64) -> io::Result<()> {
    if expanded <= ALWAYS_ALLOWED.max(compressed.saturating_mul(MAX_RATIO)) {
        return Ok(());
    }
    Err(io::Error::other(format!("it expands to more than {MAX_RATIO} times its size")))
}

/// Holds what comes out of a decoder to the limit.
pub(super) struct Expanding<'a, R> {
    pub decoder: R,
    /// The bytes that have gone into it so far, and those that have come out.
    pub compressed: &'a Cell<u64>,
    pub expanded: &'a Cell<u64>,
}

impl<R: Read> Read for Expanding<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.decoder.read(buffer)?;
        self.expanded.update(|total| total + bytes as u64);
        check_expansion(self.compressed.get(), self.expanded.get()).map(|()| bytes)
    }
}
