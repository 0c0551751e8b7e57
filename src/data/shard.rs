//! A file of records: a header, the end of each record, then the records.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use xxhash_rust::xxh3::xxh3_64;

use super::record;
use crate::chess::Label;

pub const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"CHESSHRD";
/// The magic, the version, the number of records and the checksum of all that follows.
const HEADER_BYTES: usize = 24;

#[derive(Default)]
pub struct ShardBuilder {
    ends: Vec<u32>,
    records: Vec<u8>,
}

impl ShardBuilder {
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

    /// The file's bytes, and their checksum.
    pub fn finish(self) -> (Vec<u8>, u64) {
        let mut bytes = MAGIC.to_vec();
        bytes.extend([FORMAT_VERSION, self.ends.len() as u32].map(u32::to_le_bytes).as_flattened());
        bytes.resize(HEADER_BYTES, 0);
        bytes.extend(self.ends.into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(self.records);
        let checksum = xxh3_64(&bytes[HEADER_BYTES..]);
        bytes[16..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
        (bytes, checksum)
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
