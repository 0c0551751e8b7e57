//! A table as CSV, as any spreadsheet saves it.

use super::Rejection;
use super::piece::{Piece, Text};
use super::table::Table;

/// Of a row that has line ends in a cell, as a game may.
const MAX_ROW_BYTES: usize = 1 << 18;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// Reads the rows of one file.
pub struct CsvRows {
    csv: csv_core::Reader,
    table: Table,
    columns: usize,
    /// The lines of a row whose last cell has not closed its quote, and the first one's number.
    open: Option<(String, u64)>,
}

impl CsvRows {
    /// A reader for the file that `line` begins, if that is a known header or a row of puzzles.
    pub fn recognise(line: &str) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut csv = csv_core::ReaderBuilder::new().delimiter(separator).build();
            let fields = split(&mut csv, line)?;
            let is_puzzle = fields.len() > 2 && fields[1].matches('/').count() == 7;
            let table =
                Table::with_header(&fields).or_else(|| is_puzzle.then(Table::of_puzzles))?;
            Some(Self { csv, table, columns: fields.len(), open: None })
        })
    }

    /// Adds the items that a line completes. A header may come again, as in files that were joined.
    pub(super) fn cut(&mut self, line: String, number: u64, pieces: &mut Vec<Piece>) {
        let (text, first) = match self.open.take() {
            None => (line, number),
            // A stray quote must not swallow the rows that follow it.
            Some((text, first)) if text.len() > MAX_ROW_BYTES || self.is_whole_row(&line) => {
                pieces.push(unclosed(first));
                (line, number)
            }
            Some((text, first)) if !line.contains('"') => {
                return self.open = Some((text + "\n" + &line, first));
            }
            Some((text, first)) => (text + "\n" + &line, first),
        };
        let Some(fields) = split(&mut self.csv, &text) else {
            return self.open = Some((text, first));
        };
        if fields.iter().all(|field| field.trim_matches([',', ';']).is_empty()) {
            return;
        }
        if self.table.adopt_header(&fields) {
            self.columns = fields.len();
        } else if let Some(row) = self.table.read(&fields).transpose() {
            pieces.push(Piece { line: first, text: Text::Row(row) });
        }
    }

    fn is_whole_row(&mut self, line: &str) -> bool {
        let has_pairs = line.matches('"').count().is_multiple_of(2);
        self.columns > 1
            && has_pairs
            && split(&mut self.csv, line).is_some_and(|fields| fields.len() >= self.columns)
    }

    /// Adds what the end of the text completes.
    pub(super) fn finish(&mut self, line: u64, pieces: &mut Vec<Piece>) {
        pieces.extend(self.table.finish().map(|item| Piece { line, text: Text::Row(Ok(item)) }));
        pieces.extend(self.open.take().map(|(_, first)| unclosed(first)));
    }
}

fn unclosed(line: u64) -> Piece {
    Piece {
        line,
        text: Text::Row(Err(Rejection::new("unreadable row", "a quote is never closed"))),
    }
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
