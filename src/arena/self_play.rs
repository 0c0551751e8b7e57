//! A player's games against itself, as a stream.

use anyhow::Result;
use shakmaty::ByColor;

use super::{Fixture, play_games};
use crate::chess::Game;
use crate::engine::Player;
use crate::support::random::hash;

/// Games played together: enough to fill a batch, few enough that the first comes at once.
const WAVE: u64 = 64;

/// `count` games from the initial position, made as they are asked for. Their variety comes from
/// the player's own randomness, so no opening of a match is favoured.
pub fn self_play(
    player: &mut dyn Player,
    count: u64,
    seed: u64,
) -> impl Iterator<Item = Result<Game>> {
    let mut ready = Vec::new();
    (0..count).filter_map(move |number| {
        if ready.is_empty() {
            let fixture = |number| Fixture {
                id: hash([seed, number]),
                game: Game::default(),
                players: ByColor::default(),
                max_plies: None,
            };
            let played = play_games(
                &mut [&mut *player],
                (number..count.min(number + WAVE)).map(fixture),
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
