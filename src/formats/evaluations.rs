//! The Lichess evaluation database: several searches of a position, scored from White's side.

use std::cmp::{Ordering, Reverse};

use serde::Deserialize;
use shakmaty::{Chess, Move, Position};

use super::{Annotation, Rejection};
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
pub struct Line {
    #[serde(rename = "line", alias = "moves")]
    pub moves: String,
    pub cp: Option<f64>,
    pub mate: Option<f64>,
}

/// The lines of the deepest search of one position so far.
pub struct Evaluations {
    position: Chess,
    depth: u32,
    ranked: Vec<(Move, Score)>,
}

impl Evaluations {
    pub fn new(position: Chess) -> Self {
        Self { position, depth: 0, ranked: Vec::new() }
    }

    pub(super) fn add(&mut self, depth: u32, line: &Line) -> Result<(), Rejection> {
        let first = line.moves.split_whitespace().next().unwrap_or_default();
        let legal = parse_uci(&self.position, first).map_err(Rejection::of_move)?;
        let whole = |number: Option<f64>| number.map(|number| number.round() as i32);
        let for_white = whole(line.mate).map(Score::Mate).or(whole(line.cp).map(Score::Cp));
        let for_white =
            for_white.ok_or_else(|| Rejection::new("unreadable label", "a line has no score"))?;
        match depth.cmp(&self.depth) {
            Ordering::Less => return Ok(()),
            Ordering::Greater => (self.depth, self.ranked) = (depth, Vec::new()),
            Ordering::Equal => {}
        }
        if self.ranked.iter().all(|&(seen, _)| seen != legal) {
            self.ranked.push((legal, self.position.turn().fold_wb(for_white, for_white.negated())));
        }
        Ok(())
    }

    pub fn into_annotation(mut self) -> Option<Annotation> {
        self.ranked.sort_by_key(|(_, score)| Reverse(score.rank()));
        self.ranked.first()?;
        let label = Label::of_lines(self.position.into(), self.ranked);
        Some(Annotation { depth: Some(self.depth), ..label.into() })
    }
}

/// One line of the database's JSON.
pub(super) fn parse(text: &str) -> Result<Annotation, Rejection> {
    let Row { fen, evals } =
        serde_json::from_str(text).map_err(|error| Rejection::new("unreadable label", error))?;
    let mut lines = Evaluations::new(parse_fen(&fen).map_err(Rejection::of_fen)?.position);
    // Of equally deep searches, the one with the most lines.
    if let Some(Search { depth, pvs }) =
        evals.iter().max_by_key(|search| (search.depth, search.pvs.len()))
    {
        pvs.iter().try_for_each(|line| lines.add(*depth, line))?;
    }
    lines.into_annotation().ok_or_else(|| Rejection::new("unreadable label", "it has no line"))
}
