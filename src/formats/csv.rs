//! A table as CSV, as any spreadsheet saves it.

use super::table::Table;
use super::{Item, Rejection};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Reads the rows of one file.
pub struct CsvRows {
    csv: Box<csv_core::Reader>,
    pub table: Table,
}

impl CsvRows {
    /// A reader for the file that `line` begins, if that is a known header or a row of puzzles.
    pub fn recognise(line: &str) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut csv = Box::new(csv_core::ReaderBuilder::new().delimiter(separator).build());
            let fields = fields(&mut csv, line);
            let is_puzzle = fields.len() > 2 && fields[1].matches('/').count() == 7;
            let table =
                Table::with_header(&fields).or_else(|| is_puzzle.then(Table::of_puzzles))?;
            Some(Self { csv, table })
        })
    }

    /// The item that a line completes. A header may come again, as in files that were joined.
    pub(super) fn parse(&mut self, line: &str) -> Result<Option<Item>, Rejection> {
        let fields = fields(&mut self.csv, line);
        if self.table.adopt_header(&fields) { Ok(None) } else { self.table.read(&fields) }
    }
}

fn fields(csv: &mut csv_core::Reader, line: &str) -> Vec<String> {
    let mut input = line.as_bytes();
    let mut field = vec![0; input.len() + 1];
    let (mut fields, mut filled) = (Vec::new(), 0);
    csv.reset();
    loop {
        let (state, read, written) = csv.read_field(input, &mut field[filled..]);
        (input, filled) = (&input[read..], filled + written);
        match state {
            csv_core::ReadFieldResult::Field { .. } => {
                let text = String::from_utf8_lossy(&field[..std::mem::take(&mut filled)]);
                fields.push(text.trim().to_owned());
            }
            csv_core::ReadFieldResult::InputEmpty => {}
            _ => return fields,
        }
    }
}
