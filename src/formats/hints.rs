//! What a user may say about an input that leaves it in doubt.

use std::str::FromStr;

use anyhow::{Context, Result};
use shakmaty::Color;

use super::table::canonical_name;
use crate::chess::Score;

#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub columns: Vec<NamedColumn>,
    pub side: Option<Side>,
    pub unit: Option<Unit>,
    pub scores: ScoreUse,
}

/// What the reader's caller wants of the input's scores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScoreUse {
    /// Only the positions and moves matter.
    #[default]
    Ignored,
    /// Those that cannot be read are counted.
    Reported,
    /// So too, but a table whose scores are in doubt is an error.
    Required,
}

/// Whom a positive score favours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Side {
    White,
    /// The side to move
    Mover,
}

impl Side {
    /// A score of this kind, as the `mover` has it.
    pub(super) fn for_mover(self, score: Score, mover: Color) -> Score {
        if self == Self::White && mover.is_black() { score.negated() } else { score }
    }

    pub(super) fn words(self) -> &'static str {
        ["from White's side", "from the mover's side"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// Centipawns: 100 to a pawn
    Cp,
    Pawns,
    /// From -1 for a loss to 1 for a win
    Value,
    /// From 0 for a loss to 1 for a win
    Probability,
    /// From 0 for a loss to 100 for a win
    Percent,
}

impl Unit {
    /// `None` for a number outside the unit's range.
    pub(super) fn score(self, number: f64, slope: f32) -> Option<Score> {
        let value = match self {
            Self::Cp => return Some(Score::Cp(number.round() as i32)),
            Self::Pawns => return Self::Cp.score(100.0 * number, slope),
            Self::Value => number,
            Self::Probability => 2.0 * number - 1.0,
            Self::Percent => number / 50.0 - 1.0,
        };
        (value.abs() <= 1.0).then(|| Score::of_value(value, slope))
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Cp => "centipawns",
            Self::Pawns => "pawns",
            Self::Value => "a value from -1 to 1",
            Self::Probability => "a win probability from 0 to 1",
            Self::Percent => "a win probability from 0 to 100",
        }
    }
}

/// `ROLE=NAME`: the column `NAME` is read as if it were called `ROLE`.
#[derive(Clone, Debug)]
pub struct NamedColumn {
    pub(super) role: &'static str,
    pub(super) name: String,
}

impl FromStr for NamedColumn {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (role, name) =
            text.split_once('=').context("expected ROLE=NAME, as in moves=transcript")?;
        let role = canonical_name(role).context(
            "the roles are fen, move, line, moves, score, cp, pawns, win_prob, mate, depth, count, \
             rating, themes, white, black, white_elo, black_elo and time_control",
        )?;
        Ok(Self { role, name: name.trim().to_owned() })
    }
}
