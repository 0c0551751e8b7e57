//! An engine's opinion of a position, and the curves that models read it through.

/// What a mate counts as where centipawns are needed.
const MATE_CP: i32 = 10_000;

/// A score from the mover's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Score {
    Cp(i32),
    /// Moves until mate: positive when the mover gives it.
    Mate(i32),
}

impl Score {
    /// The same score from the other side.
    pub fn negated(self) -> Self {
        match self {
            Self::Cp(cp) => Self::Cp(cp.saturating_neg()),
            Self::Mate(moves) => Self::Mate(moves.saturating_neg()),
        }
    }

    pub fn centipawns(self) -> i32 {
        match self {
            Self::Cp(cp) => cp.clamp(-MATE_CP, MATE_CP),
            Self::Mate(1..) => MATE_CP,
            Self::Mate(_) => -MATE_CP,
        }
    }

    /// The mover's expected result from 0 to 1, on the curve that Lichess fitted to its games.
    pub fn win_probability(self) -> f32 {
        self.logistic(0.003_682_08)
    }

    /// A logistic curve over centipawns.
    pub fn logistic(self, slope: f32) -> f32 {
        1.0 / (1.0 + (-slope * self.centipawns() as f32).exp())
    }
}
