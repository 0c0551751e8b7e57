//! What the network thinks of positions, as tables or as lines of JSON.

use std::io::{BufReader, IsTerminal, Write, stdin, stdout};
use std::ops::ControlFlow::Continue;
use std::path::Path;

use anyhow::{Context, Result};
use console::style;
use rayon::prelude::*;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde::Serialize;
use serde_json::{Value, json};
use shakmaty::san::SanPlus;
use shakmaty::{Chess, Move, Position};

use super::{Pieces, board, review};
use crate::chess::{Game, fen, parse_fen, san, uci};
use crate::engine::{NeuralPlayer, Opinion, Search, Turn};
use crate::formats::{ByMove, Inputs, Item, Lines, Tally};
use crate::support::progress::{Progress, note, warn};
use crate::support::random::hash;

/// Room for the JSON of most positions.
const LINE_BYTES: usize = 2048;
const MOVES_SHOWN: usize = 7;
const REPLIES_SHOWN: usize = 5;
const BAR_WIDTH: f32 = 20.0;

pub struct Analyst {
    pub player: NeuralPlayer,
    /// Annotates whole games.
    pub reviewer: NeuralPlayer,
    /// The most positions that share a pass.
    pub batch: usize,
    pub as_json: bool,
    pub pieces: Pieces,
    pub seed: u64,
}

impl Analyst {
    /// Prints an opinion on the last position of each game.
    pub fn report(&mut self, games: &[Game]) -> Result<()> {
        // A position that is asked about twice gets two draws from the temperature.
        let turn = |game| {
            self.seed = hash([self.seed]);
            Turn { game, id: self.seed }
        };
        let turns: Vec<Turn> = games.iter().map(turn).collect();
        let show = if self.as_json { json_line } else { table };
        let text: String = games
            .par_iter()
            .zip(self.player.think(&turns)?)
            .map(|(game, opinion)| show(self, game, &opinion))
            .collect();
        Ok(stdout().write_all(text.as_bytes())?)
    }

    /// Prints why `text` is not a position.
    pub fn reject(&self, text: &str, error: &anyhow::Error) -> Result<()> {
        if self.as_json {
            writeln!(stdout(), "{}", json!({"fen": text, "error": error.to_string()}))?;
        } else {
            warn(format_args!("{text:?}: {error}"));
        }
        Ok(())
    }

    /// Every position of a file. Its games are annotated, unless JSON is wanted.
    pub fn report_file(&mut self, path: &Path) -> Result<()> {
        let (mut tally, mut waiting, mut items) = (Tally::default(), Vec::new(), 0);
        // On a terminal, the answers themselves show that work is going on.
        let mut progress =
            (!stdout().is_terminal()).then(|| Progress::new("analyse", "games or positions"));
        let inputs = Inputs::new(&[path])?;
        let _ = inputs.read(&mut tally, |item, _| {
            items += 1;
            progress.iter_mut().for_each(|bar| bar.update(items, inputs.share_read(), String::new));
            if let (Item::Game(read), false) = (&item, self.as_json) {
                writeln!(stdout(), "{}", review::annotate(&self.reviewer, read)?)?;
                return Ok(Continue(()));
            }
            let whole = item.into_game();
            for game in (0..).map_while(|ply| whole.stage(ply)) {
                waiting.push(game);
                if waiting.len() == self.batch {
                    self.report(&std::mem::take(&mut waiting))?;
                }
            }
            Ok(Continue(()))
        })?;
        if items == 0 { Err(tally.nothing_found("position")) } else { self.report(&waiting) }
    }

    /// One FEN a line from standard input. Lines that have already arrived share a batch, and no
    /// answer waits for a line that has not.
    pub fn report_standard_input(&mut self) -> Result<()> {
        if stdin().is_terminal() && !self.as_json {
            return self.prompt();
        }
        let mut lines = Lines::new(BufReader::with_capacity(1 << 16, stdin().lock()));
        let mut waiting = Vec::new();
        while let Some(line) = lines.next_line().context("cannot read standard input")? {
            match parse_fen(&line) {
                Ok(parsed) => waiting.push(Game::new(parsed.position)),
                Err(_) if line.is_empty() => {}
                Err(error) => {
                    self.report(&std::mem::take(&mut waiting))?;
                    self.reject(&line, &error)?;
                }
            }
            let has_arrived = lines.reader().buffer().trim_ascii_start().contains(&b'\n');
            if waiting.len() >= self.batch || !has_arrived {
                self.report(&std::mem::take(&mut waiting))?;
            }
        }
        self.report(&waiting)
    }

