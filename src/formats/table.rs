//! The rows of a table, be it CSV or Parquet. Its column names say what a row is.

use shakmaty::Chess;

use super::evaluations::{Evaluations, Line};
use super::{Annotation, Item, PgnGame, Rejection};
use crate::chess::{
    Game, Label, Puzzle, Score, Situation, has_legal_move, parse_fen, parse_move, parse_uci,
};

/// What a missing column reads as: an empty field.
const ABSENT: usize = usize::MAX;
/// ChessFormer's action where the best move is to claim a draw.
const CLAIM_DRAW: &str = "<claim_draw>";

/// For each kind of row, where its fields are.
#[derive(Clone, Copy)]
enum Columns {
    Puzzles([usize; 4]),
    /// A line of the Lichess evaluation database.
    Evaluations([usize; 5]),
    /// A position and its best move, as in the ChessFormer data set.
    Labels([usize; 5]),
    Games([usize; 5]),
}

pub struct Table {
    columns: Columns,
    /// The lines of the position that the last row was about.
    pending: Option<(String, Evaluations)>,
}

impl Columns {
    fn named(header: &[String]) -> Option<Self> {
        let is_called = |field: &str, name: &str| {
            field
                .bytes()
                .filter(u8::is_ascii_alphanumeric)
                .map(|c| c.to_ascii_lowercase())
                .eq(name.bytes())
        };
        let column = |names: &str| {
            let find = |name| header.iter().position(|field| is_called(field, name));
            names.split(' ').find_map(find).unwrap_or(ABSENT)
        };
        let has = |names| column(names) != ABSENT;
        let (best, moves) = ("bestmove uci move", "movesuci movessan movetext moves");
        Some(match has("fen") {
            true if has("line") && has("cp mate") => {
                Self::Evaluations(["fen", "line", "depth", "cp", "mate"].map(column))
            }
            true if has(best) && !has("puzzleid") => {
                Self::Labels(["fen", best, "score", "repetitioncount", "depth"].map(column))
            }
            true if has("moves") => Self::Puzzles(["fen", "moves", "rating", "themes"].map(column)),
            false if has(moves) => {
                let [white, black] = ["whiteelo whiterating", "blackelo blackrating"];
                Self::Games([moves, white, black, "white whiteid", "black blackid"].map(column))
            }
            _ => return None,
        })
    }
}

impl Table {
    pub const EXPECTED: &str =
        "fen with best_move, uci or line; or a game's moves_uci, moves_san or moves";

    pub fn with_header(header: &[String]) -> Option<Self> {
        // A title that is the one word "Moves" is no header.
        let is_title = matches!(header, [only] if only.eq_ignore_ascii_case("moves"));
        Columns::named(header).filter(|_| !is_title).map(|columns| Self { columns, pending: None })
    }

    /// Lichess's puzzles without their header.
    pub fn of_puzzles() -> Self {
        Self { columns: Columns::Puzzles([1, 2, 3, 7]), pending: None }
    }

    /// Takes the columns of `fields`, if they are a header.
    pub fn adopt_header(&mut self, fields: &[String]) -> bool {
        let may_be = fields.iter().all(|field| !field.contains('/'));
        may_be
            .then(|| Columns::named(fields))
            .flatten()
            .map(|columns| self.columns = columns)
            .is_some()
    }

    /// Whether a row's field at `column` is read.
    pub fn needs(&self, column: usize) -> bool {
        match &self.columns {
            Columns::Puzzles(all) => all.contains(&column),
            Columns::Evaluations(all) | Columns::Labels(all) | Columns::Games(all) => {
                all.contains(&column)
            }
        }
    }

    /// The item that a row completes.
    pub(super) fn read(&mut self, row: &[String]) -> Result<Option<Item>, Rejection> {
        if row.iter().all(String::is_empty) {
            return Ok(None);
        }
        let field = |column: usize| row.get(column).map_or("", |field| field);
        Ok(Some(match self.columns {
            Columns::Puzzles(columns) => Item::Puzzle(puzzle(columns.map(field))?),
            Columns::Labels(columns) => Item::Label(label(columns.map(field))?),
            Columns::Games(columns) => Item::Game(game(columns.map(field))?),
            Columns::Evaluations(columns) => return self.add_evaluation(columns.map(field)),
        }))
    }

