//! Playing games, and measuring players by them and by puzzles.

mod game_loop;
mod matches;
mod openings;
pub mod puzzles;
mod rating;
mod self_play;

pub use game_loop::{Finished, Fixture, play_games};
pub use matches::{Gauntlet, MatchResult, Report};
pub use openings::Book;
pub use rating::{Rating, Results};
pub use self_play::self_play;
