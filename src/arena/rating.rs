//! From results to a rating and its 95% interval.

use std::fmt;

use serde::Serialize;
use shakmaty::Color;

use crate::chess::Ending;

pub(super) const Z_95: f64 = 1.959_964;
/// No number of games that anyone plays supports a difference beyond this.
const WIDEST_GAP: f64 = 4000.0;

/// A match with a larger share of unsettled games has bounds, and no estimate.
const MOST_UNSETTLED: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Results {
    pub wins: u64,
    pub draws: u64,
    pub losses: u64,
    /// Of the games above, the pairs from one opening, by their points from 0 to 2.
    pub pairs: [u64; 5],
    /// Of the games above, those that were cut short or forfeited: as a loss, a draw and a win.
    #[serde(skip)]
    pub unsettled: [u64; 3],
}

/// 0 for a loss, 1 for a draw and 2 for a win.
fn half_points(ending: Ending, side: Color) -> usize {
    (ending.value_for(side) + 1.0) as usize
}

impl Results {
    pub fn new(wins: u64, draws: u64, losses: u64) -> Self {
        Self { wins, draws, losses, ..Self::default() }
    }

    /// Adds a game, as `side` had it.
    pub fn count(&mut self, ending: Ending, side: Color) {
        let result = half_points(ending, side);
        *[&mut self.losses, &mut self.draws, &mut self.wins][result] += 1;
        self.unsettled[result] +=
            u64::from(matches!(ending, Ending::MoveLimit | Ending::Forfeit { .. }));
    }

    /// Notes that two games that have been counted had the same opening.
    pub fn pair(&mut self, games: [(Ending, Color); 2]) {
        self.pairs[games.map(|(ending, side)| half_points(ending, side)).iter().sum::<usize>()] +=
            1;
    }

    /// The fewest and the most points, had every game been played out.
    pub(super) fn points_range(self) -> [f64; 2] {
        let [lost, drawn, won] = self.unsettled.map(|games| games as f64);
        [self.points() - won - drawn / 2.0, self.points() + lost + drawn / 2.0]
    }

    pub(super) fn is_mostly_settled(self) -> bool {
        self.unsettled.iter().sum::<u64>() as f64 <= MOST_UNSETTLED * self.games() as f64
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
    pub fn reversed(mut self) -> Self {
        self.pairs.reverse();
        self.unsettled.reverse();
        Self { wins: self.losses, losses: self.wins, ..self }
    }

    /// The variance of the points, as a share of what it would be without draws and pairs. Draws
    /// vary less than wins and losses, and an opening that favours one colour cancels out of its
    /// pair. Two more games, each won or lost, keep a short match cautious.
    pub(super) fn dispersion(self) -> f64 {
        let (games, pairs) = (self.games() as f64, self.pairs.iter().sum::<u64>() as f64);
        let single = self.variance_without_draws() - self.draws as f64 / (games + 2.0) / 4.0;
        if pairs == 0.0 {
            return single / self.variance_without_draws();
        }
        let weights =
            self.pairs.iter().zip([0.25, 0.0, 0.5, 0.0, 0.25]).map(|(&n, more)| n as f64 + more);
        let moment = |power| {
            weights
                .clone()
                .zip(0..)
                .map(|(n, at)| n * (f64::from(at) / 2.0).powi(power))
                .sum::<f64>()
        };
        let of_pair = (moment(2) - moment(1).powi(2) / (pairs + 1.0)) / pairs;
        (pairs * of_pair + (games - 2.0 * pairs) * single) / games / self.variance_without_draws()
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
            pairs: std::array::from_fn(|at| a.pairs[at] + b.pairs[at]),
            unsettled: std::array::from_fn(|at| a.unsettled[at] + b.unsettled[at]),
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
    /// ratings. The interval is Wilson's: all ratings that the points do not rule out. Its
    /// ends take every unsettled game as lost, and as won.
    pub fn fit(matches: &[(f64, Results)]) -> Self {
        let total: Results = matches.iter().map(|&(_, results)| results).sum();
        let solve = |points: f64, deviations: f64| {
            let surplus = |rating: f64| {
                let (mut expected, mut variance) = (0.0, 0.0);
                for &(opponent, results) in matches {
                    let chance = expected_score(rating - opponent);
                    expected += results.games() as f64 * chance;
                    variance +=
                        results.dispersion() * results.games() as f64 * chance * (1.0 - chance);
                }
                points - expected + deviations * f64::sqrt(variance)
            };
            let (mut low, mut high) = (matches[0].0 - WIDEST_GAP, matches[0].0 + WIDEST_GAP);
            while high - low > 1e-3 {
                let middle = (low + high) / 2.0;
                *(if surplus(middle) > 0.0 { &mut low } else { &mut high }) = middle;
            }
            to_a_tenth(low)
        };
        let (games, points, [fewest, most]) =
            (total.games() as f64, total.points(), total.points_range());
        let has_estimate = 0.0 < points && points < games && total.is_mostly_settled();
        Self {
            elo: has_estimate.then(|| solve(points, 0.0)),
            elo_low: (fewest > 0.0).then(|| solve(fewest, -Z_95)),
            elo_high: (most < games).then(|| solve(most, Z_95)),
        }
    }

    /// With an independent error as well, whose 95% interval reaches `margin` to either side.
    pub fn widened(self, margin: f64) -> Self {
        let widen = |end: Option<f64>, sign: f64| {
            let from = self.elo.or(end)?;
            Some(to_a_tenth(from + sign * (end? - from).hypot(margin)))
        };
        Self { elo_low: widen(self.elo_low, -1.0), elo_high: widen(self.elo_high, 1.0), ..self }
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
            (_, Some(low), Some(high)) => write!(f, "between {low} and {high}"),
            (Some(elo), Some(low), _) => write!(f, "{elo} (above {low}, at 95%)"),
            (Some(elo), _, Some(high)) => write!(f, "{elo} (below {high}, at 95%)"),
            (_, Some(low), _) => write!(f, "above {low}"),
            (_, _, Some(high)) => write!(f, "below {high}"),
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
        Rating::fit(&[(1500.0, Results::new(wins, draws, losses))])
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
