//! One ply deep: the value of the position after every legal move.

use anyhow::Result;
use shakmaty::{Move, Position};

use super::{Evaluation, Evaluator, SearchOptions};
use crate::chess::{Game, Situation};

/// How much value a factor of `e` in the policy is worth. The policy then decides among moves that
/// the value cannot tell apart, as in a won ending.
const VALUE_OF_POLICY: f32 = 0.1;
/// Above anything that the network can say.
const VALUE_OF_MATE: f32 = 100.0;

/// For each game, a preference for each searched move, on the scale of a logit.
pub fn preferences(
    evaluator: &Evaluator,
    games: &[&Game],
    roots: &[Evaluation],
    options: &SearchOptions,
) -> Result<Vec<Vec<(Move, f32)>>> {
    // The root took one evaluation. The rest go to the likeliest moves.
    let budget = options.nodes.map_or(usize::MAX, |nodes| nodes.saturating_sub(1));
    let mut children: Vec<Situation> = Vec::new();
    let mut searched: Vec<Vec<(Move, f32, Option<f32>)>> = Vec::new();
    for (game, root) in games.iter().zip(roots) {
        let (first_child, mut moves) = (children.len(), Vec::new());
        for (rank, &(legal, probability)) in root.policy.iter().enumerate() {
            let next = game.situation_after(game.moves().len(), legal);
            let known = match next.ending() {
                Some(ending) => Some(VALUE_OF_MATE * ending.value_for(game.position().turn())),
                None if !options.raw && next.repetitions > 1 => Some(0.0),
                None if children.len() - first_child < budget => None,
                None if rank == 0 => Some(root.value),
                None => continue,
            };
            children.extend(known.is_none().then_some(next));
            moves.push((legal, probability, known));
        }
        searched.push(moves);
    }
    let mut replies = evaluator.evaluate(&children.iter().collect::<Vec<_>>())?.into_iter();
    let mut prefer = |(legal, probability, known): (Move, f32, Option<f32>)| {
        let value =
            known.unwrap_or_else(|| -replies.next().expect("every child was evaluated").value);
        (legal, value / VALUE_OF_POLICY + probability.ln())
    };
    Ok(searched.into_iter().map(|moves| moves.into_iter().map(&mut prefer).collect()).collect())
}
