//! Choosing the positions from which a network has most to learn, before a teacher sees them.

use anyhow::{Result, ensure};

use super::{Evaluation, Evaluator};
use crate::chess::{Situation, position_key};
use crate::support::random::fraction;

/// Whether to label each position. It is drawn by chance, so that some confident errors get in too.
pub fn doubted(network: &Evaluator, situations: &[&Situation], seed: u64) -> Result<Vec<bool>> {
    ensure!(network.has_policy_head, "a model without a policy head has no doubts about its moves");
    let evaluations = network.evaluate(situations)?;
    let draws = situations.iter().map(|at| fraction([seed, position_key(&at.position)]));
    Ok(draws.zip(evaluations).map(|(draw, evaluation)| draw < doubt(&evaluation).into()).collect())
}

/// From 0 to 1. Errors that matter are likeliest where the favourite move has a rival or two, and
/// where the mover is ahead but has not won.
fn doubt(Evaluation { policy, value }: &Evaluation) -> f32 {
    let peak_at_two_thirds = |share: f32| 6.75 * share * share * (1.0 - share);
    (peak_at_two_thirds(policy[0].1) * peak_at_two_thirds((1.0 + value) / 2.0)).powi(2)
}
