//! Streams of games, positions, puzzles and labels. The content decides the format, not the name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shakmaty::Chess;

use super::labels::bare_position;
use super::lines::{Lines, MAX_LINE_BYTES};
use super::pgn_split::{GameText, Splitter, is_first_move, is_tag};
use super::puzzles::PuzzleRows;
use super::{Annotation, PgnGame, Rejection, Tally};
use crate::chess::{Game, Puzzle, parse_fen};
use crate::support::progress::warn;

/// How many lines of title or notes may stand above the data.
const MAX_PREAMBLE_LINES: u64 = 1000;
const BUFFER_BYTES: usize = 1 << 16;

/// One thing read from a file.
pub enum Item {
    Game(PgnGame),
    Position(Chess),
    Puzzle(Puzzle),
    Label(Annotation),
}

impl Item {
    /// Its moves, or a game that starts from its position.
    pub fn into_game(self) -> Game {
        match self {
            Self::Game(read) => read.game,
            Self::Puzzle(puzzle) => puzzle.line,
            Self::Position(position) => Game::new(position),
            Self::Label(annotation) => Game::new(annotation.label.situation.position),
        }
    }
}

/// Files to read in order: plain, zstd or zip, with `-` for standard input.
pub struct Inputs {
    paths: Vec<PathBuf>,
    /// Unknown when an input is a pipe.
    total_bytes: Option<u64>,
    read_bytes: Cell<u64>,
}

/// Takes an item, and says whether to read on.
type Visit<'a> = dyn FnMut(Item, &mut Tally) -> Result<ControlFlow<()>> + 'a;

impl Inputs {
    /// Checks that every file is there, before any work is done.
    pub fn new(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let mut total_bytes = Some(0);
        for path in &paths {
            let mut size = None;
            if path != "-" {
                let found =
                    path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
                ensure!(!found.is_dir(), "{} is a folder; name the files in it", path.display());
                size = found.is_file().then_some(found.len());
            }
            total_bytes = total_bytes.zip(size).map(|(total, size)| total + size);
        }
        Ok(Self { paths, total_bytes, read_bytes: Cell::new(0) })
    }

    /// How much of the input has been read, from 0 to 1.
    pub fn share_read(&self) -> Option<f64> {
        let total = self.total_bytes.filter(|&total| total > 0)?;
        Some((self.read_bytes.get() as f64 / total as f64).min(1.0))
    }

    /// Shows `visit` every item until it breaks. What cannot be used goes to `tally`.
    pub fn read(
        &self,
        tally: &mut Tally,
        mut visit: impl FnMut(Item, &mut Tally) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        for path in &self.paths {
            if self.read_file(path, tally, &mut visit)?.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn read_file(
        &self,
        path: &Path,
        tally: &mut Tally,
        visit: &mut Visit,
    ) -> Result<ControlFlow<()>> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let unreadable = || format!("cannot read {name}");
        let source: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin().lock())
        } else {
            Box::new(File::open(path).with_context(unreadable)?)
        };
        let mut source = BufReader::with_capacity(BUFFER_BYTES, Counted(source, &self.read_bytes));
        match source.fill_buf().with_context(unreadable)? {
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(source)?;
                decoder.window_log_max(31)?;
                read_text(&name, decoder, tally, visit)
            }
            [b'P', b'K', 3, 4, ..] if path.is_file() => {
                self.read_zip(&name, File::open(path)?, tally, visit)
            }
            // A zip keeps its index at the end, which a pipe cannot jump to.
            [b'P', b'K', 3, 4, ..] => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut source, &mut copy).with_context(unreadable)?;
                self.read_zip(&name, copy, tally, visit)
            }
            _ => read_text(&name, source, tally, visit),
        }
    }

    fn read_zip(
        &self,
        name: &str,
        file: File,
        tally: &mut Tally,
        visit: &mut Visit,
    ) -> Result<ControlFlow<()>> {
        let unreadable = || format!("cannot read the zip {name}");
        let source = BufReader::new(Counted(file, &self.read_bytes));
        let mut archive = zip::ZipArchive::new(source).with_context(unreadable)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).with_context(unreadable)?;
            let inner = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if entry.is_dir() || inner.starts_with("__MACOSX/") {
                continue;
            }
            match read_text(&format!("{name}:{inner}"), entry, tally, visit) {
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

#[derive(Debug)]
struct UnknownFormat(String);

impl std::fmt::Display for UnknownFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let formats = "PGN, FEN or EPD lines, puzzle CSV or labels";
        write!(f, "{} holds no {formats} (as UTF-8 text: plain, zstd or zip)", self.0)
    }
}

