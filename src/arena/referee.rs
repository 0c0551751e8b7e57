//! Games between two players under fixed conditions, counted and written down as they finish.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use serde::Serialize;
use shakmaty::Color;
use xxhash_rust::xxh3::xxh3_64;

use super::{Book, Fixture, GameLog, Outcome, Pace, Rating, Results, play_at};
use crate::chess::{Clock, Ending};
use crate::engine::Player;
use crate::support::progress::Progress;
use crate::support::random::hash;

/// A match that is stopped counts no game after the first unfinished one, since short games end
/// first. So that this leaves most of them, only a part of a match is in progress at a time.
const PARTS: u64 = 8;
const FEWEST_AT_ONCE: u64 = 32;
/// A player that has forfeited every one of this many games does not work.
const HOPELESS: u32 = 4;

/// What all the games of a match or tournament share.
pub struct Conditions {
    pub book: Book,
    pub seed: u64,
    /// A game is drawn after this many half-moves, its opening included.
    pub max_plies: Option<usize>,
    pub clock: Option<Clock>,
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
    /// Games that were called a draw at the limit of half-moves.
    pub cut_short: u32,
    pub losses_on_time: u32,
    pub opponent_losses_on_time: u32,
    /// The first game of a pair, until the second has been counted.
    #[serde(skip)]
    pub(super) unpaired: Option<Ending>,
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
        let weights = [player.fingerprint(), opponent.fingerprint()]
            .into_iter()
            .flatten()
            .reduce(|a, b| hash([a, b]));
        let Conditions { book, seed, max_plies, clock, pgn } = &mut self.conditions;
        let first = self.started.next_multiple_of(2);
        self.started = first.saturating_add(games);
        let id = |number: u64| hash([*seed, number]);
        let fixture = |number: u64| Fixture {
            id: id(number),
            game: book.opening(number / 2, *seed).clone(),
            players: Fixture::alternating(number, [0, 1]),
            max_plies: *max_plies,
        };
        let terms = clock
            .map_or(self.book_id, |clock| self.book_id ^ xxh3_64(clock.to_string().as_bytes()));
        let key = |id: u64| hash([pairing, id, terms, max_plies.unwrap_or(0) as u64]);

        // Games wait here, by id, until all before them are over.
        let (mut waiting, mut next) = (HashMap::new(), first);
        if let Some(log) = pgn.as_mut().filter(|log| log.has_earlier_games()) {
            for id in (first..self.started).map(id) {
                waiting.extend(log.take(key(id), weights)?.map(|outcome| (id, outcome)));
            }
        }
        let recalled: HashSet<u64> = waiting.keys().copied().collect();
        let mut count = |finished: Option<(u64, Outcome)>| {
            waiting.extend(finished);
            while let Some(outcome) = waiting.remove(&id(next)) {
                let is_new = self.seen.insert(hash([pairing, next % 2, outcome.game]));
                played.count(outcome, Color::from_white(next % 2 == 0), is_new);
                (next, self.finished) = (next + 1, self.finished + 1);
            }
            let share = self.finished as f64 / self.planned as f64;
            self.progress.update(self.finished, Some(share), || {
                format!("{} against {}", played.results, names[1])
            });
            played.refuse_only_forfeits(HOPELESS)
        };
        count(None)?;
        let unplayed = (first..self.started).filter(|&number| !recalled.contains(&id(number)));
        let together = Pace::Together((games / PARTS).max(FEWEST_AT_ONCE) as usize);
        let pace = clock.map_or(together, Pace::Timed);
        play_at(pace, &mut [player, opponent], unplayed.map(fixture), |finished| {
            let Fixture { id, players, .. } = finished.fixture;
            if let Some(log) = pgn {
                let sides = [players.white, players.black].map(|index| &names[index][..]);
                log.add((key(id), weights), &finished, sides, *clock)?;
            }
            count(Some((id, finished.outcome())))
        })?;
        played.refuse_only_forfeits(1)
    }
}

impl MatchResult {
    /// The player has White in the first game of each pair.
    fn count(&mut self, Outcome { ending, fallbacks, .. }: Outcome, ours: Color, is_new: bool) {
        self.fallbacks += fallbacks[ours];
        self.opponent_fallbacks += fallbacks[!ours];
        self.forfeits += u32::from(matches!(ending, Ending::Forfeit { .. }));
        self.cut_short += u32::from(ending == Ending::MoveLimit);
        self.losses_on_time += u32::from(ending == Ending::OutOfTime { winner: !ours });
        self.opponent_losses_on_time += u32::from(ending == Ending::OutOfTime { winner: ours });
        let first =
            std::mem::replace(&mut self.unpaired, (is_new && ours.is_white()).then_some(ending));
        if !is_new {
            self.repeats += 1;
            return;
        }
        self.results.count(ending, ours);
        if let Some(first) = first.filter(|_| ours.is_black()) {
            self.results.pair([(first, !ours), (ending, ours)]);
        }
        self.difference = Rating::fit(&[(0.0, self.results)]);
    }

    fn refuse_only_forfeits(&self, least: u32) -> Result<()> {
        let is_all = u64::from(self.forfeits) == self.results.games() + self.repeats;
        let loser = if self.results.wins > 0 { &self.opponent } else { &self.player };
        ensure!(
            self.forfeits < least || !is_all,
            "{loser} fails in every game, so there is no rating"
        );
        Ok(())
    }
}
