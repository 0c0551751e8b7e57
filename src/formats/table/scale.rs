//! How a table's scores are to be read: their unit and their side, from the user's word, the
//! column's name, or a sample of the rows.

use shakmaty::{Chess, Position};

use super::Row;
use super::columns::{Columns, Role};
use crate::chess::{Score, gives_mate, material_lead, parse_fen};
use crate::formats::evidence::Votes;
use crate::formats::numbers::{RawScore, is_missing};
use crate::formats::{Hints, Rejection, Side, Unit};

/// A lead in centipawns that the pieces alone and a search seldom disagree about.
const CLEAR_LEAD: i32 = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scale {
    unit: Option<Unit>,
    side: Option<Side>,
    /// Of the curve on which a value is turned back into centipawns.
    slope: f32,
    /// `1,234` is more than a thousand.
    groups_thousands: bool,
    /// A row's score is that of its move, which may be a bad one, and not that of its position.
    pub is_of_any_move: bool,
}

pub enum Unscored {
    Bad(Rejection),
    /// What is in doubt, and the option that settles it.
    Doubt(&'static str),
}

fn raw_score(row: &Row) -> Result<Option<RawScore>, Rejection> {
    let (score, mate) = (row.get(Role::Score), row.get(Role::Mate));
    // A column for mates may have 0 or `false` where there is none.
    let unreadable = |cell: &str| Rejection::of_label(format_args!("{cell:?} is not a score"));
    let has_mate = !is_missing(mate) && !mate.eq_ignore_ascii_case("false");
    match has_mate.then(|| RawScore::parse(mate)) {
        None | Some(Some(RawScore::Number(0.0))) => {}
        Some(Some(RawScore::Number(moves))) => {
            return Ok(Some(RawScore::Mate(moves.round() as i32)));
        }
        Some(Some(mate @ RawScore::Mate(_))) => return Ok(Some(mate)),
        Some(_) => return Err(unreadable(mate)),
    }
    (!is_missing(score))
        .then(|| RawScore::parse(score).ok_or_else(|| unreadable(score)))
        .transpose()
}

impl Scale {
    /// `known` is the side that the format itself defines.
    pub fn of(columns: &Columns, rows: &[Row], known: Option<Side>, hints: &Hints) -> Self {
        let scored =
            |row: &Row| Some((raw_score(row).ok()??, parse_fen(row.get(Role::Fen)).ok()?.position));
        let sample: Vec<(RawScore, Chess)> = rows.iter().filter_map(scored).collect();
        let (name, (named_unit, named_side)) =
            (columns.name_of(Role::Score), columns.named_scale());
        let sizes = Sizes::of(&sample);
        let is_chessformers =
            name == Some("score") && columns.has(Role::Move) && sizes.are_values_but_for_strays();
        let unit = hints.unit.or(match named_unit {
            Some(Unit::Probability) if sizes.largest > 1.0 => Some(Unit::Percent),
            Some(Unit::Cp) if sizes.has_fractions && sizes.median < 5.0 => None,
            Some(named) => Some(named),
            None if is_chessformers => Some(Unit::Value),
            None => sizes.unit(name == Some("value"), &sample),
        });
        let is_chessformers = is_chessformers && unit == Some(Unit::Value);
        let is_chessbenchs =
            name.is_some_and(|name| name.starts_with("win") || name == "actionvalue");
        let is_lichesss = columns.name_of(Role::Line) == Some("line")
            && !columns.has(Role::Move)
            && named_unit == Some(Unit::Cp);
        let known = known
            .or(named_side)
            .or((is_chessformers || is_chessbenchs).then_some(Side::Mover))
            .or(is_lichesss.then_some(Side::White));
        let scale = Self {
            unit,
            side: None,
            slope: if is_chessformers { Score::CHESSFORMER_SLOPE } else { Score::SLOPE },
            groups_thousands: unit == Some(Unit::Cp) && !sizes.has_fractions,
            is_of_any_move: !columns.has_best_moves()
                && (is_chessbenchs || scores_moves_apart(rows)),
        };
        // Kaggle's tables and those made from Lichess's database have this name.
        let usual = (name == Some("evaluation")).then_some(Side::White);
        Self { side: hints.side.or_else(|| scale.side_of(&sample, known, usual)), ..scale }
    }

    pub fn is_settled(self) -> bool {
        self.unit.is_some() && self.side.is_some()
    }

    fn side_of(
        self,
        sample: &[(RawScore, Chess)],
        known: Option<Side>,
        usual: Option<Side>,
    ) -> Option<Side> {
        // With White to move the two sides are one, so there the score should follow the pieces.
        let [mut of_white, mut of_black, mut of_mates] = [Votes::default(); 3];
        for (raw, position) in sample {
            let Ok(score) = self.as_written(*raw) else { continue };
            let is_black = position.turn().is_black();
            if is_black
                && matches!(score, Score::Mate(-1 | 1))
                && position.legal_moves().iter().any(|&legal| gives_mate(position, legal))
            {
                of_mates.add(score.centipawns(), 1, 1);
            } else if score.centipawns().abs() >= CLEAR_LEAD {
                (if is_black { &mut of_black } else { &mut of_white }).add(
                    score.centipawns(),
                    material_lead(position),
                    CLEAR_LEAD,
                );
            }
        }
        if let Some(known) = known {
            let against =
                of_black.winner(3 * of_black.total().isqrt() + 1, 5).or(of_mates.winner(3, 5));
            return Some(known).filter(|_| against.is_none_or(|found| found == known));
        }
        let follows_pieces = of_white.total() < 20 || of_white.winner(1, 2) == Some(Side::Mover);
        let unopposed =
            usual.filter(|&usual| of_black.winner(1, 1).is_none_or(|found| found == usual));
        of_mates.winner(1, 4).or(of_black.clear_winner().or(unopposed).filter(|_| follows_pieces))
    }

