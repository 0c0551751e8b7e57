//! The searches. Each is an `async fn` that awaits its [`Oracle`], so that it reads as a search of
//! one position, while the evaluations of many games share a batch.

mod batching;
mod beam;
mod lone_king;
mod mcts;
pub(super) mod negamax;
mod one_pass;
mod oracle;
mod tree;
mod value;

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_transformers::generation::LogitsProcessor;
use shakmaty::{Chess, Move, Position};

pub(super) use batching::run_together;
pub(super) use oracle::Oracle;
pub(super) use tree::Tree;

use super::{Evaluation, Search, SearchOptions, Turn, classic};
use crate::chess::gives_mate;

/// A preference is a logit. This much value is worth a factor of `e` in it.
const VALUE_OF_A_LOGIT: f32 = 0.1;
/// The preference for giving mate now, less one for each half-move until then.
const MATE_PREFERENCE: f32 = 10_000.0;

/// One move to find.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub turn: Turn<'a>,
    pub options: SearchOptions,
    /// The legal moves to choose among, or none for all of them.
    pub only: &'a [Move],
    /// How many of the best moves should have a line of their own.
    pub lines: usize,
    pub watcher: Option<&'a dyn Watcher>,
}

impl<'a> Task<'a> {
    pub fn new(turn: Turn<'a>, options: SearchOptions) -> Self {
        Self { turn, options, only: &[], lines: 1, watcher: None }
    }

    /// `evaluation` with only the moves that may be chosen.
    fn narrowed(&self, mut evaluation: Evaluation) -> Evaluation {
        evaluation.policy.retain(|(legal, _)| self.only.is_empty() || self.only.contains(legal));
        evaluation
    }
}

/// Follows a search from outside, as a clock or a person does.
pub trait Watcher: Sync {
    /// Whether the search may go on to so many more evaluations.
    fn allows(&self, evaluations: usize) -> bool;

    /// Is shown the findings each time that the search has gone a step deeper.
    fn observe(&self, _findings: &Findings) {}
}

/// A move and the play that is expected after it.
#[derive(Clone, Debug)]
pub struct Line {
    pub moves: Vec<Move>,
    /// For the side that makes the first move, from -1 to 1.
    pub value: f32,
    /// Half-moves until a mate that the search has found: odd if that side gives it.
    mate_in: Option<u32>,
    /// The logit by which it is chosen.
    preference: f32,
}

impl Line {
    /// Moves until mate: positive if the side that makes the first move gives it.
    pub fn mate(&self) -> Option<i32> {
        self.mate_in.map(|plies| plies.div_ceil(2) as i32 * self.value as i32)
    }

    fn new(moves: Vec<Move>, value: f32, preference: f32) -> Self {
        Self { moves, value, mate_in: None, preference }
    }

    fn to_mate(moves: Vec<Move>, plies: u32) -> Self {
        let value = if plies % 2 == 1 { 1.0 } else { -1.0 };
        Self {
            moves,
            value,
            mate_in: Some(plies),
            preference: value * (MATE_PREFERENCE - plies as f32),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The best first.
    pub lines: Vec<Line>,
    pub depth: usize,
    /// The positions that were evaluated, whether or not the cache had them.
    pub nodes: usize,
}

impl Findings {
    /// The chance that each move has of being chosen at a temperature above 0.
    pub fn policy_at(&self, temperature: f32) -> Vec<(Move, f32)> {
        let (moves, preferences): (Vec<_>, _) =
            self.lines.iter().map(|line| (line.moves[0], line.preference / temperature)).unzip();
        Evaluation::of_logits(&moves, preferences, 0.0).policy
    }

    /// Draws a move by its preference, and puts its line first.
    pub(super) fn choose(&mut self, temperature: f64, turn: Turn) -> Result<Move> {
        // The lines are in order, and setting up a sampler costs as much as a layer of a network.
        if temperature > 0.0 {
            let logits =
                Tensor::from_iter(self.lines.iter().map(|line| line.preference), &Device::Cpu)?;
            let chosen =
                LogitsProcessor::new(turn.seed(), Some(temperature), None).sample(&logits)?;
            self.lines[..=chosen as usize].rotate_right(1);
        }
        Ok(self.lines[0].moves[0])
    }
}

fn mating_move(position: &Chess) -> Option<Move> {
    position.legal_moves().into_iter().find(|&legal| gives_mate(position, legal))
}

/// What the network says of the task's position, and what the search then finds. `tree` is what
/// earlier moves of the game have left.
pub(super) async fn search(oracle: &Oracle<'_>, tree: &mut Tree) -> (Evaluation, Findings) {
    let Task { turn: Turn { game, .. }, options, .. } = oracle.task;
    // With no time for even one pass of the network, the classic evaluation answers.
    let evaluation = oracle.root().await.unwrap_or_else(|| classic::first_glance(game.position()));
    let root = oracle.task.narrowed(evaluation.clone());
    let findings = match options.search {
        Search::None => None,
        Search::Value => value::search(oracle, &root).await,
        Search::Beam => beam::search(oracle, &root).await,
        Search::Negamax | Search::Mcts if let Some(found) = lone_king::search(oracle).await => {
            Some(found)
        }
        Search::Negamax => {
            negamax::search(oracle, &root, negamax::Settings::for_network(&options)).await
        }
        Search::Mcts => mcts::search(oracle, &root, tree).await,
    };
    let findings =
        findings.unwrap_or_else(|| oracle.findings(one_pass::lines(game, &root, &options), 1));
    (evaluation, findings)
}
