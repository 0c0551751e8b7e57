//! One ply deep: the value of the position after every legal move.

use super::oracle::{Oracle, Outcome};
use super::{Findings, Line, VALUE_OF_A_LOGIT};
use crate::engine::Evaluation;

/// The policy is added to the value, and so decides among moves that the value cannot tell apart,
/// as in a won ending. A budget goes to the likeliest moves.
pub async fn search(oracle: &Oracle<'_>, root: &Evaluation) -> Option<Findings> {
    let (game, options) = (oracle.task.turn.game, oracle.task.options);
    let line = |(legal, probability): (_, f32), value| {
        Line::new(vec![legal], value, value / VALUE_OF_A_LOGIT + probability.ln())
    };
    // Ordering the moves by value has already paid for them.
    let room = if oracle.has_dear_policies() { usize::MAX } else { oracle.room() };
    let (mut lines, mut open, mut children) = (Vec::new(), Vec::new(), Vec::new());
    for &entry in root.policy.iter().take(options.top_k.unwrap_or(usize::MAX)) {
        let next = game.situation_after(game.moves().len(), entry.0);
        match oracle.outcome(&next) {
            Some(Outcome::Mated) => lines.push(Line::to_mate(vec![entry.0], 1)),
            Some(Outcome::Drawn) => lines.push(line(entry, 0.0)),
            None if children.len() < room => {
                open.push(entry);
                children.push(next);
            }
            // With no budget at all, a move is taken to keep the value that the position has.
            None if open.is_empty() => lines.push(line(entry, root.value)),
            None => {}
        }
    }
    let replies = oracle.values(children).await?;
    lines.extend(open.into_iter().zip(replies).map(|(entry, reply)| line(entry, -reply)));
    Some(oracle.findings(lines, 1))
}