    fn as_written(self, raw: RawScore) -> Result<Score, Unscored> {
        let (unit, number) = match raw {
            RawScore::Mate(moves) => return Ok(Score::Mate(moves)),
            RawScore::Percent(percent) => (Some(Unit::Percent), percent),
            RawScore::Grouped(number) if self.groups_thousands => (self.unit, 1000.0 * number),
            RawScore::Number(number) | RawScore::Grouped(number) => (self.unit, number),
        };
        let unit = unit.ok_or(Unscored::Doubt(
            "score whose unit is in doubt (--score-unit cp or pawns says which)",
        ))?;
        let out_of_range = || {
            Rejection::of_label(format_args!(
                "a score is the mover's value or chance, as {}, not {number}",
                unit.words()
            ))
        };
        unit.score(number, self.slope).ok_or_else(|| Unscored::Bad(out_of_range()))
    }

    /// The mover's score in a row, if that has one.
    pub fn score(self, row: &Row, position: &Chess) -> Result<Option<Score>, Unscored> {
        let Some(raw) = raw_score(row).map_err(Unscored::Bad)? else { return Ok(None) };
        let score = self.as_written(raw)?;
        let is_plain = position.turn().is_white() || score == Score::Cp(0);
        let side = self.side.or(is_plain.then_some(Side::Mover));
        let side = side.ok_or(Unscored::Doubt(
            "score whose side is in doubt (--scores white or mover says which)",
        ))?;
        Ok(Some(side.for_mover(score, position.turn())))
    }

    pub fn describe(self) -> String {
        let unit = self.unit.map_or("a unit that is in doubt", Unit::words);
        let side = self.side.map_or("from a side that the positions do not show", Side::words);
        format!("{unit}, {side}{}", if self.is_of_any_move { ", for each row's move" } else { "" })
    }
}

/// Whether most positions that come again do so with another move and another score. In a table of
/// games' moves, a position's score would not depend on the move.
fn scores_moves_apart(rows: &[Row]) -> bool {
    let groups =
        crate::formats::move_scores::by_position(rows.iter().map(|row| (row.get(Role::Fen), row)));
    let pairs = groups.iter().flat_map(|(_, rows)| rows.windows(2));
    let differ = |pair: &[&Row], role| pair[0].get(role) != pair[1].get(role);
    let (mut apart, mut together) = (0, 0);
    for pair in pairs {
        let is_apart =
            differ(pair, Role::Move) && (differ(pair, Role::Score) || differ(pair, Role::Mate));
        *(if is_apart { &mut apart } else { &mut together }) += 1;
    }
    apart > together
}

/// The sizes of a sample's numbers, apart from zeros and mates.
struct Sizes {
    all: Vec<f64>,
    median: f64,
    largest: f64,
    has_fractions: bool,
    has_negatives: bool,
}

impl Sizes {
    fn of(sample: &[(RawScore, Chess)]) -> Self {
        let plain = || {
            sample.iter().filter_map(|(raw, _)| {
                if let RawScore::Number(number) = *raw { Some(number) } else { None }
            })
        };
        let has_fractions = plain().any(|number| number.fract() != 0.0);
        let has_wholes = plain().any(|number| number.abs() >= 15.0);
        let numbers = sample.iter().filter_map(|(raw, _)| match *raw {
            RawScore::Number(number) => Some(number),
            RawScore::Grouped(number) if has_fractions => Some(number),
            RawScore::Grouped(number) => has_wholes.then_some(1000.0 * number),
            _ => None,
        });
        let numbers: Vec<f64> = numbers.filter(|&number| number != 0.0).collect();
        let mut all: Vec<f64> = numbers.iter().map(|number| number.abs()).collect();
        all.sort_by(f64::total_cmp);
        Self {
            median: all.get(all.len().saturating_sub(1) / 2).copied().unwrap_or(0.0),
            largest: all.last().copied().unwrap_or(0.0),
            has_negatives: numbers.iter().any(|&number| number < 0.0),
            has_fractions,
            all,
        }
    }

    /// Scores in pawns would not leap from 1 to 20.
    fn are_values_but_for_strays(&self) -> bool {
        self.largest <= 1.0
            || self.has_fractions
                && self.median <= 1.0
                && self.all.iter().all(|size| !(1.0001..20.0).contains(size))
    }

    fn unit(&self, is_called_value: bool, sample: &[(RawScore, Chess)]) -> Option<Unit> {
        let is_number = |raw: &RawScore| matches!(raw, RawScore::Number(_) | RawScore::Grouped(_));
        let numbered = || sample.iter().filter(|(raw, _)| is_number(raw));
        if self.all.is_empty() {
            return numbered()
                .all(|(raw, _)| *raw == RawScore::Number(0.0))
                .then_some(Unit::Cp)
                .filter(|_| sample.len() < 100);
        }
        let could_be_percent = !self.has_negatives
            && self.largest <= 100.0
            && self.all.len() >= 20
            && self.median > 15.0;
        if self.largest <= 1.0 {
            // In pawns, a position with a piece to spare would score more than 1.
            let is_bounded = is_called_value
                || numbered()
                    .filter(|(_, position)| material_lead(position).abs() >= 500)
                    .nth(2)
                    .is_some();
            (is_bounded && self.has_negatives && self.has_fractions).then_some(Unit::Value)
        } else if self.has_fractions && self.median < 12.0 {
            Some(Unit::Pawns)
        } else {
            let least = if self.has_fractions { 30.0 } else { 12.0 };
            (!could_be_percent
                && (self.median >= least || self.largest >= 300.0 && !self.has_fractions))
                .then_some(Unit::Cp)
        }
    }
}
