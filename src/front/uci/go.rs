//! The arguments of `position` and `go`, and how long a move may take.

use std::time::Duration;

use anyhow::{Context, Result};
use shakmaty::{Chess, Color, Move, Position};

use crate::chess::{Game, parse_fen, parse_uci};

/// How many more moves a game is taken to last.
const MOVES_LEFT: f64 = 25.0;
/// The clock is never planned to fall below this many times the overhead of a move.
const RESERVE: f64 = 5.0;
const INCREMENT_SPENT: f64 = 0.8;
/// The most of the usable time that one move gets.
const LARGEST_SHARE: f64 = 0.4;

pub fn parse_position(arguments: &str) -> Result<Game> {
    let (start, moves) = arguments.split_once("moves").unwrap_or((arguments, ""));
    let mut game = match start.trim() {
        "startpos" => Game::default(),
        other => Game::new(
            parse_fen(other.strip_prefix("fen").context("expected startpos or fen")?)?.position,
        ),
    };
    for text in moves.split_whitespace() {
        game.play(parse_uci(game.position(), text)?);
    }
    Ok(game)
}

/// Times are in milliseconds.
#[derive(Debug, Default)]
pub struct Go {
    clock: Option<f64>,
    increment: f64,
    moves_to_go: Option<f64>,
    move_time: Option<f64>,
    pub nodes: Option<usize>,
    pub depth: Option<usize>,
    pub seeks_mate: bool,
    pub only: Vec<Move>,
    pub is_infinite: bool,
    pub ponders: bool,
}

impl Go {
    /// Unknown words are passed over, as the protocol asks.
    pub fn parse(arguments: &str, position: &Chess) -> Self {
        let (mut go, words) = (Self::default(), Vec::from_iter(arguments.split_whitespace()));
        let [clock, increment] = match position.turn() {
            Color::White => ["wtime", "winc"],
            Color::Black => ["btime", "binc"],
        };
        for (at, &word) in words.iter().enumerate() {
            // A GUI may send a clock that has already run below zero.
            let number = words
                .get(at + 1)
                .and_then(|next| next.parse::<i64>().ok())
                .map(|number| number.max(0) as f64);
            let count = number.map(|number| (number as usize).max(1));
            match word {
                "movestogo" => go.moves_to_go = number.filter(|&moves| moves > 0.0),
                "movetime" => go.move_time = number,
                "nodes" => go.nodes = count,
                "depth" => go.depth = count,
                "mate" => go.seeks_mate = true,
                "infinite" => go.is_infinite = true,
                "ponder" => go.ponders = true,
                "searchmoves" => {
                    go.only = words[at + 1..]
                        .iter()
                        .filter_map(|text| parse_uci(position, text).ok())
                        .collect()
                }
                _ if word == clock => go.clock = number,
                _ if word == increment => go.increment = number.unwrap_or(0.0),
                _ => {}
            }
        }
        go
    }

    pub fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    /// `overhead` is what is lost between the engine and the clock at each move.
    pub fn time(&self, overhead: f64) -> Option<Duration> {
        let by_clock = self.clock.map(|clock| {
            let usable = clock - RESERVE * overhead;
            let even = usable / self.moves_to_go.map_or(MOVES_LEFT, |moves| moves.min(MOVES_LEFT));
            (even + INCREMENT_SPENT * self.increment).min(LARGEST_SHARE * usable)
        });
        let fixed = self.move_time.map(|time| (time - overhead).max(time / 2.0));
        let time =
            by_clock.into_iter().chain(fixed).reduce(f64::min).filter(|_| !self.is_infinite)?;
        Some(Duration::from_secs_f64(time.max(0.0) / 1000.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_clock_runs_out_however_long_the_game() {
        const OVERHEAD: f64 = 10.0;
        for (start, increment, period) in
            [(1000, 10, 0), (60, 10, 0), (30_000, 0, 0), (500, 0, 20), (100, 5000, 0)]
        {
            let mut clock = f64::from(start);
            for played in 0..200 {
                let to_go = if period > 0 { period - played % period } else { 0 };
                let text =
                    format!("btime 1 wtime {} winc {increment} movestogo {to_go}", clock as i64);
                let planned = Go::parse(&text, &Chess::default()).time(OVERHEAD).unwrap();
                // Even a move that is given no time takes some.
                clock -= planned.as_secs_f64() * 1000.0 + 0.2;
                assert!(clock > 0.0, "{start}+{increment} at move {played}");
                clock += f64::from(increment + if to_go == 1 { start } else { 0 });
            }
        }
    }
}
