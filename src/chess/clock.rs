//! Time controls, and how much of its time a side should give to a move.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use shakmaty::{ByColor, Color};

/// How many more moves a game is taken to last.
const MOVES_LEFT: f64 = 25.0;
/// The clock is never planned to fall below this many times the overhead of a move.
const RESERVE: f64 = 5.0;
const INCREMENT_SPENT: f64 = 0.8;
/// The most of the usable time that one move gets.
const LARGEST_SHARE: f64 = 0.4;
/// An engine that is given a time for a move uses all of it, and answers a little later.
const GRACE: Duration = Duration::from_millis(100);
const LONGEST_SECONDS: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Game {
        left: ByColor<Duration>,
        increment: Duration,
    },
    /// The same time for every move.
    Move(Duration),
}

fn seconds(text: &str, least: f64) -> Option<Duration> {
    let seconds = text.trim().parse().ok().filter(|time| (least..=LONGEST_SECONDS).contains(time));
    seconds.map(Duration::from_secs_f64)
}

impl Clock {
    /// `SECONDS` or `SECONDS+INCREMENT`.
    pub fn for_game(text: &str) -> Result<Self> {
        let (start, increment) = text.split_once('+').unwrap_or((text, "0"));
        let times = seconds(start, 0.001).zip(seconds(increment, 0.0));
        let (start, increment) =
            times.context("expected seconds and an increment, as in 10+0.1")?;
        Ok(Self::Game { left: ByColor::new_with(|_| start), increment })
    }

    pub fn for_move(text: &str) -> Result<Self> {
        seconds(text, 0.001).map(Self::Move).context("expected seconds, as in 0.1")
    }

    /// The longest that `side` may take now.
    pub fn limit(&self, side: Color) -> Duration {
        match self {
            Self::Game { left, .. } => left[side],
            Self::Move(time) => *time + GRACE,
        }
    }

    /// Charges `side` for a move, and says whether it was in time.
    pub fn charge(&mut self, side: Color, spent: Duration) -> bool {
        let is_in_time = spent <= self.limit(side);
        if let Self::Game { left, increment } = self {
            left[side] = left[side].saturating_sub(spent) + *increment;
        }
        is_in_time
    }

    /// The time to think. `overhead` is what is lost between the engine and the clock at each move,
    /// and the clock is refilled after `moves_to_go`.
    pub fn allowance(&self, side: Color, overhead: Duration, moves_to_go: Option<f64>) -> Duration {
        match *self {
            Self::Move(time) => time.saturating_sub(overhead).max(time / 2),
            Self::Game { left, increment } => {
                let usable = left[side].saturating_sub(overhead.mul_f64(RESERVE));
                let even = usable.div_f64(moves_to_go.unwrap_or(MOVES_LEFT).min(MOVES_LEFT));
                (even + increment.mul_f64(INCREMENT_SPENT)).min(usable.mul_f64(LARGEST_SHARE))
            }
        }
    }
}

/// As PGN's `TimeControl` tag has it.
impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move(time) => write!(f, "{}/move", time.as_secs_f64()),
            Self::Game { left, increment } => {
                write!(f, "{}+{}", left.white.as_secs_f64(), increment.as_secs_f64())
            }
        }
    }
}
