//! The learner's earlier selves: the start, a pool of checkpoints, and the best, which it must beat.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::rollout::Openings;
use crate::arena::{Rating, Results, play_games};
use crate::engine::{Evaluator, NeuralPlayer, SearchOptions};
use crate::model::{BEST, Checkpoint, Figures};
use crate::ops::Compute;
use crate::support::random::hash;
use crate::train::run::Run;
use crate::train::run_folder::PROMOTED;

pub const START: &str = "start";
const POOL: &str = "pool";

pub struct League<'a> {
    pub compute: &'a Compute,
    pub pool_size: usize,
}

impl League<'_> {
    pub fn player(&self, checkpoint: Checkpoint, options: SearchOptions) -> Result<NeuralPlayer> {
        Ok(NeuralPlayer::new("", Evaluator::new(checkpoint, self.compute)?.repeatable(), options))
    }

    pub fn stored(&self, run: &Run, name: &str, options: SearchOptions) -> Result<NeuralPlayer> {
        self.player(Checkpoint::from_folder(&run.folder.checkpoint(name))?, options)
    }

    /// The pool's checkpoints, the latest first, and then those that have left it.
    fn pool(run: &Run) -> impl Iterator<Item = String> {
        run.state.history.iter().rev().map(|record| format!("{POOL}/{}", record.step))
    }

    pub fn rival(&self, run: &Run, seed: u64, options: SearchOptions) -> Result<NeuralPlayer> {
        let pool: Vec<_> = Self::pool(run)
            .take(self.pool_size)
            .filter(|name| run.folder.checkpoint(name).exists())
            .collect();
        let chosen = pool.get(hash([seed]) as usize % pool.len().max(1));
        self.stored(run, chosen.map_or(START, |name| name), options)
    }

    /// Where the present step's checkpoint joins the pool.
    pub fn seat(run: &Run) -> PathBuf {
        run.folder.checkpoint(&format!("{POOL}/{}", run.state.step))
    }

    pub fn prune(&self, run: &Run) -> Result<()> {
        let left = Self::pool(run).skip(self.pool_size).map(|name| run.folder.checkpoint(&name));
        Ok(left.filter(|folder| folder.exists()).try_for_each(std::fs::remove_dir_all)?)
    }

    /// Matches in one pass at a temperature of 0, against the best and the start. A checkpoint is
    /// promoted if it leads the best by more than a standard error, and is ahead of the start.
    pub fn judge(
        &self,
        run: &Run,
        challenger: Checkpoint,
        openings: &Openings,
        (games, seed): (u64, u64),
    ) -> Result<Figures> {
        let mut challenger = self.player(challenger, SearchOptions::default())?;
        let mut against = |name: &str| {
            let (mut other, mut results) =
                (self.stored(run, name, SearchOptions::default())?, Results::default());
            let mut seen = HashSet::new();
            let fixtures = (0..games).map(|number| openings.fixture(seed, number, [0, 1]));
            play_games(&mut [&mut challenger, &mut other], fixtures, |finished| {
                let side = finished.fixture.first_players_side();
                // A game that is played again move for move is no more evidence.
                if seen.insert((side, finished.fixture.game.id())) {
                    results.count(finished.ending, side);
                }
                Ok(())
            })?;
            anyhow::Ok(results)
        };
        let start = against(START)?;
        let best = if run.state.best_step() == Some(0) { start } else { against(BEST)? };
        let is_promoted = best.is_a_clear_lead() && start.wins > start.losses;
        // One more draw gives a clean sweep a rating.
        let elo =
            Rating::fit(&[(0.0, Results::new(start.wins, start.draws + 1, start.losses))]).elo;
        let figures = [
            ("elo", elo),
            ("score_against_the_best", best.score()),
            (PROMOTED, Some(is_promoted.into())),
        ];
        Ok(figures
            .into_iter()
            .filter_map(|(name, figure)| Some((name.to_owned(), figure?)))
            .collect())
    }
}
