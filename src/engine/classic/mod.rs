//! The classic player: alpha-beta over a hand-written evaluation, with no network.

mod evaluation;
mod learning;

use std::path::PathBuf;

use anyhow::{Context, Result};
use shakmaty::{Color, Move};

pub(super) use evaluation::{first_glance, good_captures, value};
pub use learning::Learning;

use super::search::negamax::{self, Settings};
use super::search::{Oracle, run_together};
use super::{Answer, Level, Player, SearchOptions, Task, Turn};
use crate::chess::{Ending, Game};

/// Deeper than this, a move can take minutes.
pub const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub depth: usize,
    pub temperature: f64,
    /// The file that biases its moves, and that it adds to when it is told to learn.
    pub learning: Option<PathBuf>,
}

impl Options {
    pub fn at(level: Level) -> Self {
        let (depth, temperature) = match level {
            Level::Easy => (1, 1.5),
            Level::Medium => (2, 0.1),
            Level::Hard => (3, 0.1),
            Level::Max => (4, 0.1),
        };
        Self { depth, temperature, learning: None }
    }
}

pub struct ClassicPlayer {
    options: Options,
    learning: Option<Learning>,
}

impl ClassicPlayer {
    pub fn open(options: Options) -> Result<Self> {
        Ok(Self { learning: options.learning.as_deref().map(Learning::read).transpose()?, options })
    }

    pub fn learning(&self) -> Option<&Learning> {
        self.learning.as_ref()
    }

    async fn answer(&self, oracle: &Oracle<'_>) -> Result<Answer> {
        let (turn, position) = (oracle.task.turn, oracle.task.turn.game.position());
        let bias = |legal: Move, _| {
            self.learning.as_ref().map_or(0.0, |learned| learned.bias(position, legal))
        };
        let settings = Settings { depth: self.options.depth, width: usize::MAX, bias: &bias };
        let found = negamax::search(oracle, &first_glance(position), settings).await;
        Ok(Answer::Move(
            found.context("the search found no move")?.choose(self.options.temperature, turn)?,
        ))
    }
}

impl Player for ClassicPlayer {
    fn name(&self) -> String {
        let Options { depth, temperature, .. } = self.options;
        let randomness = (temperature > 0.0).then(|| format!(", temperature {temperature}"));
        format!("classic (depth {depth}{})", randomness.unwrap_or_default())
    }

    fn capacity(&self) -> usize {
        16 * rayon::current_num_threads()
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let options = SearchOptions { temperature: self.options.temperature, ..Default::default() };
        let oracles: Vec<_> =
            turns.iter().map(|&turn| Oracle::new(Task::new(turn, options), None)).collect();
        let searches = oracles.iter().map(|oracle| (self.answer(oracle), &oracle.mailbox));
        run_together(None, searches)?.into_iter().collect()
    }

    fn learn(&mut self, games: &[(&Game, Ending)], sides: &[Color]) -> Result<()> {
        let add = |learning: &mut Learning| {
            games.iter().for_each(|&(game, ending)| learning.add(game, ending, sides))
        };
        self.learning =
            self.options.learning.as_deref().map(|path| Learning::update(path, add)).transpose()?;
        Ok(())
    }
}
