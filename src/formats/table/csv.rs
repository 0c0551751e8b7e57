//! A table as CSV, as any spreadsheet saves it.

use anyhow::Result;

use super::Table;
use super::columns::{Columns, Kind, Role};
use crate::formats::numbers::number;
use crate::formats::pipeline::{Event, Place, Sink};
use crate::formats::text::{LineReader, is_blank};
use crate::formats::{Hints, Rejection, Side, epd};

/// Of a row that has line ends in a cell, as a game may.
const MAX_ROW_BYTES: usize = 1 << 18;
const UNCLOSED: &str = "a quote is never closed";
const SEPARATORS: [u8; 4] = *b",;\t|";

/// Reads the rows of one file.
pub struct CsvReader {
    csv: csv_core::Reader,
    table: Table,
    width: usize,
    /// The lines of a row whose last cell has not closed its quote, and the first one's number.
    open: Option<(String, u64)>,
}

impl CsvReader {
    /// A reader for the file that `line` begins, if that is a header, a row of Lichess's puzzles or
    /// a line of bullet's text.
    pub fn recognise(line: &str, hints: &Hints) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut csv = csv_core::ReaderBuilder::new().delimiter(separator).build();
            let fields = split(&mut csv, line)?;
            let table = match &fields[..] {
                // A title that is one word, such as "Moves", is no header.
                [only] if ["moves", "pgn"].iter().any(|word| only.eq_ignore_ascii_case(word)) => {
                    return None;
                }
                [fen, cp, result, ..]
                    if separator == b'|'
                        && epd::begins_with_board(fen)
                        && number(cp).is_some()
                        && [0.0, 0.5, 1.0].map(Some).contains(&number(result)) =>
                {
                    Table {
                        known_side: Some(Side::White),
                        ..Table::new("bullet's text", Columns::unnamed("fen,cp,result"))
                    }
                }
                [_, fen, _, ..]
                    if fen.matches('/').count() == 7 && !epd::begins_with_board(&fields[0]) =>
                {
                    Table::new("CSV", Columns::unnamed(",FEN,Moves,Rating,,,,Themes"))
                }
                _ if epd::begins_with_board(&fields[0]) => return None,
                _ => Table::new("CSV", Columns::named(&fields, hints)?),
            };
            Some(Self { csv, table, width: fields.len(), open: None })
        })
    }

    fn is_whole_row(&mut self, line: &str) -> bool {
        let has_pairs = line.matches('"').count().is_multiple_of(2);
        self.width > 1
            && has_pairs
            && split(&mut self.csv, line).is_some_and(|fields| fields.len() >= self.width)
    }

    /// A header may come again, as in files that were joined.
    fn take_row(&mut self, fields: Vec<String>, place: Place, sink: &mut Sink) -> Result<()> {
        let columns = &self.table.columns;
        let key = if columns.kind == Kind::Games { Role::Moves } else { Role::Fen };
        let key = (0..columns.header.len())
            .find(|&at| columns.role_at(at) == Some(key))
            .map(|at| &columns.header[at]);
        let has_key =
            key.is_some_and(|key| fields.iter().any(|field| field.eq_ignore_ascii_case(key)));
        if let Some(named) = has_key.then(|| Columns::named(&fields, sink.hints)).flatten() {
            if named != **columns {
                self.table.flush(sink)?;
                (self.table, self.width) = (Table::new("CSV", named), fields.len());
            }
            return Ok(());
        }
        // An unquoted decimal comma would otherwise cut a score short.
        if columns.has(Role::Score) && fields.iter().skip(self.width).any(|field| !field.is_empty())
        {
            return reject(place, "it has more cells than the header", sink);
        }
        self.table.push(place, fields.into_iter().enumerate(), sink)
    }
}

impl LineReader for CsvReader {
    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()> {
        let (text, first) = match self.open.take() {
            // A row may begin with the score of a mate.
            None if is_blank(&line) && !line.contains('/') => return Ok(()),
            None => (line, number),
            // A stray quote must not swallow the rows that follow it.
            Some((text, first)) if text.len() > MAX_ROW_BYTES || self.is_whole_row(&line) => {
                reject(Place::Line(first), UNCLOSED, sink)?;
                (line, number)
            }
            Some((text, first)) => {
                let text = text + "\n" + &line;
                if !line.contains('"') {
                    self.open = Some((text, first));
                    return Ok(());
                }
                (text, first)
            }
        };
        let Some(fields) = split(&mut self.csv, &text) else {
            self.open = Some((text, first));
            return Ok(());
        };
        self.take_row(fields, Place::Line(first), sink)
    }

    fn finish(&mut self, _: bool, sink: &mut Sink) -> Result<()> {
        self.table.flush(sink)?;
        self.open.take().map_or(Ok(()), |(_, first)| reject(Place::Line(first), UNCLOSED, sink))
    }
}

fn reject(place: Place, detail: &str, sink: &mut Sink) -> Result<()> {
    sink.event(Event::Rejected(place, Rejection::new("unreadable row", detail)))
}

/// The fields of a row, or `None` if it ends inside a quote.
fn split(csv: &mut csv_core::Reader, row: &str) -> Option<Vec<String>> {
    let ended = [row, "\n"].concat();
    let (mut input, mut field) = (ended.as_bytes(), vec![0; ended.len()]);
    let mut fields = Vec::new();
    csv.reset();
    while !input.is_empty() {
        let (state, read, written) = csv.read_field(input, &mut field);
        let csv_core::ReadFieldResult::Field { record_end } = state else { break };
        fields.push(String::from_utf8_lossy(&field[..written]).trim().to_owned());
        if record_end {
            return Some(fields);
        }
        input = &input[read..];
    }
    None
}
