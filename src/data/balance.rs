//! As many decisive positions as level ones, drawn evenly from the whole input.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::chess::Score;
use crate::formats::Tally;
use crate::support::random::fraction;

/// The furthest from zero that a level position's score is.
const LEVEL_CP: i32 = 150;

pub struct Balance {
    level: u64,
    decisive: u64,
    /// The most of both kinds together.
    limit: u64,
    /// The decisive positions wait on disk until it is known how many of them are wanted.
    waiting: BufWriter<File>,
}

impl Balance {
    /// Its file is in `folder`, which has room for shards, as the temporary folder may not.
    pub fn new(folder: &Path, limit: Option<u64>) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self {
            level: 0,
            decisive: 0,
            limit: limit.unwrap_or(u64::MAX),
            waiting: BufWriter::new(file),
        })
    }

    pub fn is_full(&self) -> bool {
        self.level == self.limit.div_ceil(2) && self.decisive >= self.limit / 2
    }

    /// Whether the record is level. A decisive one is held for [`Self::finish`].
    pub fn admits_now(
        &mut self,
        (score, bytes): (Option<Score>, &[u8]),
        tally: &mut Tally,
    ) -> Result<bool> {
        match score.map(|score| score.centipawns().abs()) {
            None => tally.skip("position with no score to balance by"),
            Some(..=LEVEL_CP) if self.level == self.limit.div_ceil(2) => {
                tally.skip("level position beyond the balance")
            }
            Some(..=LEVEL_CP) => {
                self.level += 1;
                return Ok(true);
            }
            Some(_) => {
                self.waiting.write_all(&[&(bytes.len() as u16).to_le_bytes(), bytes].concat())?;
                self.decisive += 1;
            }
        }
        Ok(false)
    }

    /// Hands over the decisive records that are kept.
    pub fn finish(
        self,
        tally: &mut Tally,
        mut keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut file = BufReader::new(self.waiting.into_inner()?);
        file.rewind()?;
        let (mut wanted, mut length, mut bytes) =
            (self.level.min(self.limit / 2), [0; 2], Vec::new());
        for left in (1..=self.decisive).rev() {
            file.read_exact(&mut length)?;
            bytes.resize(u16::from_le_bytes(length).into(), 0);
            file.read_exact(&mut bytes)?;
            // Selection sampling, which takes exactly the number wanted.
            if fraction([left]) * (left as f64) < wanted as f64 {
                wanted -= 1;
                keep(&bytes)?;
            } else {
                tally.skip("decisive position beyond the balance");
            }
        }
        Ok(())
    }
}
