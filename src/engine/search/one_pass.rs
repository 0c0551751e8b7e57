//! The search that is none: the policy of one pass, steered away from draws.

use shakmaty::{Move, Position};

use super::Line;
use crate::chess::{Game, Situation};
use crate::engine::{Evaluation, SearchOptions};

/// The value from which a draw is a loss of something.
const AHEAD: f32 = 0.1;
/// The policy that a move needs for it to be played instead of a repetition. The network's dislike
/// of the rest usually has a reason.
const PLAUSIBLE: f32 = 0.01;
/// From this half-move clock on, each half-move adds to the logits of captures and pawn moves.
const HURRY_FROM: u32 = 50;
const HURRY_PER_PLY: f32 = 0.1;

pub fn lines(game: &Game, root: &Evaluation, options: &SearchOptions) -> Vec<Line> {
    let mut policy = root.policy.clone();
    let mut hurry = 0.0;
    if !options.raw && root.value > AHEAD {
        // By each move: whether it is as good as a draw, and whether it repeats.
        let judge = |(legal, probability)| {
            let next = game.situation_after(game.moves().len(), legal);
            (legal, probability, [is_as_good_as_drawn(&next), next.repetitions > 1])
        };
        let mut judged: Vec<_> = policy.into_iter().map(judge).collect();
        for (fault, least) in [0.0, PLAUSIBLE].into_iter().enumerate() {
            // Moves with a fault are dropped, if the likeliest other has enough of the policy.
            let likeliest = judged.iter().find(|(_, _, faults)| !faults[fault]);
            if likeliest.is_some_and(|&(_, probability, _)| probability >= least) {
                judged.retain(|(_, _, faults)| !faults[fault]);
            }
        }
        policy = judged.into_iter().map(|(legal, probability, _)| (legal, probability)).collect();
        hurry = HURRY_PER_PLY
            * game.position().halfmoves().clamp(HURRY_FROM, 100).abs_diff(HURRY_FROM) as f32;
    }
    let line = |(legal, probability): (Move, f32)| {
        Line::new(
            vec![legal],
            root.value,
            probability.ln() + if legal.is_zeroing() { hurry } else { 0.0 },
        )
    };
    policy.into_iter().take(options.top_k.unwrap_or(usize::MAX)).map(line).collect()
}

/// Whether the situation after a move is a draw, or the opponent's next move is the fiftieth.
fn is_as_good_as_drawn(next: &Situation) -> bool {
    next.ending().map_or(next.position.halfmoves() >= 99, |ending| ending.winner().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{parse_fen, parse_move, san};

    fn first_choice(game: &Game, policy: &[(&str, f32)], value: f32, raw: bool) -> String {
        let policy =
            policy.iter().map(|&(text, share)| (parse_move(game.position(), text).unwrap(), share));
        let root = Evaluation { policy: policy.collect(), value };
        let lines = lines(game, &root, &SearchOptions { raw, ..Default::default() });
        let best = lines.iter().max_by(|a, b| a.preference.total_cmp(&b.preference)).unwrap();
        san(game.position(), best.moves[0])
    }

    #[test]
    fn a_side_that_is_ahead_neither_repeats_nor_stalemates() {
        let mut game = Game::new(parse_fen("7k/8/6K1/8/8/8/8/5Q2 w - -").unwrap().position);
        let shuffle = |game: &mut Game| {
            for text in ["Qf2", "Kg8", "Qf1", "Kh8"] {
                game.play(parse_move(game.position(), text).unwrap());
            }
        };
        shuffle(&mut game);
        let open = [("Qf2", 0.5), ("Qf7", 0.4), ("Qf8", 0.1)];
        assert_eq!(first_choice(&game, &open, 0.9, false), "Qf8#");
        assert_eq!(first_choice(&game, &open, 0.9, true), "Qf2");
        assert_eq!(first_choice(&game, &open, -0.5, false), "Qf2");
        // A first repetition is better than a move that the network hates, and a draw is not.
        let certain = [("Qf7", 0.6), ("Qf2", 0.399), ("Qf8", 0.001)];
        assert_eq!(first_choice(&game, &certain, 0.9, false), "Qf2");
        shuffle(&mut game);
        assert_eq!(first_choice(&game, &certain, 0.9, false), "Qf8#");
    }

    #[test]
    fn a_side_that_is_ahead_does_not_run_out_the_fifty_moves() {
        for (clock, share, expected) in
            [(40, 0.1, "Kd2"), (80, 0.1, "a3"), (96, 1e-6, "Kd2"), (98, 1e-6, "a3")]
        {
            let game = Game::new(
                parse_fen(&format!("7k/8/8/8/8/8/P7/1R2K3 w - - {clock} 90")).unwrap().position,
            );
            assert_eq!(first_choice(&game, &[("Kd2", 0.8), ("a3", share)], 0.9, false), expected);
        }
    }
}
