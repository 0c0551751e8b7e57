//! Everything that can choose a move. It knows nothing of UCI or of terminals.

mod careless;
pub mod classic;
mod doubt;
mod evaluator;
mod external;
mod neural;
mod options;
mod search;
mod spec;
mod tablebase;
mod teacher;

use std::sync::Arc;

use anyhow::Result;
use rand::seq::IndexedRandom;
use shakmaty::{Color, Move, Position};

pub use doubt::doubted;
pub use evaluator::{Evaluation, Evaluator};
pub use neural::{NeuralPlayer, Opinion, PATIENCE};
pub use options::{Choices, Level, Search, SearchOptions, parse_temperature};
pub use search::{Findings, Line, Task, Watcher};
pub use spec::{LADDER_NODES, PlayerSpec, Resources, Strength};
pub use tablebase::Tablebase;
pub use teacher::NetworkTeacher;

use crate::chess::{Clock, Ending, Game};
use crate::support::random::generator;

/// A game in which a player is to move. It has a legal move.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub game: &'a Game,
    /// Tells the game from all others, and seeds whatever is random in it.
    pub id: u64,
}

impl Turn<'_> {
    pub fn seed(&self) -> u64 {
        crate::support::random::hash([self.id, self.game.moves().len() as u64])
    }

    /// A legal move drawn at random, the same whenever this turn comes.
    pub fn random_move(&self) -> Move {
        *self
            .game
            .position()
            .legal_moves()
            .choose(&mut generator([self.seed()]))
            .expect("a turn has a legal move")
    }
}

#[derive(Debug)]
pub enum Answer {
    Move(Move),
    /// The player named something that is not a legal move.
    Illegal,
    /// The player crashed or hung in this game.
    Failed(anyhow::Error),
}

pub trait Player: Send {
    /// What reports and PGN call it, with its settings.
    fn name(&self) -> String;

    /// How many games it should have in progress at once.
    fn capacity(&self) -> usize;

    /// An answer for each turn.
    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>>;

    /// Lets it get ready for a game before its clock starts.
    fn prepare(&mut self, _id: u64) -> Result<()> {
        Ok(())
    }

    /// An answer for a turn on the clock. A player of fixed effort takes no notice of that.
    fn choose_in_time(&mut self, turn: Turn, _clock: &Clock) -> Result<Answer> {
        Ok(self.choose(&[turn])?.remove(0))
    }

    /// Changes whenever its weights do, if it has any.
    fn fingerprint(&self) -> Option<u64> {
        self.network().map(|network| network.fingerprint)
    }

    /// Tells it that a game is over.
    fn forget(&mut self, _id: u64) {}

    /// Shows it finished games in which it had `sides`. Only the classic player learns from them.
    fn learn(&mut self, _games: &[(&Game, Ending)], _sides: &[Color]) -> Result<()> {
        Ok(())
    }

    /// The network that it plays with, if it does.
    fn network(&self) -> Option<&Arc<Evaluator>> {
        None
    }
}

/// Plays any legal move.
pub struct RandomPlayer;

impl Player for RandomPlayer {
    fn name(&self) -> String {
        "random".into()
    }

    fn capacity(&self) -> usize {
        // No limit of its own, but every game in progress takes memory.
        256
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        Ok(turns.iter().map(|turn| Answer::Move(turn.random_move())).collect())
    }
}
