//! The arguments of `position` and `go`, and how long a move may take.

use std::time::Duration;

use anyhow::{Context, Result};
use shakmaty::{ByColor, Chess, Color, Move, Position};

use crate::chess::{Clock, Game, parse_fen, parse_uci};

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
        let time = |milliseconds: f64| Duration::from_secs_f64(milliseconds / 1000.0);
        let by_clock = self.clock.map(|left| Clock::Game {
            left: ByColor::new_with(|_| time(left)),
            increment: time(self.increment),
        });
        let clocks = by_clock.into_iter().chain(self.move_time.map(time).map(Clock::Move));
        let times =
            clocks.map(|clock| clock.allowance(Color::White, time(overhead), self.moves_to_go));
        times.min().filter(|_| !self.is_infinite)
    }

    /// Whether only a depth or a mate ends it. Those are meant for engines a thousand times as
    /// quick, and could take hours.
    pub fn needs_a_limit(&self) -> bool {
        (self.depth.is_some() || self.seeks_mate) && self.nodes.is_none() && !self.is_infinite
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
