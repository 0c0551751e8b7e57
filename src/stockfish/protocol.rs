//! The UCI text that we send and read.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result};
use shakmaty::{Chess, Move, Position};

use crate::chess::{Clock, Score, parse_uci};

/// How far a search goes. Never a time, so that results do not depend on the computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Depth(u32),
    Nodes(u64),
}

/// Both the words of the `go` command and the way that reports name a budget.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depth(depth) => write!(f, "depth {depth}"),
            Self::Nodes(nodes) => write!(f, "nodes {nodes}"),
        }
    }
}

impl Budget {
    /// A generous guess at the nodes that a search of `lines` lines takes.
    pub fn nodes(self, lines: usize) -> f64 {
        match self {
            Self::Depth(depth) => 200.0 * lines as f64 * 1.7f64.powi(depth.min(50) as i32),
            Self::Nodes(nodes) => nodes as f64,
        }
    }

    /// How long to wait before calling an engine hung: some fifty times what the search needs.
    pub(super) fn patience(self, lines: usize) -> Duration {
        Duration::from_secs_f64(10.0 + (self.nodes(lines) / 20_000.0).min(1e7))
    }
}

/// A clock in the words of the `go` command.
pub(super) fn clock_words(clock: &Clock) -> String {
    match clock {
        Clock::Move(time) => format!("movetime {}", time.as_millis()),
        Clock::Game { left, increment } => {
            let [white, black, more] =
                [left.white, left.black, *increment].map(|time| time.as_millis());
            format!("wtime {} btime {} winc {more} binc {more}", white.max(1), black.max(1))
        }
    }
}

/// The best moves of a position, best first, all searched to one depth.
#[derive(Debug, PartialEq)]
pub struct Analysis {
    pub depth: u32,
    pub ranked: Vec<(Move, Score)>,
}

/// Reads the last depth at which all `lines` have exact scores. A search that is stopped by its
/// budget ends with bounds and with lines of mixed depths, which cannot be compared.
pub fn parse_analysis(output: &[String], position: &Chess, lines: usize) -> Result<Analysis> {
    let wanted = lines.min(position.legal_moves().len());
    let mut groups: Vec<Vec<Info>> = Vec::new();
    for info in output.iter().filter_map(|line| Info::parse(line)) {
        match groups.last_mut() {
            _ if info.rank == 1 => groups.push(vec![info]),
            Some(group) if group[0].depth == info.depth && group.len() + 1 == info.rank => {
                group.push(info);
            }
            _ => {}
        }
    }
    // Of equally full groups, the last is the deepest.
    let fullest = groups.iter().max_by_key(|group| group.len().min(wanted));
    let group = fullest.context("the engine gave no exact score")?;
    let mut ranked: Vec<(Move, Score)> = Vec::with_capacity(wanted);
    for info in group {
        let legal = parse_uci(position, info.first_move)?;
        if ranked.iter().all(|&(seen, _)| seen != legal) {
            ranked.push((legal, info.score));
        }
    }
    Ok(Analysis { depth: group[0].depth, ranked })
}

/// An `info` line with an exact score.
struct Info<'a> {
    depth: u32,
    rank: usize,
    score: Score,
    first_move: &'a str,
}

impl<'a> Info<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.strip_prefix("info ")?.split_ascii_whitespace();
        let (mut depth, mut rank, mut score) = (None, 1, None);
        loop {
            match words.next()? {
                "depth" => depth = words.next()?.parse().ok(),
                "multipv" => rank = words.next()?.parse().ok()?,
                "cp" => score = words.next()?.parse().ok().map(Score::Cp),
                "mate" => score = words.next()?.parse().ok().map(Score::Mate),
                "lowerbound" | "upperbound" | "string" => return None,
                "pv" => {
                    return Some(Self {
                        depth: depth?,
                        rank,
                        score: score?,
                        first_move: words.next()?,
                    });
                }
                _ => {}
            }
        }
    }
}

/// The name in an `option` line, and its range if it is a number.
pub fn parse_option(line: &str) -> Option<(String, Option<RangeInclusive<i64>>)> {
    let (name, rest) = line.strip_prefix("option name ")?.split_once(" type ")?;
    let bound = |word: &str| rest.split(word).nth(1)?.split_whitespace().next()?.parse().ok();
    Some((name.to_owned(), bound(" min ").zip(bound(" max ")).map(|(min, max)| min..=max)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::uci;

    fn read(output: &str, lines: usize) -> Result<(u32, Vec<(String, Score)>)> {
        let output: Vec<String> = output.lines().map(|line| line.trim().to_owned()).collect();
        let analysis = parse_analysis(&output, &Chess::default(), lines)?;
        let named = analysis.ranked.iter().map(|&(legal, score)| (uci(legal).to_string(), score));
        Ok((analysis.depth, named.collect()))
    }

    #[test]
    fn a_bound_is_not_a_score() {
        let output = "info string cp 900 pv a2a3
            info depth 3 multipv 1 score cp 31 nodes 200 pv e2e4 e7e5
            info depth 4 multipv 1 score cp 90 lowerbound nodes 300 pv d2d4";
        assert_eq!(read(output, 1).unwrap(), (3, vec![("e2e4".into(), Score::Cp(31))]));
    }

    #[test]
    fn a_depth_that_was_cut_short_is_not_used() {
        let output = "info depth 3 multipv 1 score mate 9 pv e2e4
            info depth 3 multipv 2 score cp -4 pv c2c4
            info depth 4 multipv 1 score cp 50 pv d2d4
            info depth 3 multipv 2 score cp -4 pv c2c4";
        let whole = vec![("e2e4".into(), Score::Mate(9)), ("c2c4".into(), Score::Cp(-4))];
        assert_eq!(read(output, 2).unwrap(), (3, whole));
    }

    #[test]
    fn nonsense_is_an_error() {
        assert!(read("bestmove e2e4", 1).is_err());
        assert!(read("info depth 1 score cp 1 pv e2e5", 1).is_err());
    }
}
