//! The ratings of many players from the games among them: the Bradley-Terry model.

use std::f64::consts::LN_10;

use super::rating::{Z_95, expected_score, to_a_tenth};
use super::{Rating, Results};

const ROUNDS: usize = 100;
/// Newton's method overshoots when it starts far from a lopsided result.
const LONGEST_STEP: f64 = 200.0;
/// The slope of the log-odds in Elo.
const SLOPE: f64 = LN_10 / 400.0;

/// `first`, and then every player that a chain of `leads` comes to.
fn reached(players: usize, first: usize, leads: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let mut found = vec![first];
    while let Some(next) = (0..players)
        .find(|other| !found.contains(other) && found.iter().any(|&known| leads(known, *other)))
    {
        found.push(next);
    }
    found
}

/// The players that can be only so far above `anchor`, and those that can be only so far below it.
/// A clean sweep between two groups leaves their distance open on one side.
fn bounded_from(table: &[Vec<Results>], anchor: usize) -> [Vec<usize>; 2] {
    let scored = |player: usize, against: usize| table[player][against].points_range()[0] > 0.0;
    [
        reached(table.len(), anchor, scored),
        reached(table.len(), anchor, |known, other| scored(other, known)),
    ]
}

/// The first of the players from which the most others are at a measured distance.
pub fn best_anchor(table: &[Vec<Results>]) -> usize {
    let measured = |&player: &usize| {
        let [capped, floored] = bounded_from(table, player);
        capped.iter().filter(|other| floored.contains(other)).count()
    };
    (0..table.len()).rev().max_by_key(measured).unwrap_or(0)
}

/// For each row of a cross table, a number to rank it by and its rating, with `anchor` fixed at
/// `anchor_elo`. Each interval is that of the distance from the anchor. A player that no games
/// connect with the anchor has no rating.
pub fn fit_together(table: &[Vec<Results>], anchor: usize, anchor_elo: f64) -> Vec<(f64, Rating)> {
    let fitted = reached(table.len(), anchor, |known, other| table[known][other].games() > 0);
    let [capped, floored] = bounded_from(table, anchor);
    let opponents = |player: usize| table[player].iter().filter(|r| r.games() > 0).count() as f64;
    let (mut elos, mut covariance) = (vec![anchor_elo; fitted.len()], Vec::new());
    // For each pairing: the two rows, the variance of its surplus, and how far that may yet move.
    let mut pairings = Vec::new();
    for _ in 0..ROUNDS {
        pairings.clear();
        let mut surplus = vec![0.0; fitted.len()];
        let mut information = vec![vec![0.0; fitted.len()]; fitted.len()];
        for (row, &player) in fitted.iter().enumerate() {
            let met = fitted.iter().enumerate().filter(|(_, o)| table[player][**o].games() > 0);
            for (col, &other) in met {
                // About one drawn game more for each player keeps a clean sweep finite.
                let prior = (opponents(player).recip() + opponents(other).recip()) / 2.0;
                let games = table[player][other].games() as f64 + prior;
                let chance = expected_score(elos[row] - elos[col]);
                let weight = SLOPE * SLOPE * games * chance * (1.0 - chance);
                surplus[row] +=
                    SLOPE * (table[player][other].points() + prior / 2.0 - games * chance);
                information[row][row] += weight;
                information[row][col] -= weight;
                let results = table[player][other];
                let open = results.points_range().map(|points| SLOPE * (points - results.points()));
                pairings
                    .extend((row < col).then(|| ([row, col], weight * results.dispersion(), open)));
            }
        }
        // The anchor is first, and does not move.
        covariance = inverse(information[1..].iter().map(|row| row[1..].to_vec()).collect());
        for (elo, row) in elos[1..].iter_mut().zip(&covariance) {
            let step: f64 = row.iter().zip(&surplus[1..]).map(|(a, b)| a * b).sum();
            *elo += step.clamp(-LONGEST_STEP, LONGEST_STEP);
        }
    }

    let mut ratings = vec![(f64::MIN, Rating::default()); table.len()];
    for (row, (&player, elo)) in fitted.iter().zip(elos).enumerate() {
        // A pairing moves a rating by its surplus times this.
        let pull = |rows: &[usize; 2]| {
            let [first, second] = rows.map(|other| {
                row.checked_sub(1)
                    .zip(other.checked_sub(1))
                    .map_or(0.0, |(row, other)| covariance[row][other])
            });
            first - second
        };
        let (mut variance, mut below, mut above) = (0.0, 0.0, 0.0);
        for (rows, own, open) in &pairings {
            let [one, other] = open.map(|surplus| surplus * pull(rows));
            variance += own * pull(rows).powi(2);
            (below, above) = (below + one.min(other), above + one.max(other));
        }
        let margin = Z_95 * variance.sqrt();
        let [scored, conceded] = [&floored, &capped].map(|bounded| bounded.contains(&player));
        let is_settled =
            row == 0 || table[player].iter().copied().sum::<Results>().is_mostly_settled();
        ratings[player] = (
            elo,
            Rating {
                elo: (scored && conceded && is_settled).then(|| to_a_tenth(elo)),
                elo_low: scored.then(|| to_a_tenth(elo + below - margin)),
                elo_high: conceded.then(|| to_a_tenth(elo + above + margin)),
            },
        );
    }
    ratings
}

/// Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting.
fn inverse(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    for pivot in 0..matrix.len() {
        let divisor = std::mem::replace(&mut matrix[pivot][pivot], 1.0);
        matrix[pivot].iter_mut().for_each(|entry| *entry /= divisor);
        let pivot_row = matrix[pivot].clone();
        for (_, row) in matrix.iter_mut().enumerate().filter(|(row, _)| *row != pivot) {
            let factor = std::mem::take(&mut row[pivot]);
            row.iter_mut().zip(&pivot_row).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(players: usize, matches: &[(usize, usize, u64, u64)]) -> Vec<Rating> {
        let mut table = vec![vec![Results::default(); players]; players];
        for &(first, second, wins, losses) in matches {
            table[first][second] = Results::new(wins, 0, losses);
            table[second][first] = table[first][second].reversed();
        }
        fit_together(&table, 0, 1000.0).into_iter().map(|(_, rating)| rating).collect()
    }

    #[test]
    fn gaps_and_their_variances_add_along_a_chain() {
        // 75% is 190.8 Elo, and over 10,000 games its standard error is 4.01.
        let ratings = fit(3, &[(1, 0, 7500, 2500), (2, 1, 7500, 2500)]);
        for (rating, (elo, margin)) in
            ratings.iter().zip([(1000., 0.), (1190.8, 7.9), (1381.7, 11.1)])
        {
            assert!((rating.elo.unwrap() - elo).abs() < 0.2, "{rating}");
            assert!((rating.elo_high.unwrap() - elo - margin).abs() < 0.3, "{rating}");
        }
    }

    #[test]
    fn players_that_all_sweep_the_anchor_have_no_upper_bound() {
        let ratings = fit(3, &[(1, 0, 8, 0), (2, 0, 8, 0), (1, 2, 6, 2)]);
        assert!(
            ratings[1..].iter().all(|rating| rating.elo_low.is_some() && rating.elo_high.is_none())
        );
    }

    #[test]
    fn a_sweep_has_one_bound_and_a_stranger_none() {
        let ratings = fit(5, &[(1, 0, 20, 0), (2, 0, 10, 10), (3, 4, 5, 5)]);
        assert!(matches!(
            ratings[1],
            Rating { elo: None, elo_low: Some(1100.0..), elo_high: None }
        ));
        assert_eq!(ratings[2].elo, Some(1000.0));
        assert_eq!(ratings[3], Rating::default());
    }
}
