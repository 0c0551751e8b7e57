//! Rating one player, by matches against chosen opponents or up the Stockfish ladder.

use anyhow::Result;
use serde::Serialize;

use super::{Conditions, MatchResult, Rating, Referee, Results, Sprt, Verdict, ladder};
use crate::engine::{Player, PlayerSpec, Resources};
use crate::support::interrupt;

/// Games before the rung is chosen again: few while it may be far off, then more.
const FIRST_ROUND: u64 = 6;
const ROUND: u64 = 20;
/// Games between two looks at a sequential test. Whole rounds keep short games from counting first.
const SPRT_ROUND: u64 = 40;
/// How far past the rating's one bound to climb after a clean sweep.
const LEAP: f64 = 300.0;

#[derive(Debug, Serialize)]
pub struct Report {
    pub player: String,
    pub games: u64,
    #[serde(flatten)]
    pub results: Results,
    #[serde(flatten)]
    pub rating: Rating,
    /// The rating is a difference from the opponents, since none of them has a rating.
    pub relative: bool,
    /// The rated opponents were not the Stockfish version that the ladder was fitted with.
    pub inexact: bool,
    /// It was stopped before all its games were played.
    pub partial: bool,
    pub fallbacks: u32,
    pub matches: Vec<MatchResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sprt: Option<Verdict>,
}

/// Plays `games` against each opponent.
pub fn against(
    player: &mut dyn Player,
    opponents: &[PlayerSpec],
    games: u64,
    conditions: Conditions,
    resources: &Resources,
) -> Result<Report> {
    // A mistake in the last opponent should not wait for the games of the first.
    let started: Vec<_> =
        opponents.iter().map(|spec| spec.start(resources)).collect::<Result<_>>()?;
    let mut referee = Referee::new(conditions, games.saturating_mul(opponents.len() as u64));
    let mut matches = Vec::new();
    for (spec, mut opponent) in opponents.iter().zip(started) {
        let mut played = unplayed(spec, resources);
        referee.play([player, &mut *opponent], games, &mut played)?;
        matches.push(played);
    }
    Ok(Report::new(player, matches))
}

/// Plays until the test has an answer, or `most_games` are over.
pub fn until_decided(
    player: &mut dyn Player,
    (spec, test): (&PlayerSpec, Sprt),
    most_games: u64,
    conditions: Conditions,
    resources: &Resources,
) -> Result<Report> {
    let (mut opponent, mut played) = (spec.start(resources)?, unplayed(spec, resources));
    let mut referee = Referee::new(conditions, most_games);
    for done in (0..most_games).step_by(SPRT_ROUND as usize) {
        referee.play([player, &mut *opponent], SPRT_ROUND.min(most_games - done), &mut played)?;
        if test.judge(played.results).accepted.is_some() || interrupt::requested() {
            break;
        }
    }
    Ok(Report { sprt: Some(test.judge(played.results)), ..Report::new(player, vec![played]) })
}

/// Plays `games` in all, each round against the rung nearest to the rating so far.
pub fn up_the_ladder(
    player: &mut dyn Player,
    games: u64,
    conditions: Conditions,
    resources: &Resources,
) -> Result<Report> {
    let mut referee = Referee::new(conditions, games);
    let (mut matches, mut done) = (Vec::<MatchResult>::new(), 0);
    // Only to choose a rung, every game is taken as it stands.
    let as_played = |played: &MatchResult| {
        Some((played.opponent_elo?, Results { unsettled: [0; 3], ..played.results }))
    };
    while done < games && !interrupt::requested() {
        let Rating { elo, elo_low, elo_high } =
            Rating::fit(&Vec::from_iter(matches.iter().filter_map(as_played)));
        let guess = elo.or(elo_low.map(|low| low + LEAP)).or(elo_high.map(|high| high - LEAP));
        let (rung, rung_elo) = ladder::nearest(guess.unwrap_or(ladder::ANCHOR));
        let at = matches.partition_point(|played| played.opponent_elo < Some(rung_elo));
        if matches.get(at).is_none_or(|played| played.opponent_elo != Some(rung_elo)) {
            matches.insert(at, MatchResult { opponent_elo: Some(rung_elo), ..Default::default() });
        }
        let round =
            if done < ROUND || elo.is_none() { FIRST_ROUND } else { ROUND }.min(games - done);
        referee.play([player, &mut *rung.start(resources)?], round, &mut matches[at])?;
        done += round;
    }
    Ok(Report::new(player, matches))
}

/// The rungs were measured at fixed nodes, so on a clock they have no rating.
fn unplayed(opponent: &PlayerSpec, resources: &Resources) -> MatchResult {
    let opponent_elo = ladder::rating_of(opponent).filter(|_| !resources.is_timed);
    MatchResult { opponent_elo, ..Default::default() }
}

/// The rating from the rated opponents; or, with `true`, the difference from the unrated ones.
fn rate(matches: &[MatchResult]) -> (Rating, bool) {
    let relative = matches.iter().all(|played| played.opponent_elo.is_none());
    let anchored = |played: &MatchResult| {
        Some((played.opponent_elo.or(relative.then_some(0.0))?, played.results))
    };
    let anchored = Vec::from_iter(matches.iter().filter_map(anchored));
    (if relative { Rating::fit(&anchored) } else { ladder::rate(&anchored) }, relative)
}

impl Report {
    fn new(player: &dyn Player, matches: Vec<MatchResult>) -> Self {
        let (rating, relative) = rate(&matches);
        let results: Results = matches.iter().map(|played| played.results).sum();
        let mut rated = matches.iter().filter(|played| played.opponent_elo.is_some());
        Self {
            player: player.name(),
            games: results.games(),
            results,
            rating,
            relative,
            inexact: !rated.all(|played| ladder::is_as_fitted(&played.opponent)),
            partial: interrupt::requested(),
            fallbacks: matches.iter().map(|played| played.fallbacks).sum(),
            matches,
            sprt: None,
        }
    }
}
