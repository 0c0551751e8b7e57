//! ChessFormer's search: the likeliest lines, averaged by their probability and blended with the policy.

use shakmaty::Move;

use super::oracle::{Oracle, Outcome};
use super::{Findings, Line};
use crate::engine::Evaluation;

const DEPTH: usize = 2;
const TOP_K: usize = 8;
const DECAY: f64 = 0.6;
/// Bounds a beam that was asked to be both wide and deep.
const MOST_LEAVES: usize = 1 << 16;
const MOST_PLIES: usize = 64;

/// The end of a line.
#[derive(Clone)]
struct Leaf {
    moves: Vec<Move>,
    probability: f32,
    /// Its value is for the side to move at the leaf. Its policy is empty where the line has ended.
    evaluation: Evaluation,
}

/// A ply that the budget cannot pay for in full is left out.
pub async fn search(oracle: &Oracle<'_>, root: &Evaluation) -> Option<Findings> {
    let options = oracle.task.options;
    let width = |ply: usize| {
        let decayed =
            options.top_k.unwrap_or(TOP_K) as f64 * options.decay.unwrap_or(DECAY).powi(ply as i32);
        (decayed as usize).max(1)
    };
    let mut leaves = vec![Leaf { moves: Vec::new(), probability: 1.0, evaluation: root.clone() }];
    let (deepest, mut depth) = (options.depth.unwrap_or(DEPTH).min(MOST_PLIES), 0);
    while depth < deepest && leaves.len() * width(depth).min(256) <= MOST_LEAVES {
        let Some(deeper) = deepen(oracle, &leaves, width(depth), depth + 1 == deepest).await else {
            break;
        };
        (leaves, depth) = (deeper, depth + 1);
    }
    (depth > 0).then(|| oracle.findings(blend(root, &leaves), depth))
}

async fn deepen(
    oracle: &Oracle<'_>,
    leaves: &[Leaf],
    width: usize,
    is_last: bool,
) -> Option<Vec<Leaf>> {
    let mut game = oracle.task.turn.game.clone();
    let (mut deeper, mut open, mut questions) = (Vec::new(), Vec::new(), Vec::new());
    for leaf in leaves {
        let likeliest = &leaf.evaluation.policy[..width.min(leaf.evaluation.policy.len())];
        let total: f32 = likeliest.iter().map(|(_, share)| share).sum();
        deeper.extend(likeliest.is_empty().then(|| leaf.clone()));
        leaf.moves.iter().for_each(|&legal| game.play(legal));
        for &(legal, share) in likeliest {
            let next = game.situation_after(game.moves().len(), legal);
            let outcome = oracle.outcome(&next);
            if outcome.is_none() {
                open.push(deeper.len());
                questions.push(next);
            }
            let value = if outcome == Some(Outcome::Mated) { -1.0 } else { 0.0 };
            deeper.push(Leaf {
                moves: [&leaf.moves[..], &[legal]].concat(),
                // Each first move is averaged on its own, so its own probability is left out.
                probability: if leaf.moves.is_empty() {
                    1.0
                } else {
                    leaf.probability * share / total
                },
                evaluation: Evaluation { policy: Vec::new(), value },
            });
        }
        leaf.moves.iter().for_each(|_| _ = game.undo());
    }
    let answers = match is_last {
        true => oracle
            .values(questions)
            .await?
            .into_iter()
            .map(|value| Evaluation { policy: Vec::new(), value })
            .collect(),
        false => oracle.evaluate(questions).await?,
    };
    open.into_iter().zip(answers).for_each(|(at, evaluation)| deeper[at].evaluation = evaluation);
    Some(deeper)
}

/// The surer the policy is, the more it counts. The values are first given the spread of the logits.
fn blend(root: &Evaluation, leaves: &[Leaf]) -> Vec<Line> {
    let entropy: f32 = root.policy.iter().map(|(_, share)| -share * share.ln()).sum();
    let confidence = (1.0 - entropy / (root.policy.len().max(2) as f32).ln()).clamp(0.0, 1.0);
    let for_root =
        |leaf: &Leaf| leaf.evaluation.value * if leaf.moves.len() % 2 == 1 { -1.0 } else { 1.0 };
    let groups = leaves.chunk_by(|a, b| a.moves[0] == b.moves[0]).zip(&root.policy);
    let mut lines: Vec<Line> = groups
        .map(|(group, (_, share))| {
            let value = group.iter().map(|leaf| leaf.probability * for_root(leaf)).sum();
            Line::new(group[0].moves.clone(), value, share.ln())
        })
        .collect();
    let moments = |of: fn(&Line) -> f32| {
        let mean = lines.iter().map(of).sum::<f32>() / lines.len() as f32;
        (mean, lines.iter().map(|line| (of(line) - mean).powi(2)).sum::<f32>().sqrt())
    };
    let ((mean, spread), (_, logit_spread)) =
        (moments(|line| line.value), moments(|line| line.preference));
    for line in &mut lines {
        let searched = (line.value - mean) * logit_spread / (spread + 1e-6);
        line.preference = confidence * line.preference + (1.0 - confidence) * searched;
    }
    lines
}

#[cfg(test)]
mod tests {
    use shakmaty::{Chess, Position};

    use super::*;

    #[test]
    fn an_unsure_policy_gives_way_to_the_average_of_the_leaves() {
        let moves = Chess::default().legal_moves();
        let leaf = |first: usize, probability, value| Leaf {
            moves: vec![moves[first], moves[9]],
            probability,
            evaluation: Evaluation { policy: Vec::new(), value },
        };
        let leaves = [leaf(0, 0.75, -0.4), leaf(0, 0.25, 0.8), leaf(1, 1.0, 0.3)];
        for (likeliest, prefers_the_first) in [(0.6, false), (0.95, true)] {
            let policy = vec![(moves[0], likeliest), (moves[1], 1.0 - likeliest)];
            let lines = blend(&Evaluation { policy, value: 0.0 }, &leaves);
            assert!((lines[0].value + 0.1).abs() < 1e-6 && lines[1].value == 0.3);
            assert_eq!(lines[0].preference > lines[1].preference, prefers_the_first);
        }
    }
}
