//! A file of records: a header, the end of each record, then the records.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::record;
use crate::chess::Label;
use crate::support::files;

pub const FORMAT_VERSION: u32 = 2;
const MAGIC: &[u8; 8] = b"CHESSHRD";
/// The magic, the version, the number of records and the checksum of all that follows.
const HEADER_BYTES: usize = 24;

/// A shard ends at either of these. It is built in memory, and its offsets can address 4 GB.
const MAX_RECORDS: usize = 1 << 20;
const FULL_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct ShardBuilder {
    ends: Vec<u32>,
    records: Vec<u8>,
}

impl ShardBuilder {
    /// With room for a whole shard, which costs nothing until it is filled.
    pub fn with_room() -> Self {
        Self {
            ends: Vec::with_capacity(MAX_RECORDS),
            records: Vec::with_capacity(FULL_BYTES + (1 << 12)),
        }
    }

    pub fn is_full(&self) -> bool {
        self.ends.len() == MAX_RECORDS || self.records.len() >= FULL_BYTES
    }

    pub fn push(&mut self, record: &[u8]) {
        self.records.extend(record);
        self.ends.push(self.records.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.records[start as usize..end as usize])
    }

    /// Writes the shard where `path` says for its checksum, and is then empty, with its memory kept.
    pub fn write(&mut self, path: impl FnOnce(u64) -> PathBuf) -> Result<()> {
        let ends: Vec<u8> = self.ends.iter().flat_map(|end| end.to_le_bytes()).collect();
        let mut hasher = Xxh3::new();
        [&ends, &self.records].into_iter().for_each(|bytes| hasher.update(bytes));
        let (words, checksum) =
            ([FORMAT_VERSION, self.ends.len() as u32].map(u32::to_le_bytes), hasher.digest());
        let parts = [MAGIC, words.as_flattened(), &checksum.to_le_bytes(), &ends, &self.records];
        files::replace_with(&path(checksum), |file| {
            Ok(parts.iter().try_for_each(|part| file.write_all(part))?)
        })?;
        self.ends.clear();
        self.records.clear();
        Ok(())
    }
}

pub struct Shard {
    path: PathBuf,
    bytes: Mmap,
    pub len: usize,
    pub checksum: u64,
}

impl Shard {
    /// Maps the file and checks all of it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::check(path).with_context(|| format!("cannot use the shard {}", path.display()))
    }

    fn check(path: &Path) -> Result<Self> {
        // SAFETY: a shard is never written in place, only replaced, which leaves a mapping intact.
        #[allow(unsafe_code)]
        let bytes = unsafe { Mmap::map(&File::open(path)?)? };
        ensure!(bytes.len() >= HEADER_BYTES && bytes.starts_with(MAGIC), "it is not a shard");
        let (version, len) = (word(&bytes, 8), word(&bytes, 12));
        ensure!(
            version <= FORMAT_VERSION as usize,
            "it was written by a later version of chessformer"
        );
        let checksum = xxh3_64(&bytes[HEADER_BYTES..]);
        ensure!(
            bytes[16..HEADER_BYTES] == checksum.to_le_bytes()
                && HEADER_BYTES + 4 * len <= bytes.len(),
            "it is damaged or cut short; run `chessformer tokenize` again"
        );
        Ok(Self { path: path.to_owned(), bytes, len, checksum })
    }

    pub fn label(&self, index: usize) -> Result<Label> {
        let end_of = |index: usize| word(&self.bytes, HEADER_BYTES + 4 * index);
        let records = &self.bytes[HEADER_BYTES + 4 * self.len..];
        let found = records.get(index.checked_sub(1).map_or(0, end_of)..end_of(index));
        let label = found.context("it lies outside the file").and_then(record::read);
        label.with_context(|| format!("record {index} of {} is damaged", self.path.display()))
    }
}

fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte])) as usize
}
