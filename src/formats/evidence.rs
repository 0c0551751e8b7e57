//! Whose side scores are from, by comparing Black's with something else that is known.

use super::Side;

/// Cases that speak for each side, indexed by [`Side`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Votes([u32; 2]);

impl Votes {
    /// Counts a position with Black to move, if both its `score` as written and an independent
    /// `opinion` for Black are at least `least` centipawns from level.
    pub fn add(&mut self, score: i32, opinion: i32, least: i32) {
        if score.abs().min(opinion.abs()) >= least {
            let side = if score.signum() == opinion.signum() { Side::Mover } else { Side::White };
            self.0[side as usize] += 1;
        }
    }

    /// The side that is at least `lead` votes ahead, with at least `times` those of the other.
    pub fn winner(self, lead: u32, times: u32) -> Option<Side> {
        let wins = |&side: &Side| {
            let (own, other) = (self.0[side as usize], self.0[1 - side as usize]);
            own >= other + lead && own >= other * times
        };
        [Side::White, Side::Mover].into_iter().find(wins)
    }

    /// The side that is ahead by more than chance allows, or has every vote of at least two.
    pub fn clear_winner(self) -> Option<Side> {
        let total = self.total();
        self.winner(total.max(2), 1).or(self.winner((4 * total).isqrt() + 1, 2))
    }

    pub fn total(self) -> u32 {
        self.0.iter().sum()
    }
}
