//! What test sets say about the moves of a position.

use serde_json::{Map, Value};
use shakmaty::{Chess, Move};

use crate::chess::{parse_move, parse_uci};

/// The points of an EPD's best move, as the Strategic Test Suite counts them.
const FULL_POINTS: f32 = 10.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grades {
    #[default]
    None,
    /// The mover's win probability after each move, as in ChessBench.
    Chances(Vec<(Move, f32)>),
    /// The points that each good move earns.
    Points(Vec<(Move, f32)>),
}

impl Grades {
    /// From an object of UCI moves and their win probabilities.
    pub(super) fn of_chances(position: &Chess, moves: &Map<String, Value>) -> Self {
        let graded = |(text, chance): (&String, &Value)| {
            let chance = chance.as_f64().filter(|chance| (0.0..=1.0).contains(chance))?;
            Some((parse_uci(position, text).ok()?, chance as f32))
        };
        moves.iter().map(graded).collect::<Option<_>>().map_or(Self::None, Self::Chances)
    }

    /// From the operations of an EPD line: the moves in `c9` with the points in `c8`, else
    /// `c0 "f5=10, Bf2=3"`, else `bm`.
    pub(super) fn of_epd(position: &Chess, line: &str) -> Self {
        let operations = line.splitn(5, char::is_whitespace).nth(4).unwrap_or_default();
        let operands = |opcode: &str| {
            let rest =
                operations.split(';').find_map(|operation| operation.trim().strip_prefix(opcode));
            rest.unwrap_or_default().split(['"', ',', ' ', '\t']).filter(|word| !word.is_empty())
        };
        let graded = |(text, points): (&str, &str)| {
            Some((parse_move(position, text).ok()?, points.parse().ok()?))
        };
        let readings: [Option<Vec<_>>; 3] = [
            operands("c9 ").zip(operands("c8 ")).map(graded).collect(),
            operands("c0 ").map(|entry| entry.rsplit_once('=').and_then(graded)).collect(),
            operands("bm ")
                .map(|text| Some((parse_move(position, text).ok()?, FULL_POINTS)))
                .collect(),
        ];
        readings
            .into_iter()
            .flatten()
            .find(|moves| !moves.is_empty())
            .map_or(Self::None, Self::Points)
    }
}