    /// The item that the last rows make.
    pub fn finish(&mut self) -> Option<Item> {
        self.pending.take().and_then(|(_, lines)| lines.into_annotation()).map(Item::Label)
    }

    /// A position has a row for each line of each search, one after the other.
    fn add_evaluation(
        &mut self,
        [fen, moves, depth, cp, mate]: [&str; 5],
    ) -> Result<Option<Item>, Rejection> {
        let line = Line { moves: moves.into(), cp: number(cp), mate: number(mate) };
        let depth = number(depth).unwrap_or(0.0) as u32;
        if let Some((_, lines)) = self.pending.as_mut().filter(|(pending, _)| pending == fen) {
            return lines.add(depth, &line).map(|()| None);
        }
        let mut lines = Evaluations::new(position(fen)?);
        lines.add(depth, &line)?;
        let finished = self.finish();
        self.pending = Some((fen.to_owned(), lines));
        Ok(finished)
    }
}

fn position(fen: &str) -> Result<Chess, Rejection> {
    Ok(parse_fen(fen).map_err(Rejection::of_fen)?.position)
}

fn puzzle([fen, moves, rating, themes]: [&str; 4]) -> Result<Puzzle, Rejection> {
    let mut line = Game::new(position(fen)?);
    for text in moves.split_whitespace() {
        line.play(parse_uci(line.position(), text).map_err(Rejection::of_move)?);
    }
    if line.moves().len() < 2 {
        let detail = "a puzzle needs the opponent's move and then an answer";
        return Err(Rejection::new("unreadable puzzle", detail));
    }
    let themes = themes.split_whitespace().map(str::to_owned).collect();
    Ok(Puzzle { line, rating: parse_rating(rating), themes })
}

fn label([fen, best, value, repetitions, depth]: [&str; 5]) -> Result<Annotation, Rejection> {
    let position = position(fen)?;
    let score = match number(value) {
        None if value.is_empty() || value.eq_ignore_ascii_case("nan") => None,
        Some(value @ -1.0..=1.0) => Some(Score::of_value(value, Score::CHESSFORMER_SLOPE)),
        _ => {
            let detail = format!("a score is the mover's value from -1 to 1, not {value:?}");
            return Err(Rejection::new("unreadable label", detail));
        }
    };
    let teaches_value_alone = best == CLAIM_DRAW && score.is_some() && has_legal_move(&position);
    let best = (!teaches_value_alone)
        .then(|| {
            parse_uci(&position, best)
                .or_else(|error| parse_move(&position, best).map_err(|_| error))
        })
        .transpose()
        .map_err(Rejection::of_move)?;
    let situation =
        Situation { position, repetitions: (number(repetitions).unwrap_or(1.0) as u8).max(1) };
    let label = Label {
        best,
        score,
        ranked: best.zip(score).into_iter().collect(),
        ..Label::blank(situation)
    };
    Ok(Annotation { depth: number(depth).map(|depth| depth as u32), ..label.into() })
}

fn game([moves, white_elo, black_elo, white, black]: [&str; 5]) -> Result<PgnGame, Rejection> {
    // pandas writes a list into a CSV as `['e2e4', 'e7e5']`.
    let listed = moves.strip_prefix('[').filter(|rest| rest.starts_with(['\'', '"']));
    let mut read = match listed {
        Some(list) => PgnGame::parse(&list.replace(['\'', '"', ']'], " "))?,
        None => PgnGame::parse(moves)?,
    };
    read.ratings = [white_elo, black_elo].map(parse_rating);
    [("White", white), ("Black", black)]
        .into_iter()
        .for_each(|(tag, name)| read.tags.push(tag, name));
    Ok(read)
}

/// With a decimal point or a decimal comma.
fn number(text: &str) -> Option<f64> {
    text.replacen(',', ".", 1)
        .replace([' ', '\u{a0}', '\''], "")
        .parse()
        .ok()
        .filter(|n: &f64| n.is_finite())
}

/// Spreadsheets write 1500 as `1500.0`, `1500,00`, `1.5E+03` or `1,500`.
fn parse_rating(text: &str) -> Option<u32> {
    // Nothing is rated below 10, so there the mark was a thousands separator.
    let rating = number(text).map(|number| if number < 10.0 { number * 1000.0 } else { number })?;
    (1.0..1e5).contains(&rating).then(|| rating.round() as u32)
}
