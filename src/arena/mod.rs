//! Playing games, and measuring players by them, by puzzles and by positions.

mod game_log;
mod game_loop;
mod joint_rating;
pub mod ladder;
pub mod matches;
mod means;
mod openings;
pub mod positions;
pub mod puzzles;
mod rating;
mod referee;
mod self_play;
mod sprt;
mod starts;
pub mod tournament;

pub use game_log::GameLog;
pub use game_loop::{Finished, Fixture, play_games};
use game_loop::{Outcome, Pace, play_at};
use joint_rating::{best_anchor, fit_together};
pub use openings::Book;
pub use rating::{Rating, Results};
pub use referee::{Conditions, MatchResult, Referee};
pub use self_play::{practise, self_play};
pub use sprt::{Sprt, Verdict};
pub use starts::Starts;
