//! Games between two players under fixed conditions, counted and written down as they finish.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{Book, Finished, Fixture, GameLog, Rating, Results, play_games};
use crate::chess::Ending;
use crate::engine::Player;
use crate::support::progress::Progress;
use crate::support::random::hash;

/// What all the games of a match or tournament share.
pub struct Conditions {
    pub book: Book,
    pub seed: u64,
    /// A game is drawn after this many half-moves, its opening included.
    pub max_plies: Option<usize>,
    pub pgn: Option<GameLog>,
}

/// The games of one player against one opponent.
#[derive(Debug, Default, Serialize)]
pub struct MatchResult {
    pub player: String,
    pub opponent: String,
    /// The opponent's rating on the ladder, if it has one.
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

pub struct Referee {
    conditions: Conditions,
    /// Games by players, colour and moves.
    seen: HashSet<u64>,
    book_id: u64,
    started: u64,
    finished: u64,
    planned: u64,
    progress: Progress,
}

impl Referee {
    /// `planned` is the number of games in all, for the progress bar.
    pub fn new(conditions: Conditions, planned: u64) -> Self {
        let progress = Progress::new("eval", "games");
        let book_id = conditions.book.id();
        Self {
            book_id,
            conditions,
            seen: HashSet::new(),
            started: 0,
            finished: 0,
            planned,
            progress,
        }
    }

    /// Plays `games` from openings not used so far, each with both colours, and adds them to `played`.
    pub fn play(
        &mut self,
        [player, opponent]: [&mut dyn Player; 2],
        games: u64,
        played: &mut MatchResult,
    ) -> Result<()> {
        let names = [player.name(), opponent.name()];
        [played.player, played.opponent] = names.clone();
        let pairing = xxh3_64(names.join("\n").as_bytes());
        let Conditions { book, seed, max_plies, pgn } = &mut self.conditions;
        let first = self.started.next_multiple_of(2);
        self.started = first.saturating_add(games);
        let fixture = |number: u64| Fixture {
            id: hash([*seed, number]),
            game: book.opening(number / 2, *seed).clone(),
            players: Fixture::alternating(number, [0, 1]),
            max_plies: *max_plies,
        };
        let mut count = |finished: &Finished| {
            let Fixture { game, players, .. } = &finished.fixture;
            let is_new = self.seen.insert(hash([pairing, players.white as u64, game.id()]));
            played.count(finished, is_new);
            self.finished += 1;
            let share = self.finished as f64 / self.planned as f64;
            self.progress.update(self.finished, Some(share), || {
                format!("{} against {}", played.results, names[1])
            });
        };
        let key = |fixture: &Fixture| {
            hash([pairing, fixture.id, self.book_id, max_plies.unwrap_or(0) as u64])
        };
        let mut recalled = HashSet::new();
        if let Some(log) = pgn.as_mut().filter(|log| log.has_earlier_games()) {
            for fixture in (first..self.started).map(fixture) {
                if let Some(finished) = log.take(key(&fixture), &fixture) {
                    recalled.insert(fixture.id);
                    count(&finished);
                }
            }
        }
        let fixtures = (first..self.started).map(fixture);
        let unplayed = fixtures.filter(|fixture| !recalled.contains(&fixture.id));
        play_games(&mut [player, opponent], unplayed, |finished| {
            if let Some(log) = pgn {
                let players = finished.fixture.players;
                let sides = [players.white, players.black].map(|index| &names[index][..]);
                log.add(key(&finished.fixture), &finished, sides)?;
            }
            count(&finished);
            Ok(())
        })
    }
}

impl MatchResult {
    fn count(&mut self, finished: &Finished, is_new: bool) {
        let ours = finished.fixture.first_players_side();
        self.fallbacks += finished.fallbacks[ours];
        self.opponent_fallbacks += finished.fallbacks[!ours];
        self.forfeits += u32::from(matches!(finished.ending, Ending::Forfeit { .. }));
        match is_new {
            true => self.results.count(finished.ending, ours),
            false => self.repeats += 1,
        }
        self.difference = Rating::fit(&[(0.0, self.results)]);
    }
}
