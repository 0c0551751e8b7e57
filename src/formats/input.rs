//! Streams of games, positions, puzzles and labels. The content decides the format, not the name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shakmaty::Chess;

use super::expansion::Expanding;
use super::parquet::ParquetRows;
use super::text::{UnknownFormat, read_text};
use super::{Annotation, Grades, PgnGame, Tally};
use crate::chess::{Game, Puzzle};
use crate::fetch::Remote;

pub const BUFFER_BYTES: usize = 1 << 16;

/// One thing read from a file.
pub enum Item {
    Game(PgnGame),
    Position(Chess, Grades),
    Puzzle(Puzzle),
    Label(Annotation),
}

impl Item {
    /// Its moves, or a game that starts from its position.
    pub fn into_game(self) -> Game {
        match self {
            Self::Game(read) => read.game,
            Self::Puzzle(puzzle) => puzzle.line,
            Self::Position(position, _) => Game::new(position),
            Self::Label(annotation) => Game::new(annotation.label.situation.position),
        }
    }
}

enum Source {
    /// `-` is standard input.
    Local(PathBuf),
    Remote(Remote),
}

/// Files to read in order: text (plain, zstd or zip) or Parquet, here or to be downloaded.
pub struct Inputs {
    /// Each with its size, which a pipe lacks. Files that are yet to be downloaded count alike.
    sources: Vec<(Source, Option<u64>)>,
    /// The source that is being read, and its true size.
    current: Cell<(usize, u64)>,
    read_bytes: Cell<u64>,
}

pub(super) struct Visitor<'a, T> {
    pub prepare: &'a (dyn Fn(Item) -> T + Sync),
    /// Says whether to read on.
    pub visit: &'a mut dyn FnMut(T, &mut Tally) -> Result<ControlFlow<()>>,
}

