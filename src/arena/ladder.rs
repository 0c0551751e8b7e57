//! The opponents whose ratings are known: from random play up to Stockfish at full strength.

use super::{Rating, Results};
use crate::engine::{LADDER_NODES, PlayerSpec};
use crate::stockfish::Budget;

/// The engine whose games the ratings were fitted to.
pub const FITTED_ENGINE: &str = "Stockfish 15.1";
/// Level 0's rating, which is given and not measured. All other rungs are measured from it.
pub const ANCHOR: f64 = 1320.0;

/// Each rung, its rating and the half-width of its 95% interval, weakest first. `scripts/fit-ladder.sh` measures them.
const RUNGS: [(&str, f64, f64); 21] = [
    ("random", -696.0, 238.0),
    ("stockfish:skill=0,random=0.85", -475.0, 227.0),
    ("stockfish:skill=0,random=0.7", -244.0, 216.0),
    ("stockfish:skill=0,random=0.55", 0.0, 204.0),
    ("stockfish:skill=0,random=0.4", 225.0, 192.0),
    ("stockfish:skill=0,random=0.25", 505.0, 174.0),
    ("stockfish:skill=0,random=0.1", 900.0, 125.0),
    ("stockfish:skill=0", ANCHOR, 0.0),
    ("stockfish:skill=1", 1418.0, 71.0),
    ("stockfish:skill=2", 1534.0, 77.0),
    ("stockfish:skill=3", 1562.0, 90.0),
    ("stockfish:skill=4", 1734.0, 102.0),
    ("stockfish:skill=5", 1928.0, 119.0),
    ("stockfish:skill=6", 2101.0, 131.0),
    ("stockfish:skill=7", 2240.0, 141.0),
    ("stockfish:skill=8", 2390.0, 150.0),
    ("stockfish:skill=9", 2531.0, 158.0),
    ("stockfish:skill=10", 2673.0, 168.0),
    ("stockfish:nodes=16000", 2893.0, 188.0),
    ("stockfish:nodes=32000", 3032.0, 197.0),
    ("stockfish:nodes=64000", 3198.0, 206.0),
];

pub fn rungs() -> impl Iterator<Item = (PlayerSpec, f64)> {
    RUNGS.into_iter().map(|(name, elo, _)| (name.parse().expect("a rung is a player"), elo))
}

/// The rung whose rating is nearest to `elo`.
pub fn nearest(elo: f64) -> (PlayerSpec, f64) {
    rungs().min_by_key(|(_, rung)| (rung - elo).abs() as u64).expect("the ladder has rungs")
}

/// The rating of a rung. Beating random play says so little that it has a rating only in a climb.
pub fn rating_of(player: &PlayerSpec) -> Option<f64> {
    let mut player = player.clone();
    if let PlayerSpec::Engine { budget, .. } = &mut player {
        budget.take_if(|budget| *budget == Budget::Nodes(LADDER_NODES));
    }
    let rung = rungs().find(|(rung, _)| *rung == player && player != PlayerSpec::Random);
    rung.map(|(_, elo)| elo)
}

/// How far the rung of this rating may be from it, at 95%.
pub fn margin_of(elo: f64) -> f64 {
    RUNGS.into_iter().find(|rung| rung.1 == elo).map_or(0.0, |rung| rung.2)
}

/// A rating from games against the rungs of these ratings, with the rungs' own error. Each was
/// measured through those below it, so neighbours share their errors, which do not average out.
pub fn rate(matches: &[(f64, Results)]) -> Rating {
    let games: u64 = matches.iter().map(|(_, results)| results.games()).sum();
    let margins = matches.iter().map(|(elo, results)| margin_of(*elo) * results.games() as f64);
    Rating::fit(matches).widened(margins.sum::<f64>() / games.max(1) as f64)
}

/// Whether a rung of this name is the one that was measured. Another Stockfish has other levels.
pub fn is_as_fitted(name: &str) -> bool {
    name == "random" || name.starts_with(&format!("{FITTED_ENGINE} ("))
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand_distr::StandardNormal;
    use shakmaty::Color;

    use super::*;
    use crate::arena::rating::{Z_95, expected_score};
    use crate::chess::Ending;
    use crate::support::random::generator;

    /// Pairs of games at a true difference of `lead`, from openings that favour one colour by up to
    /// `bias` of a point.
    fn simulate(rng: &mut impl Rng, lead: f64, pairs: usize, bias: f64) -> Results {
        let (mut results, mean) = (Results::default(), expected_score(lead));
        for _ in 0..pairs {
            let edge = rng.random_range(-1.0..1.0) * bias.min(mean).min(1.0 - mean);
            let games =
                [(Color::White, mean + edge), (Color::Black, mean - edge)].map(|(side, score)| {
                    let draws = 0.6 * score.min(1.0 - score);
                    let ending = match rng.random::<f64>() {
                        luck if luck < draws => Ending::Stalemate,
                        luck => Ending::Checkmate { winner: side ^ (luck >= score + draws / 2.0) },
                    };
                    results.count(ending, side);
                    (ending, side)
                });
            results.pair(games);
        }
        results
    }

    #[test]
    fn intervals_hold_the_truth_95_times_in_100_with_paired_openings_and_the_ladders_error() {
        const MATCHES: usize = 4000;
        let mut rng = generator([2]);
        for (rung, pairs, lead, bias) in [
            (ANCHOR, 20, 0.0, 0.0),
            (ANCHOR, 50, 60.0, 0.45),
            (ANCHOR, 200, -150.0, 0.2),
            (1562.0, 50, 0.0, 0.45),
            (2673.0, 100, 100.0, 0.2),
        ] {
            let holds = |_: &usize| {
                let error = margin_of(rung) / Z_95 * rng.sample::<f64, _>(StandardNormal);
                let rating = rate(&[(rung, simulate(&mut rng, lead, pairs, bias))]);
                let truth = Some(rung + error + lead);
                rating.elo_low < truth && truth < rating.elo_high
            };
            let share = (0..MATCHES).filter(holds).count() as f64 / MATCHES as f64;
            eprintln!("{pairs} pairs against {rung}: {share}");
            assert!((0.93..=0.97).contains(&share), "{pairs} pairs against {rung}: {share}");
        }
    }
}
