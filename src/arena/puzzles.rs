//! Measuring a player on Lichess puzzles.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use anyhow::Result;
use serde::Serialize;
use shakmaty::Position;

use super::rating::expected_score;
use super::{Rating, Results};
use crate::chess::{Game, Puzzle};
use crate::engine::{Answer, Player, Turn};
use crate::formats::{Inputs, Item, Tally};
use crate::support::interrupt;
use crate::support::progress::Progress;
use crate::support::random::hash;

pub const BAND_WIDTH: u32 = 400;
const MOST_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Solved {
    pub puzzles: u64,
    pub solved: u64,
    pub accuracy: f64,
}

impl Solved {
    /// Wilson's 95% interval of the accuracy.
    pub fn interval(&self) -> [f64; 2] {
        let results = Results::new(self.solved, 0, self.puzzles - self.solved);
        let Rating { elo_low, elo_high, .. } = Rating::fit(&[(0.0, results)]);
        [elo_low.map_or(0.0, expected_score), elo_high.map_or(1.0, expected_score)]
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub player: String,
    #[serde(flatten)]
    pub total: Solved,
    /// The 95% interval of its accuracy.
    pub interval: [f64; 2],
    /// It was stopped before the end of the file.
    pub partial: bool,
    /// By the lowest rating of each band.
    pub by_rating: BTreeMap<u32, Solved>,
    pub by_theme: BTreeMap<String, Solved>,
    pub skipped: BTreeMap<&'static str, u64>,
}

/// A puzzle is solved when every move of the player's is the puzzle's own, or mates.
pub fn solve(
    player: &mut dyn Player,
    inputs: &Inputs,
    limit: Option<u64>,
    seed: u64,
) -> Result<Report> {
    let mut report = Report { player: player.name(), ..Report::default() };
    let (mut tally, mut waiting) = (Tally::default(), Vec::new());
    let mut progress = Progress::new("eval", "puzzles");
    let _ = inputs.read(&mut tally, |item, tally| {
        match item {
            Item::Puzzle(puzzle) => waiting.push(puzzle),
            _ => tally.skip("not a puzzle"),
        }
        if waiting.len() == player.capacity().min(MOST_AT_ONCE) {
            attempt(player, std::mem::take(&mut waiting), seed, &mut report)?;
            progress.update(report.total.puzzles, inputs.share_read(), String::new);
        }
        let is_enough = limit == Some(report.total.puzzles + waiting.len() as u64);
        Ok(if is_enough || interrupt::requested() { Break(()) } else { Continue(()) })
    })?;
    attempt(player, waiting, seed, &mut report)?;
    if report.total.puzzles == 0 {
        return Err(tally.nothing_found("puzzle"));
    }
    Ok(Report {
        skipped: tally.skipped,
        interval: report.total.interval(),
        partial: interrupt::requested(),
        ..report
    })
}

fn attempt(
    player: &mut dyn Player,
    puzzles: Vec<Puzzle>,
    seed: u64,
    report: &mut Report,
) -> Result<()> {
    let set_up = |(puzzle, number): (Puzzle, u64)| {
        let mut game = Game::new(puzzle.line.positions()[0].clone());
        game.play(puzzle.line.moves()[0]);
        (puzzle, game, hash([seed, number]))
    };
    let mut open: Vec<_> = puzzles.into_iter().zip(report.total.puzzles..).map(set_up).collect();
    while !open.is_empty() {
        let turns: Vec<Turn> = open.iter().map(|(_, game, id)| Turn { game, id: *id }).collect();
        let answers = player.choose(&turns)?;
        let unless_failed = |answer| match answer {
            Answer::Failed(error) => Err(error.context(format!("{} fails", player.name()))),
            answer => Ok(answer),
        };
        let answers = answers.into_iter().map(unless_failed).collect::<Result<Vec<_>>>()?;
        let mut answers = answers.into_iter();
        open.retain_mut(|(puzzle, game, id)| {
            let verdict = judge(puzzle, game, answers.next());
            if let Some(is_solved) = verdict {
                report.count(puzzle, is_solved);
                player.forget(*id);
            }
            verdict.is_none()
        });
    }
    Ok(())
}

/// Whether an answer solves or fails the puzzle. If neither, the opponent's reply is played.
fn judge(puzzle: &Puzzle, game: &mut Game, answer: Option<Answer>) -> Option<bool> {
    let Some(Answer::Move(chosen)) = answer else { return Some(false) };
    let rest = &puzzle.line.moves()[game.moves().len()..];
    game.play(chosen);
    if chosen != rest[0] || rest.len() <= 2 {
        return Some(chosen == rest[0] || game.position().is_checkmate());
    }
    game.play(rest[1]);
    None
}

impl Report {
    fn count(&mut self, puzzle: &Puzzle, is_solved: bool) {
        let add = |group: &mut Solved| {
            group.puzzles += 1;
            group.solved += u64::from(is_solved);
            group.accuracy = group.solved as f64 / group.puzzles as f64;
        };
        add(&mut self.total);
        if let Some(rating) = puzzle.rating {
            add(self.by_rating.entry(rating / BAND_WIDTH * BAND_WIDTH).or_default());
        }
        puzzle.themes.iter().for_each(|theme| add(self.by_theme.entry(theme.clone()).or_default()));
    }
}
