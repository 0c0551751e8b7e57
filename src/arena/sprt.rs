//! The sequential probability ratio test, which ends a match as soon as it has an answer.

use std::str::FromStr;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Results;
use super::rating::expected_score;

/// The chance of accepting either hypothesis when the other is true.
const ERROR_RATE: f64 = 0.05;

/// Two hypotheses about the player's Elo less the opponent's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sprt {
    pub elo0: f64,
    pub elo1: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub test: Sprt,
    /// The log-likelihood ratio. The test ends when it is `bound` away from zero.
    pub llr: f64,
    pub bound: f64,
    /// `elo1` or `elo0`, or none while the games allow both.
    pub accepted: Option<f64>,
}

impl Sprt {
    /// By the normal approximation to the score of a game.
    pub fn judge(self, results: Results) -> Verdict {
        let (games, score) = (results.games() as f64, results.score().unwrap_or(0.5));
        let [low, high] = [self.elo0, self.elo1].map(expected_score);
        let llr = games * (high - low) * (score - (low + high) / 2.0) / results.variance();
        let bound = ((1.0 - ERROR_RATE) / ERROR_RATE).ln();
        let accepted =
            (llr.abs() >= bound).then_some(if llr > 0.0 { self.elo1 } else { self.elo0 });
        Verdict { test: self, llr, bound, accepted }
    }
}

impl FromStr for Sprt {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let elo = |text: &str| text.trim().parse().ok().filter(|elo: &f64| elo.abs() <= 1000.0);
        text.split_once(',')
            .and_then(|(elo0, elo1)| Some(Self { elo0: elo(elo0)?, elo1: elo(elo1)? }))
            .filter(|test| test.elo0 < test.elo1)
            .context("expected two Elo differences within 1000, the lower first, as in 0,20")
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::support::random::generator;

    #[test]
    fn each_hypothesis_is_wrongly_rejected_about_one_time_in_twenty() {
        let (test, mut rng) = (Sprt { elo0: 0.0, elo1: 30.0 }, generator([3]));
        for truth in [test.elo0, test.elo1] {
            let mut run = || {
                let mut results = Results::default();
                loop {
                    match rng.random::<f64>() {
                        luck if luck < 0.3 => results.draws += 1,
                        luck if luck < expected_score(truth) + 0.15 => results.wins += 1,
                        _ => results.losses += 1,
                    }
                    if let Some(accepted) = test.judge(results).accepted {
                        return accepted;
                    }
                }
            };
            let mistakes = (0..1000).filter(|_| run() != truth).count();
            assert!((25..75).contains(&mistakes), "{mistakes} at {truth}");
        }
    }
}
