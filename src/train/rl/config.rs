//! The `rl` table of a config.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_GAMES: u64 = 100_000;

/// What the model learns from in its own games.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Their results, by the clipped objective.
    Ppo,
    /// The moves and values that its own search found.
    Search,
    /// Stockfish's labels of their positions.
    Stockfish,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RlConfig {
    pub mode: Mode,
    /// The games of one round, all in flight together.
    pub games: u64,
    /// The passes over a round's positions.
    pub epochs: u32,
    /// Games start from this file's openings, and otherwise from the initial position.
    pub book: Option<PathBuf>,
    /// The random half-moves that follow.
    pub random_plies: usize,
    /// After this many more, a game is cut off, and the value head says how it stands.
    pub max_plies: usize,
    /// The share of the games that are against an earlier checkpoint.
    pub pool_share: f64,
    /// How many of the last checkpoints are kept for that.
    pub pool_size: usize,
    /// The discount, and GAE's lambda, for each half-move.
    pub gamma: f64,
    pub lambda: f64,
    pub clip: f64,
    /// A round's passes end once the policy is this far from the one that played. 0 is never.
    pub target_kl: f64,
    pub value_weight: f64,
    pub entropy_weight: f64,
    /// The weight of the KL divergence from the starting model.
    pub anchor_weight: f64,
    /// The first rounds, in which only the value is learned.
    pub value_warmup: u64,
    /// With `--data`, the labels that join each step, as a multiple of its own positions.
    pub replay: f64,
    /// The evaluations for one move, in the search mode.
    pub nodes: usize,
    /// The teacher's depth, and the share of the positions that it labels, in the Stockfish mode.
    pub depth: u32,
    pub sample: f64,
    /// The games that a checkpoint plays against the best so far, and against the start.
    pub match_games: u64,
}

impl Default for RlConfig {
    fn default() -> Self {
        Self {
            mode: Mode::Ppo,
            games: 256,
            epochs: 1,
            book: None,
            random_plies: 4,
            max_plies: 300,
            pool_share: 0.2,
            pool_size: 8,
            gamma: 0.997,
            lambda: 0.7,
            clip: 0.2,
            target_kl: 0.05,
            value_weight: 1.0,
            entropy_weight: 0.01,
            anchor_weight: 0.05,
            value_warmup: 3,
            replay: 0.25,
            nodes: 16,
            depth: 6,
            sample: 0.25,
            match_games: 400,
        }
    }
}

impl RlConfig {
    pub fn check(&self) -> Result<()> {
        for (name, games) in [("games", self.games), ("match_games", self.match_games)] {
            ensure!((2..=MAX_GAMES).contains(&games), "rl.{name} must be from 2 to {MAX_GAMES}");
        }
        let Self { pool_share, gamma, lambda, clip, sample, .. } = *self;
        for (name, share) in [
            ("pool_share", pool_share),
            ("gamma", gamma),
            ("lambda", lambda),
            ("clip", clip),
            ("sample", sample),
        ] {
            ensure!((0.0..=1.0).contains(&share), "rl.{name} must be from 0 to 1");
        }
        for (name, weight) in [
            ("target_kl", self.target_kl),
            ("value_weight", self.value_weight),
            ("entropy_weight", self.entropy_weight),
            ("anchor_weight", self.anchor_weight),
            ("replay", self.replay),
        ] {
            ensure!((0.0..=100.0).contains(&weight), "rl.{name} must be from 0 to 100");
        }
        for (name, count) in [
            ("epochs", self.epochs as usize),
            ("max_plies", self.max_plies),
            ("pool_size", self.pool_size),
            ("nodes", self.nodes),
            ("depth", self.depth as usize),
        ] {
            ensure!((1..=100_000).contains(&count), "rl.{name} must be from 1 to 100000");
        }
        ensure!(self.random_plies <= 200, "rl.random_plies must be at most 200");
        ensure!(sample > 0.0, "rl.sample must be above 0");
        Ok(())
    }
}
