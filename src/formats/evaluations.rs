//! The Lichess evaluation database: several searches of a position, scored from White's side.

use serde::Deserialize;
use shakmaty::Position;

use super::move_scores::MoveScores;
use super::{Annotation, Rejection, Side};
use crate::chess::{Label, Score, parse_fen, parse_uci};

#[derive(Deserialize)]
struct Row {
    fen: String,
    evals: Vec<Search>,
}

#[derive(Deserialize)]
struct Search {
    depth: u32,
    pvs: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "line", alias = "moves")]
    moves: String,
    cp: Option<f64>,
    mate: Option<f64>,
}

/// One line of the database's JSON.
pub fn parse(text: &str) -> Result<Annotation, Rejection> {
    let Row { fen, evals } = serde_json::from_str(text).map_err(Rejection::of_label)?;
    let position = parse_fen(&fen).map_err(Rejection::of_fen)?.position;
    // Of equally deep searches, the one with the most lines.
    let deepest = evals
        .iter()
        .filter(|search| !search.pvs.is_empty())
        .max_by_key(|search| (search.depth, search.pvs.len()));
    let Search { depth, pvs } = deepest.ok_or_else(|| Rejection::of_label("it has no line"))?;
    let mut scores = MoveScores::default();
    for line in pvs {
        let first = line.moves.split_whitespace().next().unwrap_or_default();
        let legal = parse_uci(&position, first).map_err(Rejection::of_move)?;
        let whole = |number: Option<f64>| number.map(|number| number.round() as i32);
        let score = whole(line.mate).map(Score::Mate).or(whole(line.cp).map(Score::Cp));
        let score = score.ok_or_else(|| Rejection::of_label("a line has no score"))?;
        scores.add_at(Some(*depth), legal, Side::White.for_mover(score, position.turn()));
    }
    Ok(scores.into_lines(Label::blank(position).into()))
}
