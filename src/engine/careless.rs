//! A player that makes a share of its moves at random: the rungs between random play and level 0.

use anyhow::Result;

use super::{Answer, Player, Turn};
use crate::chess::Clock;
use crate::support::random::fraction;

pub struct CarelessPlayer {
    pub player: Box<dyn Player>,
    pub random_share: f64,
}

impl CarelessPlayer {
    fn is_careful(&self, turn: &Turn) -> bool {
        fraction([turn.seed(), 1]) >= self.random_share
    }
}

impl Player for CarelessPlayer {
    fn name(&self) -> String {
        format!("{}, {:.0}% random", self.player.name(), 100.0 * self.random_share)
    }

    fn capacity(&self) -> usize {
        self.player.capacity()
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let careful: Vec<Turn> =
            turns.iter().copied().filter(|turn| self.is_careful(turn)).collect();
        let mut answers = self.player.choose(&careful)?.into_iter();
        let answer = |turn: &Turn| {
            let considered = self.is_careful(turn).then(|| answers.next()).flatten();
            considered.unwrap_or_else(|| Answer::Move(turn.random_move()))
        };
        Ok(turns.iter().map(answer).collect())
    }

    fn prepare(&mut self, id: u64) -> Result<()> {
        self.player.prepare(id)
    }

    fn choose_in_time(&mut self, turn: Turn, clock: &Clock) -> Result<Answer> {
        match self.is_careful(&turn) {
            true => self.player.choose_in_time(turn, clock),
            false => Ok(Answer::Move(turn.random_move())),
        }
    }

    fn fingerprint(&self) -> Option<u64> {
        self.player.fingerprint()
    }

    fn forget(&mut self, id: u64) {
        self.player.forget(id);
    }
}
