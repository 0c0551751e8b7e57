//! Generalised advantage estimation for a game of two sides.

/// What a game was worth to the side to move after `ply` half-moves.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub ply: usize,
    pub value: f32,
}

/// How much better each decision turned out than its estimate. The decisions are in order, and may
/// be those of one side or of both. `end` is the result, or the estimate where the game was cut off.
pub fn advantages(decisions: &[Estimate], end: Estimate, gamma: f32, lambda: f32) -> Vec<f32> {
    let (mut next, mut later_advantage) = (end, 0.0);
    let mut advantages = vec![0.0; decisions.len()];
    for (advantage, &decision) in advantages.iter_mut().zip(decisions).rev() {
        let plies = (next.ply - decision.ply) as i32;
        // What is good for one side is bad for the other, so the sign changes with each half-move.
        let carried = (-gamma).powi(plies);
        *advantage = carried * (next.value + lambda.powi(plies) * later_advantage) - decision.value;
        (next, later_advantage) = (decision, *advantage);
    }
    advantages
}

/// The mean and the variance.
pub fn moments(values: impl Iterator<Item = f32> + Clone) -> (f32, f32) {
    let count = values.clone().count().max(1) as f64;
    let mean = values.clone().map(f64::from).sum::<f64>() / count;
    let variance = values.map(|value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count;
    (mean as f32, variance as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(
        decisions: &[(usize, f32)],
        end: (usize, f32),
        [gamma, lambda]: [f32; 2],
        expected: &[f32],
    ) {
        let estimate = |&(ply, value): &(usize, f32)| Estimate { ply, value };
        let decisions: Vec<_> = decisions.iter().map(estimate).collect();
        let found = advantages(&decisions, estimate(&end), gamma, lambda);
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    }

    /// White moves, Black moves, White mates.
    const GAME: [(usize, f32); 3] = [(0, 0.2), (1, -0.1), (2, 0.5)];

    #[test]
    fn with_a_lambda_of_one_it_is_each_sides_result_less_its_estimate() {
        check(&GAME, (3, -1.0), [1.0, 1.0], &[0.8, -0.9, 0.5]);
        check(&GAME, (3, -1.0), [0.5, 1.0], &[0.125 - 0.2, -0.25 + 0.1, 0.0]);
    }

    #[test]
    fn it_is_the_alternating_sum_of_the_one_step_errors() {
        // At a discount of 0.9 the errors are 0.09 - 0.2, -0.45 + 0.1 and 0.9 - 0.5.
        check(&GAME, (3, -1.0), [0.9, 0.0], &[-0.11, -0.35, 0.4]);
        check(
            &GAME,
            (3, -1.0),
            [0.9, 0.5],
            &[-0.11 + 0.45 * 0.35 + 0.2025 * 0.4, -0.35 - 0.45 * 0.4, 0.4],
        );
    }

    #[test]
    fn one_sides_decisions_keep_their_sign_and_a_cut_off_game_ends_on_its_estimate() {
        check(&[(4, 0.2), (6, 0.5)], (8, 0.7), [1.0, 0.5], &[0.3 + 0.25 * 0.2, 0.2]);
    }
}
