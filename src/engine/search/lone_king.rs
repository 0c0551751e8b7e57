//! Mating a lone king. A network's value is flat once the win is certain, and gives a search
//! nothing to climb, so the classic evaluation takes over.

use shakmaty::Position;

use super::negamax::{self, Settings};
use super::oracle::Oracle;
use super::{Findings, Task, mcts};
use crate::engine::{SearchOptions, classic};

/// About how many classic evaluations take the time of one by a small network.
const NODES_PER_EVALUATION: usize = 100;

/// `None` unless the mover has a rook or a queen against nothing.
pub async fn search(network: &Oracle<'_>) -> Option<Findings> {
    let Task { turn, options, .. } = network.task;
    let position = turn.game.position();
    let has_major = (position.us() & position.board().rooks_and_queens()).any();
    if options.raw || position.them().count() > 1 || !has_major {
        return None;
    }
    let oracle = Oracle::new(Task { options: SearchOptions::default(), ..network.task }, None);
    let evaluations = options.nodes.filter(|_| options.depth.is_none()).unwrap_or(mcts::NODES);
    oracle.set_budget(evaluations.saturating_mul(NODES_PER_EVALUATION));
    let root = network.task.narrowed(classic::first_glance(position));
    let settings = Settings { depth: usize::MAX, width: usize::MAX, bias: &|_, _| 0.0 };
    let Findings { lines, depth, .. } = negamax::search(&oracle, &root, settings).await?;
    Some(network.findings(lines, depth))
}