enum Format {
    Pgn { splitter: Splitter, games: u64 },
    Positions,
    Puzzles(PuzzleRows),
    Labels,
}

impl Format {
    /// The format that a line belongs to, or `None` for a title.
    fn recognise(line: &str) -> Option<Self> {
        let first_word = line.split_whitespace().next()?;
        if line.starts_with('{') && line.contains("\"fen\"") {
            Some(Self::Labels)
        } else if is_tag(line) || is_first_move(line) {
            Some(Self::Pgn { splitter: Splitter::default(), games: 0 })
        } else if let Some(rows) = PuzzleRows::recognise(line) {
            Some(Self::Puzzles(rows))
        } else {
            (first_word.matches('/').count() >= 6).then_some(Self::Positions)
        }
    }

    /// The item that a line completes.
    fn parse(&mut self, line: &str, place: Place, tally: &mut Tally) -> Option<Item> {
        let parsed = match self {
            Self::Pgn { splitter, games } => {
                return parse_game(splitter.push(line, place.line)?, games, place.file, tally);
            }
            _ if line.starts_with('#') || line.trim_matches([',', ';', '"']).is_empty() => Ok(None),
            Self::Positions => parse_fen(line).map_err(Rejection::of_fen).map(|parsed| {
                if parsed.dropped_castling {
                    let what = "impossible castling right";
                    tally.repair(what, format_args!("{place}: dropped an {what}"));
                }
                Some(Item::Position(parsed.position))
            }),
            Self::Puzzles(rows) => rows.parse(line).map(|puzzle| puzzle.map(Item::Puzzle)),
            Self::Labels => Annotation::parse(line)
                .map(|annotation| Some(Item::Label(annotation)))
                .or_else(|error| {
                    bare_position(line).map(|bare| Some(Item::Position(bare))).ok_or(error)
                })
                .map_err(|error| Rejection::new("unreadable label", error)),
        };
        parsed.unwrap_or_else(|Rejection { reason, detail }| {
            tally.reject(reason, format_args!("{place}: skipped, {detail}"));
            None
        })
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a str,
    line: u64,
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

fn parse_game(game: GameText, games: &mut u64, file: &str, tally: &mut Tally) -> Option<Item> {
    *games += 1;
    let place = Place { file, line: game.first_line };
    let reject = |Rejection { reason, detail }| {
        tally.reject(reason, format_args!("{place}: skipped game {games}, {detail}"));
    };
    PgnGame::parse(&game.text).map(Item::Game).map_err(reject).ok()
}

fn read_text(
    file: &str,
    text: impl Read,
    tally: &mut Tally,
    visit: &mut Visit,
) -> Result<ControlFlow<()>> {
    let mut lines = Lines::new(BufReader::with_capacity(BUFFER_BYTES, text));
    let (mut format, mut has_text, mut cut_short) = (None, false, false);
    loop {
        let place = Place { file, line: lines.number() + 1 };
        let line = match lines.next() {
            Ok(Some(line)) => line,
            Ok(None) => break,
            // People stop large downloads early on purpose.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                let message =
                    format_args!("{place}: the file is cut short; what came before is kept");
                tally.reject("file cut short", message);
                cut_short = true;
                break;
            }
            Err(error) => bail!("{place}: {error}"),
        };
        has_text |= !line.is_empty();
        format = format.or_else(|| Format::recognise(&line));
        let Some(format) = &mut format else {
            ensure!(place.line < MAX_PREAMBLE_LINES, UnknownFormat(file.to_owned()));
            continue;
        };
        if let Format::Pgn { splitter, .. } = format {
            let limit = MAX_LINE_BYTES >> 20;
            ensure!(splitter.len() <= MAX_LINE_BYTES, "{place}: a game is longer than {limit} MB");
        }
        if let Some(item) = format.parse(&line, place, tally)
            && visit(item, tally)?.is_break()
        {
            return Ok(Break(()));
        }
    }
    match format {
        Some(Format::Pgn { mut splitter, mut games }) if !cut_short || splitter.is_complete() => {
            let last = splitter.finish().and_then(|game| parse_game(game, &mut games, file, tally));
            return last.map_or(Ok(Continue(())), |item| visit(item, tally));
        }
        None if has_text => bail!(UnknownFormat(file.to_owned())),
        None => warn(format_args!("{file} is empty")),
        Some(_) => {}
    }
    Ok(Continue(()))
}
