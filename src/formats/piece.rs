//! A game or a line of a text, which any thread can parse.

use super::{Annotation, Grades, Item, PgnGame, Rejection, Tally, evaluations};
use crate::chess::parse_fen;

pub struct Piece {
    /// Where it begins.
    pub line: u64,
    pub text: Text,
}

pub enum Text {
    /// With its number in the file.
    Game(String, u64),
    Position(String),
    Label(String),
    /// A table's rows depend on each other, so they come parsed.
    Row(Result<Item, Rejection>),
}

/// What became of a piece, until its turn comes to be counted.
pub struct Parsed<T> {
    line: u64,
    game: Option<u64>,
    dropped_castling: bool,
    prepared: Result<T, Rejection>,
}

impl Piece {
    pub fn parse<T>(self, prepare: impl Fn(Item) -> T) -> Parsed<T> {
        let (mut game, mut dropped_castling) = (None, false);
        let item = match self.text {
            Text::Game(text, number) => {
                game = Some(number);
                PgnGame::parse(&text).map(Item::Game)
            }
            Text::Position(line) => parse_fen(&line).map_err(Rejection::of_fen).map(|parsed| {
                dropped_castling = parsed.dropped_castling;
                let grades = Grades::of_epd(&parsed.position, &line);
                Item::Position(parsed.position, grades)
            }),
            Text::Label(line) if line.contains("\"pvs\"") => {
                evaluations::parse(&line).map(Item::Label)
            }
            Text::Label(line) => Annotation::parse(&line)
                .map(Item::Label)
                .or_else(|error| bare_position(&line).ok_or(error))
                .map_err(|error| Rejection::new("unreadable label", error)),
            Text::Row(item) => item,
        };
        Parsed { line: self.line, game, dropped_castling, prepared: item.map(prepare) }
    }
}

impl<T> Parsed<T> {
    /// Counts and names whatever was wrong with it.
    pub fn count(self, file: &str, tally: &mut Tally) -> Option<T> {
        let place = format_args!("{file}, line {}", self.line);
        if self.dropped_castling {
            let what = "impossible castling right";
            tally.repair(what, format_args!("{place}: dropped an {what}"));
        }
        self.prepared.map_err(|rejection| rejection.count(place, self.game, tally)).ok()
    }
}

fn bare_position(line: &str) -> Option<Item> {
    let row: serde_json::Value = serde_json::from_str(line).ok()?;
    let fen = row["fen"].as_str().filter(|_| row["uci"].is_null())?;
    let position = parse_fen(fen).ok()?.position;
    let grades = row["moves"].as_object().map(|moves| Grades::of_chances(&position, moves));
    Some(Item::Position(position, grades.unwrap_or_default()))
}
