//! A round robin, with a rating for every player from all the games at once.

use anyhow::Result;
use serde::Serialize;

use super::{Conditions, MatchResult, Rating, Referee, Results, best_anchor, fit_together, ladder};
use crate::engine::{PlayerSpec, Resources};
use crate::support::interrupt;

/// Games of one pairing before the next has its turn, so that a tournament cut short is still fair.
const ROUND: u64 = 20;

#[derive(Debug, Serialize)]
pub struct Standing {
    pub player: String,
    #[serde(flatten)]
    pub results: Results,
    #[serde(flatten)]
    pub rating: Rating,
    /// Illegal answers, each of which was replaced by a random move.
    pub fallbacks: u32,
    /// Its results against each player, in the order of the standings.
    pub against: Vec<Results>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub games: u64,
    /// The player whose rating is fixed: a rung of the ladder, or else one at 0.
    pub anchor: String,
    pub anchor_elo: f64,
    /// The anchor is a rung, played by another Stockfish version than the ladder was fitted with.
    pub inexact: bool,
    /// It was stopped before all its games were played.
    pub partial: bool,
    /// The highest rating first.
    pub standings: Vec<Standing>,
    pub matches: Vec<MatchResult>,
}

/// Plays `games` between every two players that are at most `reach` places apart in the list.
pub fn round_robin(
    specs: &[PlayerSpec],
    (games, reach): (u64, usize),
    conditions: Conditions,
    resources: &Resources,
) -> Result<Report> {
    // Only two players run at a time. This also finds a mistake in any before the first game.
    let names: Vec<String> =
        specs.iter().map(|spec| Ok(spec.start(resources)?.name())).collect::<Result<_>>()?;
    let pairs: Vec<[usize; 2]> = (0..specs.len())
        .flat_map(|first| (first + 1..specs.len()).take(reach).map(move |second| [first, second]))
        .collect();
    let mut matches: Vec<MatchResult> = pairs.iter().map(|_| Default::default()).collect();
    let mut referee = Referee::new(conditions, games.saturating_mul(pairs.len() as u64));
    'rounds: for done in (0..games).step_by(ROUND as usize) {
        for (pair, played) in pairs.iter().zip(&mut matches) {
            let [first, second] = pair.map(|index| specs[index].start(resources));
            referee.play([&mut *first?, &mut *second?], ROUND.min(games - done), played)?;
            if interrupt::requested() {
                break 'rounds;
            }
        }
    }

    let mut table = vec![vec![Results::default(); specs.len()]; specs.len()];
    let mut fallbacks = vec![0; specs.len()];
    for (&[first, second], played) in pairs.iter().zip(&matches) {
        (table[first][second], table[second][first]) = (played.results, played.results.reversed());
        fallbacks[first] += played.fallbacks;
        fallbacks[second] += played.opponent_fallbacks;
    }
    // The ladder's errors add up with the distance from its own anchor.
    let rung = (specs.iter().enumerate())
        .filter_map(|(index, spec)| Some((index, ladder::rating_of(spec)?)))
        .filter(|_| !resources.is_timed)
        .min_by_key(|(_, elo)| (elo - ladder::ANCHOR).abs() as u64);
    let (anchor, anchor_elo) = rung.unwrap_or_else(|| (best_anchor(&table), 0.0));
    let ratings = fit_together(&table, anchor, anchor_elo);
    let mut order: Vec<usize> = (0..specs.len()).collect();
    order.sort_by(|&a, &b| ratings[b].0.total_cmp(&ratings[a].0));
    let standing = |&index: &usize| Standing {
        player: names[index].clone(),
        results: table[index].iter().copied().sum(),
        rating: ratings[index].1.widened(rung.map_or(0.0, |(_, elo)| ladder::margin_of(elo))),
        fallbacks: fallbacks[index],
        against: order.iter().map(|&other| table[index][other]).collect(),
    };
    matches.retain(|played| played.results.games() > 0);
    Ok(Report {
        games: matches.iter().map(|played| played.results.games()).sum(),
        anchor: names[anchor].clone(),
        anchor_elo,
        inexact: rung.is_some() && !ladder::is_as_fitted(&names[anchor]),
        partial: interrupt::requested(),
        standings: order.iter().map(standing).collect(),
        matches,
    })
}
