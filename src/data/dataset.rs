//! A folder of shards, with a manifest that is written last and so vouches for the rest.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::shard::{FORMAT_VERSION, Shard, ShardBuilder};
use crate::chess::Label;
use crate::formats::InputReport;
use crate::support::files;
use crate::support::random::hash;

const MANIFEST: &str = "dataset.json";
const LOCK: &str = ".lock";

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    train: Vec<Entry>,
    validation: Vec<Entry>,
    #[serde(default)]
    sources: Vec<Origin>,
}

/// One of the inputs that a data set was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub name: String,
    pub format: String,
    /// Those that it offered, before any were dropped for balance or from validation.
    pub positions: u64,
}

impl Origin {
    /// Shards are shared, so they keep a file's name without its folder, or a URL's secrets.
    pub(super) fn of(input: &InputReport, positions: u64) -> Self {
        let name = input.name.split('?').next().and_then(|path| path.rsplit(['/', '\\']).next());
        let format = input.readings.first().map(|reading| reading.format.clone());
        Self {
            name: name.unwrap_or_default().to_owned(),
            format: format.unwrap_or_default(),
            positions,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    file: String,
    positions: usize,
    checksum: String,
}

pub struct Dataset {
    pub train: Split,
    pub validation: Split,
    /// Version 1 did not record them.
    pub sources: Vec<Origin>,
}

/// The labels of one side of a data set.
pub struct Split {
    shards: Vec<Shard>,
    /// The index of each shard's first label.
    starts: Vec<usize>,
    len: usize,
}

impl Dataset {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        ensure!(folder.exists(), "there is no folder {}", folder.display());
        ensure!(
            path.exists(),
            "{} is not a folder of shards; `chessformer tokenize` makes one",
            folder.display()
        );
        let manifest: Manifest = serde_json::from_slice(&files::read(&path)?)
            .with_context(|| format!("{} is damaged", path.display()))?;
        ensure!(
            manifest.format_version <= FORMAT_VERSION,
            "{} was written by a later version of chessformer",
            folder.display()
        );
        let open = |entry: &Entry| {
            let path = folder.join(&entry.file);
            let shard = Shard::open(&path)?;
            let is_listed = shard.len == entry.positions
                && format!("{:016x}", shard.checksum) == entry.checksum;
            ensure!(is_listed, "{} is not the shard that {MANIFEST} lists", path.display());
            Ok(shard)
        };
        let split =
            |entries: &[Entry]| entries.par_iter().map(open).collect::<Result<_>>().map(Split::new);
        Ok(Self {
            train: split(&manifest.train)?,
            validation: split(&manifest.validation)?,
            sources: manifest.sources,
        })
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(MANIFEST).exists()
    }

    /// Both sides as one.
    pub fn whole(self) -> Split {
        Split::new(self.train.shards.into_iter().chain(self.validation.shards).collect())
    }
}

impl Split {
    fn new(shards: Vec<Shard>) -> Self {
        let (mut starts, mut len) = (Vec::new(), 0);
        for shard in &shards {
            starts.push(len);
            len += shard.len;
        }
        Self { shards, starts, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn label(&self, index: usize) -> Result<Label> {
        let shard = self.starts.partition_point(|&start| start <= index) - 1;
        self.shards[shard].label(index - self.starts[shard])
    }

    /// Changes whenever the labels do.
    pub fn fingerprint(&self) -> u64 {
        self.shards.iter().fold(0, |print, shard| hash([print, shard.checksum]))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Train,
    Validation,
}

/// Writes a data set. An earlier one in the folder stays whole until the new one is.
pub(super) struct DatasetWriter {
    folder: PathBuf,
    manifest: Manifest,
    building: [ShardBuilder; 2],
    _lock: File,
}

impl DatasetWriter {
    pub fn create(folder: &Path, overwrites: bool) -> Result<Self> {
        ensure!(
            overwrites || !Dataset::is_in(folder),
            "{} already holds shards; choose another folder, or add --overwrite",
            folder.display()
        );
        Ok(Self {
            _lock: files::open_exclusively(&folder.join(LOCK))?,
            folder: folder.to_owned(),
            manifest: Manifest { format_version: FORMAT_VERSION, ..Manifest::default() },
            building: [ShardBuilder::with_room(), ShardBuilder::default()],
        })
    }

    pub fn push(&mut self, side: Side, record: &[u8]) -> Result<()> {
        self.building[side as usize].push(record);
        if self.building[side as usize].is_full() { self.write_shard(side) } else { Ok(()) }
    }

    fn write_shard(&mut self, side: Side) -> Result<()> {
        let (name, entries) = match side {
            Side::Train => ("train", &mut self.manifest.train),
            Side::Validation => ("validation", &mut self.manifest.validation),
        };
        let builder = &mut self.building[side as usize];
        let positions = builder.len();
        if positions == 0 {
            return Ok(());
        }
        builder.write(|checksum| {
            // With the checksum in its name, a new shard cannot replace a different old one.
            let checksum = format!("{checksum:016x}");
            let file = format!("{name}-{:05}-{checksum}.shard", entries.len());
            let path = self.folder.join(&file);
            entries.push(Entry { file, positions, checksum });
            path
        })
    }

    /// Writes the manifest, then removes the shards of an earlier or unfinished data set.
    pub fn finish(mut self, sources: Vec<Origin>) -> Result<()> {
        self.manifest.sources = sources;
        self.write_shard(Side::Train)?;
        self.write_shard(Side::Validation)?;
        let text = serde_json::to_string_pretty(&self.manifest)? + "\n";
        files::write_atomically(&self.folder.join(MANIFEST), text.as_bytes())?;
        for found in fs::read_dir(&self.folder)? {
            let name = found?.file_name().to_string_lossy().into_owned();
            let is_shard = name.ends_with(".shard")
                && (name.starts_with("train-") || name.starts_with("validation-"));
            let mut listed = self.manifest.train.iter().chain(&self.manifest.validation);
            if is_shard && listed.all(|entry| entry.file != name) {
                fs::remove_file(self.folder.join(name))?;
            }
        }
        Ok(())
    }
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        // Tidying only: the folder goes too if the job failed before writing anything.
        let _ = fs::remove_file(self.folder.join(LOCK));
        let _ = fs::remove_dir(&self.folder);
    }
}
