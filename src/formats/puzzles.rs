//! Lichess's puzzle CSV, with or without its header, as any spreadsheet saves it.

use super::Rejection;
use crate::chess::{Game, Puzzle, parse_fen, parse_uci};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Reads the rows of one file.
pub struct PuzzleRows {
    csv: Box<csv_core::Reader>,
    columns: Columns,
}

#[derive(Clone, Copy)]
struct Columns {
    fen: usize,
    moves: usize,
    rating: Option<usize>,
    themes: Option<usize>,
}

const LICHESS_COLUMNS: Columns = Columns { fen: 1, moves: 2, rating: Some(3), themes: Some(7) };

impl PuzzleRows {
    /// A reader for the file that `line` begins, if that is a header or a row of puzzles.
    pub fn recognise(line: &str) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let csv = Box::new(csv_core::ReaderBuilder::new().delimiter(separator).build());
            let mut rows = Self { csv, columns: LICHESS_COLUMNS };
            let fields = rows.fields(line);
            let is_row = fields.len() > 2 && fields[1].matches('/').count() == 7;
            (rows.adopt_header(&fields) || is_row).then_some(rows)
        })
    }

    /// The puzzle on a line, or `None` for a header or an empty row.
    pub(super) fn parse(&mut self, line: &str) -> Result<Option<Puzzle>, Rejection> {
        let fields = self.fields(line);
        if fields.iter().all(String::is_empty) || self.adopt_header(&fields) {
            return Ok(None);
        }
        let field = |column: Option<usize>| column.and_then(|c| fields.get(c)).map_or("", |f| f);
        let start = parse_fen(field(Some(self.columns.fen))).map_err(Rejection::of_fen)?;
        let mut line = Game::new(start.position);
        for text in field(Some(self.columns.moves)).split_whitespace() {
            let legal = parse_uci(line.position(), text);
            line.play(legal.map_err(|error| Rejection::new("illegal move", error))?);
        }
        if line.moves().len() < 2 {
            let detail = "a puzzle needs the opponent's move and then an answer";
            return Err(Rejection::new("unreadable puzzle", detail));
        }
        let rating = parse_rating(field(self.columns.rating));
        let themes = field(self.columns.themes).split_whitespace().map(str::to_owned).collect();
        Ok(Some(Puzzle { line, rating, themes }))
    }

    fn adopt_header(&mut self, fields: &[String]) -> bool {
        let column = |name: &str| fields.iter().position(|field| field.eq_ignore_ascii_case(name));
        let (Some(fen), Some(moves)) = (column("fen"), column("moves")) else {
            return false;
        };
        self.columns = Columns { fen, moves, rating: column("rating"), themes: column("themes") };
        true
    }

    fn fields(&mut self, line: &str) -> Vec<String> {
        let mut input = line.as_bytes();
        let mut field = vec![0; input.len() + 1];
        let (mut fields, mut filled) = (Vec::new(), 0);
        self.csv.reset();
        loop {
            let (state, read, written) = self.csv.read_field(input, &mut field[filled..]);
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
}

/// Spreadsheets write 1500 as `1500.0`, `1500,00`, `1.5E+03` or `1,500`.
fn parse_rating(text: &str) -> Option<u32> {
    let number: f64 = text.replace([' ', '\u{a0}', '\''], "").replacen(',', ".", 1).parse().ok()?;
    // Nothing is rated below 10, so there the mark was a thousands separator.
    let rating = if number < 10.0 { number * 1000.0 } else { number };
    (1.0..1e5).contains(&rating).then(|| rating.round() as u32)
}
