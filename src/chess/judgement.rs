//! The words in which moves are judged: a class by what a move gives away, and the phase of a game.

use serde::Serialize;
use shakmaty::{Chess, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MoveClass {
    Best,
    Excellent,
    Good,
    Inaccuracy,
    Mistake,
    Blunder,
}

impl MoveClass {
    pub const ALL: [Self; 6] =
        [Self::Best, Self::Excellent, Self::Good, Self::Inaccuracy, Self::Mistake, Self::Blunder];

    /// By the expected score, from 0 to 1, that a move gives away.
    pub fn of(loss: f32) -> Self {
        // The difference of two rounded probabilities must not fall on the wrong side of a limit.
        const ROUNDING: f32 = 1e-6;
        Self::ALL[[0.0, 0.02, 0.05, 0.10, 0.20].partition_point(|&limit| loss > limit + ROUNDING)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Opening,
    Middlegame,
    Endgame,
}

impl Phase {
    /// Mainly by how many pieces other than kings and pawns are left.
    pub fn of(position: &Chess) -> Self {
        let board = position.board();
        let pieces = board.occupied() & !board.pawns() & !board.kings();
        match pieces.count() {
            ..=6 => Self::Endgame,
            13.. if position.fullmoves().get() <= 15 => Self::Opening,
            _ => Self::Middlegame,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MoveClass::{self, *};

    #[test]
    fn a_limit_belongs_to_the_better_class() {
        let losses = [0.0, 0.001, 0.52 - 0.5, 0.021, 0.1, 0.2, 0.21];
        assert_eq!(
            losses.map(MoveClass::of),
            [Best, Excellent, Excellent, Good, Inaccuracy, Mistake, Blunder]
        );
    }
}
