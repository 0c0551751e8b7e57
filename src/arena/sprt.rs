//! The sequential probability ratio test, which ends a match as soon as it has an answer.

use std::str::FromStr;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Results;
use super::rating::expected_score;

/// The chance of accepting either hypothesis when the other is true.
const ERROR_RATE: f64 = 0.05;

/// How often a result of a pair counts as seen before it has been.
const UNSEEN: f64 = 1e-3;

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

/// Up to a constant, of the likeliest distribution of pairs whose mean score is `mean`. That has
/// each observed share divided by `1 + tilt * (score - mean)`, for the tilt that gives this mean.
fn log_likelihood(pairs: [f64; 5], mean: f64) -> f64 {
    let gaps = || pairs.into_iter().zip([0.0, 0.25, 0.5, 0.75, 1.0].map(|score| score - mean));
    let (mut low, mut high) = (-1.0 / (1.0 - mean), 1.0 / mean);
    for _ in 0..50 {
        let tilt = (low + high) / 2.0;
        let excess: f64 = gaps().map(|(seen, gap)| seen * gap / (1.0 + tilt * gap)).sum();
        *(if excess > 0.0 { &mut low } else { &mut high }) = tilt;
    }
    -gaps().map(|(seen, gap)| seen * (1.0 + low * gap).ln()).sum::<f64>()
}

impl Sprt {
    /// The generalised test of fishtest and fastchess, on pairs of games and in logistic Elo.
    pub fn judge(self, results: Results) -> Verdict {
        let pairs = results.pairs.map(|pairs| (pairs as f64).max(UNSEEN));
        let [low, high] =
            [self.elo0, self.elo1].map(|elo| log_likelihood(pairs, expected_score(elo)));
        let llr = high - low;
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
    fn the_ratio_is_fastchess_s() {
        // What fastchess printed for a match of ours, and two cases that it checks itself against.
        for (pairs, elo0, elo1, llr) in [
            ([0, 0, 0, 5, 25], 0.0, 20.0, 1.68),
            ([1, 0, 0, 6, 33], 0.0, 20.0, 2.11),
            ([223, 9863, 21_279, 10_037, 246], 0.5, 2.5, -3.07),
            ([871, 26_175, 55_983, 26_678, 821], 0.0, 2.0, -4.98),
        ] {
            let found = Sprt { elo0, elo1 }.judge(Results { pairs, ..Results::default() }).llr;
            assert!((found - llr).abs() < 0.01, "{found}");
        }
    }

    #[test]
    fn each_hypothesis_is_wrongly_rejected_about_one_time_in_twenty() {
        let (test, mut rng) = (Sprt { elo0: 0.0, elo1: 30.0 }, generator([3]));
        for truth in [test.elo0, test.elo1] {
            let mut run = || {
                let mut results = Results::default();
                loop {
                    for _ in 0..20 {
                        let game = |_| match rng.random::<f64>() {
                            luck if luck < 0.3 => 1,
                            luck if luck < expected_score(truth) + 0.15 => 2,
                            _ => 0,
                        };
                        results.pairs[(0..2).map(game).sum::<usize>()] += 1;
                    }
                    if let Some(accepted) = test.judge(results).accepted {
                        return accepted;
                    }
                }
            };
            let mistakes = (0..1000).filter(|_| run() != truth).count();
            assert!((20..75).contains(&mistakes), "{mistakes} at {truth}");
        }
    }
}
