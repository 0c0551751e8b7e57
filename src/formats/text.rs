//! Items from a stream of text. The first line that is not a title decides its format.

use std::io::{self, BufReader, Read};
use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::{Result, bail, ensure};

use super::csv::CsvRows;
use super::input::{BUFFER_BYTES, Visit};
use super::labels::bare_position;
use super::lines::{Lines, MAX_LINE_BYTES};
use super::pgn_split::{GameText, Splitter, is_first_move, is_tag};
use super::{Annotation, Grades, Item, PgnGame, Rejection, Tally, evaluations};
use crate::chess::parse_fen;
use crate::support::progress::warn;

/// How many lines of title or notes may stand above the data.
const MAX_PREAMBLE_LINES: u64 = 1000;

#[derive(Debug)]
pub struct UnknownFormat(String);

impl std::fmt::Display for UnknownFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let formats = "PGN, FEN or EPD lines, labels, or CSV of puzzles, evaluations or games";
        write!(f, "{} holds no {formats} (as UTF-8 text: plain, zstd or zip)", self.0)
    }
}

enum Format {
    Pgn { splitter: Splitter, games: u64 },
    Positions,
    Csv(CsvRows),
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
        } else if let Some(rows) = CsvRows::recognise(line) {
            Some(Self::Csv(rows))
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
                let grades = Grades::of_epd(&parsed.position, line);
                Some(Item::Position(parsed.position, grades))
            }),
            Self::Csv(rows) => rows.parse(line),
            Self::Labels if line.contains("\"pvs\"") => {
                evaluations::parse(line).map(|read| Some(Item::Label(read)))
            }
            Self::Labels => Annotation::parse(line)
                .map(|annotation| Some(Item::Label(annotation)))
                .or_else(|error| bare_position(line).map(Some).ok_or(error))
                .map_err(|error| Rejection::new("unreadable label", error)),
        };
        parsed.unwrap_or_else(|rejection| rejection.count(place, tally))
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

pub fn read_text(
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
        Some(Format::Csv(mut rows)) => {
            return rows.table.finish().map_or(Ok(Continue(())), |item| visit(item, tally));
        }
        None if has_text => bail!(UnknownFormat(file.to_owned())),
        None => warn(format_args!("{file} is empty")),
        Some(_) => {}
    }
    Ok(Continue(()))
}
