//! Rating one player, by matches against chosen opponents or up the Stockfish ladder.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;
use shakmaty::{ByColor, Color};

use super::{Book, Finished, Fixture, Rating, Results, play_games};
use crate::chess::Ending;
use crate::engine::{LADDER_NODES, Player, PlayerSpec, Resources, Strength};
use crate::formats::PgnFile;
use crate::stockfish::Budget;
use crate::support::interrupt;
use crate::support::progress::Progress;
use crate::support::random::hash;

/// The nominal ratings of skill levels 0 to 10: Stockfish 16's calibration, made at a longer time.
const LADDER: [f64; 11] =
    [1320.0, 1468.0, 1608.0, 1742.0, 1923.0, 2204.0, 2363.0, 2500.0, 2596.0, 2703.0, 2788.0];
/// Games before the ladder's level is chosen again.
const ROUND: u64 = 20;

/// The games against one opponent.
#[derive(Debug, Default, Serialize)]
pub struct MatchResult {
    pub opponent: String,
    /// The opponent's nominal rating, if it has one.
    pub opponent_elo: Option<f64>,
    /// Of distinct games.
    #[serde(flatten)]
    pub results: Results,
    /// The player's rating less the opponent's.
    pub difference: Rating,
    /// Games that were move for move the same as an earlier one, and so are not counted.
    pub repeats: u64,
    /// Illegal answers by the player, and by the opponent.
    pub fallbacks: u32,
    pub opponent_fallbacks: u32,
    /// Games lost by a crash or a hang, on either side.
    pub forfeits: u32,
}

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
    pub fallbacks: u32,
    pub matches: Vec<MatchResult>,
}

/// The matches of one player.
pub struct Gauntlet<'a> {
    player: &'a mut dyn Player,
    book: Book,
    seed: u64,
    pgn: Option<PgnFile>,
    matches: Vec<MatchResult>,
    /// Games by opponent, colour and moves.
    seen: HashSet<u64>,
    started: u64,
    finished: u64,
    planned: u64,
    progress: Progress,
}

impl<'a> Gauntlet<'a> {
    pub fn new(player: &'a mut dyn Player, book: Book, seed: u64, pgn: Option<PgnFile>) -> Self {
        let (matches, seen, progress) =
            (Vec::new(), HashSet::new(), Progress::new("eval", "games"));
        Self {
            player,
            book,
            seed,
            pgn,
            matches,
            seen,
            started: 0,
            finished: 0,
            planned: 0,
            progress,
        }
    }

    /// Plays `games` against each opponent.
    pub fn against(
        mut self,
        opponents: &[PlayerSpec],
        games: u64,
        resources: &Resources,
    ) -> Result<Report> {
        // A mistake in the last opponent should not wait for the games of the first.
        let started: Vec<_> =
            opponents.iter().map(|spec| spec.start(resources)).collect::<Result<_>>()?;
        self.planned = games.saturating_mul(opponents.len() as u64);
        for (spec, mut opponent) in opponents.iter().zip(started) {
            self.play(&mut *opponent, nominal_rating(spec), games)?;
        }
        Ok(self.report())
    }

    /// Plays `games` in all, each round against the level nearest to the rating so far.
    pub fn up_the_ladder(mut self, games: u64, resources: &Resources) -> Result<Report> {
        self.planned = games;
        while self.finished < games && !interrupt::requested() {
            let so_far = self.rating().0;
            let guess = so_far.elo.or(so_far.elo_low).unwrap_or(0.0);
            let distance = |level: &usize| (LADDER[*level] - guess).abs() as u64;
            let level = (0..LADDER.len()).min_by_key(distance).expect("the ladder has levels");
            let (strength, budget) = (Strength::Skill(level as u32), Budget::Nodes(LADDER_NODES));
            let mut opponent =
                PlayerSpec::Engine { program: None, strength, budget }.start(resources)?;
            self.play(&mut *opponent, Some(LADDER[level]), ROUND.min(games - self.finished))?;
        }
        self.matches.sort_by_key(|played| played.opponent_elo.map(|elo| elo as u64));
        Ok(self.report())
    }

