//! From results to a rating and its 95% interval.

use std::fmt;

use serde::Serialize;
use shakmaty::Color;

use crate::chess::Ending;

pub(super) const Z_95: f64 = 1.959_964;
/// No number of games that anyone plays supports a difference beyond this.
const WIDEST_GAP: f64 = 4000.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Results {
    pub wins: u64,
    pub draws: u64,
    pub losses: u64,
}

impl Results {
    /// Adds a game, as `side` had it.
    pub fn count(&mut self, ending: Ending, side: Color) {
        *match ending.winner() {
            None => &mut self.draws,
            Some(winner) if winner == side => &mut self.wins,
            Some(_) => &mut self.losses,
        } += 1;
    }

    pub fn games(self) -> u64 {
        self.wins + self.draws + self.losses
    }

    pub fn points(self) -> f64 {
        self.wins as f64 + self.draws as f64 / 2.0
    }

    /// The share of the points, if there were games.
    pub fn score(self) -> Option<f64> {
        (self.games() > 0).then(|| self.points() / self.games() as f64)
    }

    /// Whether the wins exceed the losses by more than a standard error.
    pub fn is_a_clear_lead(self) -> bool {
        self.wins > self.losses && (self.wins - self.losses).pow(2) > self.wins + self.losses
    }

    /// The same games from the other side.
    pub fn reversed(self) -> Self {
        Self { wins: self.losses, losses: self.wins, ..self }
    }

    /// Of one game's score. One more win and one more loss keep a short match cautious.
    pub(super) fn variance(self) -> f64 {
        self.variance_without_draws() - self.draws as f64 / (self.games() as f64 + 2.0) / 4.0
    }

    fn variance_without_draws(self) -> f64 {
        let score = (self.points() + 1.0) / (self.games() as f64 + 2.0);
        score * (1.0 - score)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+{} ={} -{}", self.wins, self.draws, self.losses)
    }
}

pub(super) fn to_a_tenth(elo: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (elo * 10.0).round() / 10.0 + 0.0
}

/// The share of the points that a lead of `elo` gives.
pub(super) fn expected_score(elo: f64) -> f64 {
    1.0 / (1.0 + 10f64.powf(-elo / 400.0))
}

impl std::iter::Sum for Results {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            wins: a.wins + b.wins,
            draws: a.draws + b.draws,
            losses: a.losses + b.losses,
        })
    }
}

/// A clean sweep has no estimate, and a bound on one side only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Rating {
    pub elo: Option<f64>,
    pub elo_low: Option<f64>,
    pub elo_high: Option<f64>,
}

impl Rating {
    /// The rating at which the expected points equal those scored against opponents of the given
    /// ratings. The interval is Wilson's: all ratings that the points do not rule out.
    pub fn fit(matches: &[(f64, Results)]) -> Self {
        let total: Results = matches.iter().map(|&(_, results)| results).sum();
        // Draws vary less than wins and losses.
        let dispersion = total.variance() / total.variance_without_draws();

        let solve = |deviations: f64| {
            let surplus = |rating: f64| {
                let (mut expected, mut variance) = (0.0, 0.0);
                for &(opponent, results) in matches {
                    let chance = expected_score(rating - opponent);
                    expected += results.games() as f64 * chance;
                    variance += results.games() as f64 * chance * (1.0 - chance);
                }
                total.points() - expected + deviations * (dispersion * variance).sqrt()
            };
            let (mut low, mut high) = (matches[0].0 - WIDEST_GAP, matches[0].0 + WIDEST_GAP);
            while high - low > 1e-3 {
                let middle = (low + high) / 2.0;
                *(if surplus(middle) > 0.0 { &mut low } else { &mut high }) = middle;
            }
            to_a_tenth(low)
        };
        let (scored, conceded) = (total.wins + total.draws > 0, total.losses + total.draws > 0);
        Self {
            elo: (scored && conceded).then(|| solve(0.0)),
            elo_low: scored.then(|| solve(-Z_95)),
            elo_high: conceded.then(|| solve(Z_95)),
        }
    }
}

/// With the `+` flag, the numbers are signed, as differences should be.
impl fmt::Display for Rating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = f.sign_plus();
        let show = |elo: f64| {
            if signed { format!("{:+}", elo.round() as i64) } else { format!("{elo:.0}") }
        };
        match (self.elo.map(show), self.elo_low.map(show), self.elo_high.map(show)) {
            (Some(elo), Some(low), Some(high)) => write!(f, "{elo} (95% interval {low} to {high})"),
            (_, Some(low), _) => write!(f, "above {low} (a clean sweep)"),
            (_, _, Some(high)) => write!(f, "below {high} (a clean sweep)"),
            _ => write!(f, "unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::support::random::generator;

    fn fit(wins: u64, draws: u64, losses: u64) -> Rating {
        Rating::fit(&[(1500.0, Results { wins, draws, losses })])
    }

    #[test]
    fn without_draws_the_interval_is_wilsons() {
        // Wilson's interval for 75 of 100 is 0.65696 to 0.82455.
        let expected = Rating { elo: Some(1690.8), elo_low: Some(1612.9), elo_high: Some(1768.8) };
        assert_eq!(fit(75, 0, 25), expected);
    }

    #[test]
    fn a_sweep_has_one_bound() {
        assert_eq!(fit(20, 0, 0), Rating { elo: None, elo_low: Some(1786.6), elo_high: None });
        assert_eq!(fit(0, 0, 20), Rating { elo: None, elo_low: None, elo_high: Some(1213.4) });
        assert_eq!(Rating::fit(&[]), Rating::default());
    }

    #[test]
    fn the_interval_holds_the_true_rating_95_times_in_100() {
        let mut rng = generator([1]);
        let mut play = |opponent: f64| {
            let (chance, draws) = (1.0 / (1.0 + 10f64.powf((opponent - 1600.0) / 400.0)), 0.3);
            let mut results = Results::default();
            for _ in 0..50 {
                match rng.random::<f64>() {
                    luck if luck < draws => results.draws += 1,
                    luck if luck < chance + draws / 2.0 => results.wins += 1,
                    _ => results.losses += 1,
                }
            }
            (opponent, results)
        };
        let holds =
            |rating: Rating| rating.elo_low < Some(1600.0) && Some(1600.0) < rating.elo_high;
        let held = (0..2000).filter(|_| holds(Rating::fit(&[play(1468.0), play(1742.0)]))).count();
        assert!((1880..1950).contains(&held), "{held}");
    }
}