    fn prompt(&mut self) -> Result<()> {
        note("Type or paste a FEN. Type quit to end.");
        let mut editor = DefaultEditor::new()?;
        loop {
            let typed = match editor.readline("FEN: ") {
                Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(()),
                typed => typed?,
            };
            editor.add_history_entry(&typed)?;
            for line in typed.lines().map(str::trim).filter(|line| !line.is_empty()) {
                match parse_fen(line) {
                    Ok(parsed) => self.report(&[Game::new(parsed.position)])?,
                    Err(_) if ["quit", "exit", "q"].contains(&&line.to_lowercase()[..]) => {
                        return Ok(());
                    }
                    Err(error) => self.reject(line, &error)?,
                }
            }
        }
    }
}

/// A line of JSON. It is written without a map in between, which would cost as much as a small network.
#[derive(Serialize)]
struct Answer<'a> {
    fen: String,
    #[serde(rename = "move")]
    choice: Option<String>,
    value: Option<f32>,
    policy: ByMove<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    search: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ending: Option<String>,
}

fn json_line(
    Analyst { player, .. }: &Analyst,
    game: &Game,
    Opinion { choice, evaluation, findings }: &Opinion,
) -> String {
    let best = findings.lines.first().filter(|_| player.options().search != Search::None);
    let search = best.map(|best| {
        let moves: Vec<_> = best.moves.iter().map(|&legal| uci(legal).to_string()).collect();
        json!({"value": best.value, "mate": best.mate(), "line": moves, "nodes": findings.nodes})
    });
    let ending = game.ending();
    let answer = Answer {
        fen: fen(game.position()),
        choice: choice.map(|legal| uci(legal).to_string()),
        value: player.evaluator().has_value_head.then_some(evaluation.value),
        policy: ByMove(&evaluation.policy),
        search,
        result: ending.map(|ending| ending.result()),
        ending: ending.map(|ending| ending.to_string()),
    };
    let mut line = Vec::with_capacity(LINE_BYTES);
    serde_json::to_writer(&mut line, &answer).expect("its keys are strings");
    line.push(b'\n');
    String::from_utf8(line).expect("JSON is text")
}

fn table(Analyst { player, pieces, .. }: &Analyst, game: &Game, opinion: &Opinion) -> String {
    let (position, Opinion { choice, evaluation, findings }) = (game.position(), opinion);
    let mover = position.turn().fold_wb("White", "Black");
    let has_searched = player.options().search != Search::None;
    let mut panel =
        Vec::from_iter(game.ending().map(|ending| format!("{ending}. {}", ending.result())));
    if let Some(choice) = choice {
        let mut headline = format!("{} ({})", style(san(position, *choice)).bold(), uci(*choice));
        if has_searched || player.evaluator().has_value_head {
            let (value, chances) = (opinion.value(), 50.0 * (opinion.value() + 1.0));
            headline += &format!(", value {value:+.2} for {mover} (chances {chances:.0}%)");
        }
        panel.push(headline);
    }
    let row = |legal: Move, probability: f32, rest: String| {
        format!("  {:<7} {:>5.1}% {rest}", san(position, legal), 100.0 * probability)
    };
    if has_searched && choice.is_some() {
        panel.push(style("  move    policy  value  line").dim().to_string());
        panel.extend(findings.lines.iter().take(MOVES_SHOWN).map(|line| {
            let likelihood = evaluation.policy.iter().find(|(legal, _)| *legal == line.moves[0]);
            let value =
                line.mate().map_or(format!("{:+.2}", line.value), |moves| format!("#{moves}"));
            let replies = sans(position, &line.moves).into_iter().skip(1).take(REPLIES_SHOWN);
            let rest = format!("{value:>6}  {}", replies.collect::<Vec<_>>().join(" "));
            row(line.moves[0], likelihood.map_or(0.0, |&(_, probability)| probability), rest)
        }));
    } else {
        panel.extend(evaluation.policy.iter().take(MOVES_SHOWN).map(|&(legal, probability)| {
            let bar = style("#".repeat((probability * BAR_WIDTH).round() as usize)).cyan();
            row(legal, probability, bar.to_string())
        }));
    }
    format!("{}\n{}\n", fen(position), board::draw(game, position.turn(), *pieces, panel))
}

/// The moves of a line in SAN.
fn sans(start: &Chess, moves: &[Move]) -> Vec<String> {
    let mut position = start.clone();
    moves
        .iter()
        .map(|&legal| SanPlus::from_move_and_play_unchecked(&mut position, legal).to_string())
        .collect()
}
