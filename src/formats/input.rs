//! Streams of games, positions, puzzles and labels. The content decides the format, not the name.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shakmaty::Chess;

use super::pipeline::{self, Event, Sink};
use super::{Annotation, Grades, Hints, PgnGame, Tally, unpack};
use crate::chess::{Game, Label, Puzzle, has_legal_move};
use crate::fetch::Remote;

/// One thing read from a file.
pub enum Item {
    Game(PgnGame),
    /// One with nothing to learn from.
    Position(Chess, Grades),
    Puzzle(Puzzle),
    Label(Annotation),
}

impl Item {
    /// The label, or its bare position if it teaches nothing.
    pub(super) fn of_label(read: Annotation) -> Self {
        let Label { situation, best, score, .. } = &read.label;
        match best.is_some() || score.is_some() && has_legal_move(&situation.position) {
            true => Self::Label(read),
            false => Self::Position(read.label.situation.position, read.grades),
        }
    }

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

/// Files to read in order, here or to be downloaded.
pub struct Inputs {
    /// Each with its size, which a pipe lacks. Files that are yet to be downloaded count alike.
    sources: Vec<(Source, Option<u64>)>,
    /// The source that is being read, and its true size.
    current: Cell<(usize, u64)>,
    read_bytes: Cell<u64>,
    hints: Hints,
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
        Ok(Self {
            sources,
            current: Cell::default(),
            read_bytes: Cell::default(),
            hints: Hints::default(),
        })
    }

    pub fn with_hints(self, hints: Hints) -> Self {
        Self { hints, ..self }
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
        visit: impl FnMut(T, &mut Tally) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        pipeline::run(&self.hints, tally, prepare, visit, |sink| self.read_all(sink))
    }

    fn read_all(&self, sink: &mut Sink) -> Result<()> {
        for (index, (source, _)) in self.sources.iter().enumerate() {
            let (path, name) = match source {
                Source::Local(path) if path == "-" => (path.clone(), "standard input".into()),
                Source::Local(path) => (path.clone(), path.display().to_string()),
                Source::Remote(remote) => {
                    // What is already read may be all that is wanted.
                    sink.drain()?;
                    (remote.fetch()?, remote.to_string())
                }
            };
            self.current.set((index, path.metadata().map_or(0, |found| found.len())));
            self.read_bytes.set(0);
            sink.event(Event::Input(name.clone()))?;
            unpack::read_file(&path, &name, &self.read_bytes, sink)?;
        }
        let names: Vec<_> = self.hints.columns.iter().map(|column| &column.name[..]).collect();
        ensure!(
            names.is_empty() || sink.has_found_columns,
            "--column names {}, and no input is a table with that in its header",
            names.join(" and ")
        );
        Ok(())
    }
}
