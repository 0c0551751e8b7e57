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
    /// The slope of the logistic curve that Lichess fitted to its games.
    pub const SLOPE: f32 = 0.003_682_08;
    /// The slope of ChessFormer's curve, on which its data set is scored too.
    pub const CHESSFORMER_SLOPE: f32 = 0.004;

    /// The centipawns that give `value`, from -1 to 1, on a logistic curve.
    pub fn of_value(value: f64, slope: f32) -> Self {
        let cp = 2.0 * value.clamp(-1.0, 1.0).atanh() / f64::from(slope);
        Self::Cp((cp.round() as i32).clamp(-MATE_CP, MATE_CP))
    }

    /// A mate so many half-moves away: positive when the mover gives it.
    pub fn mate_in_plies(plies: i32) -> Self {
        Self::Mate(plies / 2 + plies % 2)
    }

    /// Orders scores, the better higher: a short mate above a long one above any centipawns.
    pub fn rank(self) -> i64 {
        match self {
            Self::Cp(cp) => cp.into(),
            Self::Mate(moves @ 1..) => i64::MAX - i64::from(moves),
            Self::Mate(moves) => i64::MIN - i64::from(moves),
        }
    }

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

    /// The mover's expected result from 0 to 1, on Lichess's curve.
    pub fn win_probability(self) -> f32 {
        self.logistic(Self::SLOPE)
    }

    /// A logistic curve over centipawns.
    pub fn logistic(self, slope: f32) -> f32 {
        1.0 / (1.0 + (-slope * self.centipawns() as f32).exp())
    }
}