    fn play(
        &mut self,
        opponent: &mut dyn Player,
        opponent_elo: Option<f64>,
        games: u64,
    ) -> Result<()> {
        let names = [self.player.name(), opponent.name()];
        let index =
            self.matches.iter().position(|played| played.opponent == names[1]).unwrap_or_else(
                || {
                    self.matches.push(MatchResult {
                        opponent: names[1].clone(),
                        opponent_elo,
                        ..Default::default()
                    });
                    self.matches.len() - 1
                },
            );
        let played = &mut self.matches[index];
        // Each opening is played with both colours.
        let first = self.started.next_multiple_of(2);
        self.started = first.saturating_add(games);
        let fixtures = (first..self.started).map(|number| Fixture {
            id: hash([self.seed, number]),
            game: self.book.opening(number / 2, self.seed).clone(),
            players: ByColor::new_with(|color| usize::from(color.is_white() == (number % 2 == 1))),
        });
        play_games(&mut [&mut *self.player, opponent], fixtures, |finished| {
            let Fixture { game, players, .. } = &finished.fixture;
            if let Some(pgn) = &mut self.pgn {
                pgn.append(
                    game,
                    [&names[players.white], &names[players.black]],
                    Some(finished.ending),
                )?;
            }
            let is_new = self.seen.insert(hash([index as u64, players.white as u64, game.id()]));
            played.count(&finished, is_new);
            self.finished += 1;
            let Results { wins, draws, losses } = played.results;
            let share = self.finished as f64 / self.planned as f64;
            self.progress.update(self.finished, Some(share), || {
                format!("+{wins} ={draws} -{losses} against {}", names[1])
            });
            Ok(())
        })
    }

    /// The rating from the rated opponents, or else the difference from the unrated ones.
    fn rating(&self) -> (Rating, bool) {
        let relative = self.matches.iter().all(|played| played.opponent_elo.is_none());
        let anchored = |played: &MatchResult| {
            Some((played.opponent_elo.or(relative.then_some(0.0))?, played.results))
        };
        (Rating::fit(&self.matches.iter().filter_map(anchored).collect::<Vec<_>>()), relative)
    }

    fn report(self) -> Report {
        let (rating, relative) = self.rating();
        let results: Results = self.matches.iter().map(|played| played.results).sum();
        let fallbacks = self.matches.iter().map(|played| played.fallbacks).sum();
        Report {
            player: self.player.name(),
            games: results.games(),
            results,
            rating,
            relative,
            fallbacks,
            matches: self.matches,
        }
    }
}

impl MatchResult {
    fn count(&mut self, finished: &Finished, is_new: bool) {
        let ours = Color::from_white(finished.fixture.players.white == 0);
        self.fallbacks += finished.fallbacks[ours];
        self.opponent_fallbacks += finished.fallbacks[!ours];
        self.forfeits += u32::from(matches!(finished.ending, Ending::Forfeit { .. }));
        *match finished.ending.winner() {
            _ if !is_new => &mut self.repeats,
            None => &mut self.results.draws,
            Some(winner) if winner == ours => &mut self.results.wins,
            Some(_) => &mut self.results.losses,
        } += 1;
        self.difference = Rating::fit(&[(0.0, self.results)]);
    }
}

/// Only Stockfish at the ladder's budget has one.
fn nominal_rating(spec: &PlayerSpec) -> Option<f64> {
    let PlayerSpec::Engine { program: None, strength, budget: Budget::Nodes(LADDER_NODES) } = spec
    else {
        return None;
    };
    match *strength {
        Strength::Skill(level) => LADDER.get(level as usize).copied(),
        Strength::Elo(elo) => Some(elo.into()),
        Strength::Full => None,
    }
}
