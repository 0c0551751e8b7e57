//! The search that is none: the policy of one pass.

use shakmaty::Move;

use super::Evaluation;
use crate::chess::{Game, Situation};

/// The value from which a draw is a loss of something.
const AHEAD: f32 = 0.1;
/// The policy that a move needs for it to be played instead of a draw. The network's dislike of
/// the rest usually has a reason.
const PLAUSIBLE: f32 = 0.01;

/// The logarithm of each move's probability, without the moves that give a lead away for a draw.
pub fn preferences(game: &Game, root: &Evaluation, steers: bool) -> Vec<(Move, f32)> {
    let mut policy = root.policy.clone();
    if steers && root.value > AHEAD {
        policy.retain(|&(legal, _)| {
            !heads_for_a_draw(&game.situation_after(game.moves().len(), legal))
        });
        if policy.first().is_none_or(|&(_, likeliest)| likeliest < PLAUSIBLE) {
            policy.clone_from(&root.policy);
        }
    }
    policy.into_iter().map(|(legal, probability)| (legal, probability.ln())).collect()
}

/// Whether the situation after a move is a draw, or one that the game has already had.
fn heads_for_a_draw(next: &Situation) -> bool {
    next.ending().map_or(next.repetitions > 1, |ending| ending.winner().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{parse_fen, parse_move, san};

    #[test]
    fn a_side_that_is_ahead_neither_repeats_nor_stalemates() {
        let mut game = Game::new(parse_fen("7k/8/6K1/8/8/8/8/5Q2 w - -").unwrap().position);
        for text in ["Qf2", "Kg8", "Qf1", "Kh8"] {
            game.play(parse_move(game.position(), text).unwrap());
        }
        let first_choice = |policy: [f32; 3], value: f32, steers: bool| {
            let moves =
                ["Qf2", "Qf7", "Qf8"].map(|text| parse_move(game.position(), text).unwrap());
            let root = Evaluation { policy: moves.into_iter().zip(policy).collect(), value };
            san(game.position(), preferences(&game, &root, steers)[0].0)
        };
        assert_eq!(first_choice([0.5, 0.4, 0.1], 0.9, true), "Qf8#");
        assert_eq!(first_choice([0.5, 0.4, 0.1], 0.9, false), "Qf2");
        assert_eq!(first_choice([0.5, 0.4, 0.1], -0.5, true), "Qf2");
        assert_eq!(first_choice([0.6, 0.399, 0.001], 0.9, true), "Qf2");
    }
}
