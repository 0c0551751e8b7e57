//! Items from a stream of text. The first line that is not a title decides its format.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use super::Tally;
use super::csv::CsvRows;
use super::input::{BUFFER_BYTES, Visitor};
use super::lines::{Lines, MAX_LINE_BYTES};
use super::pgn_split::{GameText, Splitter, is_first_move, is_tag};
use super::piece::{Parsed, Piece, Text};
use crate::support::progress::warn;

/// How many lines of title or notes may stand above the data.
const MAX_PREAMBLE_LINES: u64 = 1000;
/// The text that each thread parses at a time.
const BATCH_BYTES: usize = 1 << 16;

#[derive(Debug)]
pub struct UnknownFormat(String);

impl std::fmt::Display for UnknownFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let formats = "PGN, FEN or EPD lines, labels, or CSV of puzzles, evaluations or games";
        write!(f, "{} holds no {formats} (as text: plain, zstd or zip)", self.0)
    }
}

enum Format {
    Pgn { splitter: Splitter, games: u64 },
    Positions,
    Csv(Box<CsvRows>),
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
            Some(Self::Csv(Box::new(rows)))
        } else {
            (first_word.matches('/').count() >= 6).then_some(Self::Positions)
        }
    }

    /// Adds the pieces that a line completes.
    fn cut(&mut self, line: String, number: u64, pieces: &mut Vec<Piece>) {
        match self {
            Self::Pgn { splitter, games } => {
                pieces.extend(splitter.push(&line, number).map(|text| game(text, games)))
            }
            _ if line.is_empty() || line.starts_with('#') => {}
            Self::Csv(rows) => rows.cut(line, number, pieces),
            _ if line.trim_matches([',', ';', '"']).is_empty() => {}
            Self::Positions => pieces.push(Piece { line: number, text: Text::Position(line) }),
            Self::Labels => pieces.push(Piece { line: number, text: Text::Label(line) }),
        }
    }

    /// Adds those that the end of the text completes.
    fn finish(&mut self, line: u64, is_cut_short: bool, pieces: &mut Vec<Piece>) {
        match self {
            Self::Pgn { splitter, games } if !is_cut_short || splitter.is_complete() => {
                pieces.extend(splitter.finish().map(|text| game(text, games)));
            }
            Self::Csv(rows) => rows.finish(line, pieces),
            _ => {}
        }
    }
}

fn game(GameText { text, first_line }: GameText, games: &mut u64) -> Piece {
    *games += 1;
    Piece { line: first_line, text: Text::Game(text, *games) }
}

/// Cuts a text into pieces, which only one thread can do.
struct Cutter<'a, R> {
    file: &'a str,
    lines: Lines<R>,
    format: Option<Format>,
    has_text: bool,
}

/// How a text ends, if it can be read to its end.
#[derive(PartialEq)]
enum End {
    Whole,
    CutShort,
}

impl<R: BufRead> Cutter<'_, R> {
    /// Adds about a batch to `pieces`.
    fn fill(&mut self, pieces: &mut Vec<Piece>) -> Result<Option<End>> {
        let (file, mut bytes) = (self.file, 0);
        let end = loop {
            if bytes > BATCH_BYTES * rayon::current_num_threads() {
                return Ok(None);
            }
            let number = self.lines.number() + 1;
            let line = match self.lines.next_line() {
                Ok(Some(line)) => line,
                Ok(None) => break End::Whole,
                // People stop large downloads early on purpose.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break End::CutShort,
                Err(error) => bail!("{file}, line {number}: {error}"),
            };
            bytes += line.len();
            self.has_text |= !line.is_empty();
            self.format = self.format.take().or_else(|| Format::recognise(&line));
            let Some(format) = &mut self.format else {
                ensure!(number < MAX_PREAMBLE_LINES, UnknownFormat(file.to_owned()));
                continue;
            };
            if let Format::Pgn { splitter, .. } = format {
                let limit = MAX_LINE_BYTES >> 20;
                let fits = splitter.len() <= MAX_LINE_BYTES;
                ensure!(fits, "{file}, line {number}: a game is longer than {limit} MB");
            }
            format.cut(line, number, pieces);
        };
        match &mut self.format {
            Some(format) => format.finish(self.lines.number(), end == End::CutShort, pieces),
            None if self.has_text => bail!(UnknownFormat(file.to_owned())),
            None if end == End::Whole => warn(format_args!("{file} is empty")),
            None => {}
        }
        Ok(Some(end))
    }
}

/// Other threads parse each batch, while this one visits the last and cuts the next.
pub fn read_text<T: Send>(
    file: &str,
    text: impl Read,
    tally: &mut Tally,
    Visitor { prepare, visit }: &mut Visitor<T>,
) -> Result<ControlFlow<()>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(text);
    let lines = Lines::new(BufReader::with_capacity(BUFFER_BYTES, text));
    let mut cutter = Cutter { file, lines, format: None, has_text: false };
    let (mut cut, mut parsed, mut end) = (Vec::<Piece>::new(), Vec::<Parsed<T>>::new(), Ok(None));
    while matches!(end, Ok(None)) || !cut.is_empty() || !parsed.is_empty() {
        let (pieces, ready) = (std::mem::take(&mut cut), std::mem::take(&mut parsed));
        let flow = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                parsed = pieces.into_par_iter().map(|piece| piece.parse(*prepare)).collect();
            });
            for read in ready {
                if let Some(prepared) = read.count(file, tally)
                    && visit(prepared, tally)?.is_break()
                {
                    return Ok(Break(()));
                }
            }
            if matches!(end, Ok(None)) {
                end = cutter.fill(&mut cut);
            }
            anyhow::Ok(Continue(()))
        })?;
        if flow.is_break() {
            return Ok(flow);
        }
    }
    if end? == Some(End::CutShort) {
        let line = cutter.lines.number() + 1;
        let message =
            format!("{file}, line {line}: the file is cut short; what came before is kept");
        tally.reject("file cut short", message);
    }
    Ok(Continue(()))
}