impl Inputs {
    /// Takes paths, URLs and `hf:` data sets. It checks that every local file is there, before
    /// any work is done.
    pub fn new(paths: &[impl AsRef<Path>]) -> Result<Self> {
        const GUESSED_BYTES: u64 = 100_000_000;
        let mut sources = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            if path == "-" {
                sources.push((Source::Local(path.into()), None));
            } else if let Some(files) = Remote::parse(&path.to_string_lossy())? {
                sources.extend(
                    files.into_iter().map(|file| (Source::Remote(file), Some(GUESSED_BYTES))),
                );
            } else {
                let found =
                    path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
                ensure!(!found.is_dir(), "{} is a folder; name the files in it", path.display());
                sources.push((Source::Local(path.into()), found.is_file().then_some(found.len())));
            }
        }
        Ok(Self { sources, current: Cell::default(), read_bytes: Cell::default() })
    }

    /// How much of the input has been read, from 0 to 1.
    pub fn share_read(&self) -> Option<f64> {
        let sum = |sources: &[(_, Option<u64>)]| {
            sources.iter().map(|(_, size)| *size).sum::<Option<u64>>()
        };
        let (total, (index, size)) =
            (sum(&self.sources).filter(|&total| total > 0)?, self.current.get());
        let of_current = (self.read_bytes.get() as f64 / size as f64).min(1.0);
        let read = sum(&self.sources[..index])? as f64 + of_current * self.sources[index].1? as f64;
        Some(read / total as f64)
    }

    /// Shows `visit` every item until it breaks. What cannot be used goes to `tally`.
    pub fn read(
        &self,
        tally: &mut Tally,
        visit: impl FnMut(Item, &mut Tally) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        self.read_prepared(tally, |item| item, visit)
    }

    /// Like `read`, with each item first put through `prepare` on whichever thread has parsed it.
    pub fn read_prepared<T: Send>(
        &self,
        tally: &mut Tally,
        prepare: impl Fn(Item) -> T + Sync,
        mut visit: impl FnMut(T, &mut Tally) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut visitor = Visitor { prepare: &prepare, visit: &mut visit };
        for (index, (source, _)) in self.sources.iter().enumerate() {
            let (path, name) = match source {
                Source::Local(path) if path == "-" => (path.clone(), "standard input".into()),
                Source::Local(path) => (path.clone(), path.display().to_string()),
                Source::Remote(remote) => (remote.fetch()?, remote.to_string()),
            };
            self.current.set((index, path.metadata().map_or(0, |found| found.len())));
            self.read_bytes.set(0);
            if self.read_file(&path, &name, tally, &mut visitor)?.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn read_file<T: Send>(
        &self,
        path: &Path,
        name: &str,
        tally: &mut Tally,
        visitor: &mut Visitor<T>,
    ) -> Result<ControlFlow<()>> {
        let unreadable = || format!("cannot read {name}");
        let source: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin().lock())
        } else {
            Box::new(File::open(path).with_context(unreadable)?)
        };
        let mut source = BufReader::with_capacity(BUFFER_BYTES, Counted(source, &self.read_bytes));
        let read = match source.fill_buf().with_context(unreadable)? {
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(source)?;
                decoder.window_log_max(31)?;
                let text = Expanding { decoder, compressed: &self.read_bytes, expanded: &mut 0 };
                return read_text(name, text, tally, visitor);
            }
            [b'P', b'K', 3, 4, ..] => Self::read_zip,
            [b'P', b'A', b'R', b'1', ..] => Self::read_parquet,
            _ => return read_text(name, source, tally, visitor),
        };
        if path != "-" && path.is_file() {
            return read(self, name, File::open(path)?, tally, visitor);
        }
        // These two keep their index at the end, which a pipe cannot jump to.
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut source, &mut copy).with_context(unreadable)?;
        read(self, name, copy, tally, visitor)
    }

    fn read_parquet<T>(
        &self,
        name: &str,
        file: File,
        tally: &mut Tally,
        visitor: &mut Visitor<T>,
    ) -> Result<ControlFlow<()>> {
        let mut visit = |item, tally: &mut Tally| (visitor.visit)((visitor.prepare)(item), tally);
        let mut rows =
            ParquetRows::open(file).with_context(|| format!("cannot read {name} as Parquet"))?;
        let bytes_per_row = self.current.get().1 as f64 / rows.len as f64;
        for number in 1u64.. {
            let place = format_args!("{name}, row {number}");
            let Some(row) = rows.next().with_context(|| place.to_string())? else { break };
            self.read_bytes.set((number as f64 * bytes_per_row) as u64);
            if let Some(item) = rows
                .table
                .read(&row)
                .map_err(|rejection| rejection.count(place, None, tally))
                .ok()
                .flatten()
                && visit(item, tally)?.is_break()
            {
                return Ok(Break(()));
            }
        }
        rows.table.finish().map_or(Ok(Continue(())), |item| visit(item, tally))
    }

    fn read_zip<T: Send>(
        &self,
        name: &str,
        file: File,
        tally: &mut Tally,
        visitor: &mut Visitor<T>,
    ) -> Result<ControlFlow<()>> {
        let unreadable = || format!("cannot read the zip {name}");
        let size = file.metadata()?.len();
        let source = BufReader::new(Counted(file, &self.read_bytes));
        let mut archive = zip::ZipArchive::new(source).with_context(unreadable)?;
        // Entries may share their bytes, so all are held to the size of the whole.
        let (size, mut expanded) = (Cell::new(size), 0);
        for index in 0..archive.len() {
            let entry = archive.by_index(index).with_context(unreadable)?;
            let inner = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if entry.is_dir() || inner.starts_with("__MACOSX/") {
                continue;
            }
            let text = Expanding { decoder: entry, compressed: &size, expanded: &mut expanded };
            match read_text(&format!("{name}:{inner}"), text, tally, visitor) {
                Err(error) if error.is::<UnknownFormat>() => tally.reject("other file", error),
                Ok(Continue(())) => {}
                stopped => return stopped,
            }
        }
        Ok(Continue(()))
    }
}

/// Adds what is read to a running total.
struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.update(|total| total + bytes as u64))
    }
}

impl<R: Seek> Seek for Counted<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
