//! A player's games against itself: as a stream, or to learn from.

use anyhow::Result;
use shakmaty::{ByColor, Color};

use super::{Fixture, Results, Starts, play_games};
use crate::chess::Game;
use crate::engine::Player;
use crate::support::interrupt;
use crate::support::random::hash;

/// Games played together: enough to fill a batch, few enough that the first comes at once.
const WAVE: u64 = 64;
/// Games between two lessons, so that later games draw on earlier ones.
const LESSON: u64 = 8;

fn fixture(seed: u64, number: u64) -> Fixture {
    Fixture {
        id: hash([seed, number]),
        game: Game::default(),
        players: ByColor::default(),
        max_plies: None,
    }
}

/// Has the player learn from `count` games against itself, and returns White's results. Ctrl-C
/// keeps the games that are over. `on_finished` is told how many those are.
pub fn practise(
    player: &mut dyn Player,
    count: u64,
    seed: u64,
    mut on_finished: impl FnMut(u64),
) -> Result<Results> {
    let mut results = Results::default();
    for first in (0..count).step_by(LESSON as usize).take_while(|_| !interrupt::requested()) {
        let (mut games, numbers) = (Vec::new(), first..count.min(first + LESSON));
        play_games(&mut [&mut *player], numbers.map(|number| fixture(seed, number)), |finished| {
            results.count(finished.ending, Color::White);
            on_finished(results.games());
            games.push(finished);
            Ok(())
        })?;
        let games: Vec<_> =
            games.iter().map(|finished| (&finished.fixture.game, finished.ending)).collect();
        player.learn(&games, &Color::ALL)?;
    }
    Ok(results)
}

/// `count` games, made as they are asked for. Their variety comes from `starts` and the player's own
/// randomness, so no opening of a match is favoured.
pub fn self_play(
    player: &mut dyn Player,
    count: u64,
    starts: Starts,
    max_plies: Option<usize>,
    seed: u64,
) -> impl Iterator<Item = Result<Game>> {
    let mut ready = Vec::new();
    (0..count).filter_map(move |number| {
        let started =
            |number| Fixture { game: starts.game(number), max_plies, ..fixture(seed, number) };
        if ready.is_empty() {
            let played = play_games(
                &mut [&mut *player],
                (number..count.min(number + WAVE)).map(started),
                |finished| {
                    ready.push(finished.fixture);
                    Ok(())
                },
            );
            if let Err(error) = played {
                return Some(Err(error));
            }
            // Not in the order of finishing, which would put the shortest games first.
            ready.sort_by_key(|fixture| fixture.id);
        }
        ready.pop().map(|fixture| Ok(fixture.game))
    })
}
