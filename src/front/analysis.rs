//! What the network thinks of positions, as tables or as lines of JSON.

use std::io::{BufRead, BufReader, IsTerminal, Write, stdin, stdout};
use std::ops::ControlFlow::Continue;
use std::path::Path;

use anyhow::Result;
use console::style;
use serde_json::{Map, Value, json};
use shakmaty::Position;

use super::board;
use crate::chess::{Game, fen, parse_fen, san, uci};
use crate::engine::{NeuralPlayer, Opinion, Turn};
use crate::formats::{Inputs, Tally};
use crate::support::progress::{note, warn};
use crate::support::random::hash;

const BATCH: usize = 256;
const MOVES_SHOWN: usize = 7;
const BAR_WIDTH: f32 = 20.0;

pub struct Analyst {
    pub player: NeuralPlayer,
    pub as_json: bool,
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
            .iter()
            .zip(self.player.think(&turns)?)
            .map(|(game, opinion)| show(game, &opinion))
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

    /// Every position of every game or line in a file.
    pub fn report_file(&mut self, path: &Path) -> Result<()> {
        let (mut tally, mut waiting, mut is_empty) = (Tally::default(), Vec::new(), true);
        let _ = Inputs::new(&[path])?.read(&mut tally, |item, _| {
            let whole = item.into_game();
            let mut game = Game::new(whole.positions()[0].clone());
            for played in whole.moves().iter().map(Some).chain([None]) {
                waiting.push(game.clone());
                played.into_iter().for_each(|&legal| game.play(legal));
                if waiting.len() == BATCH {
                    self.report(&std::mem::take(&mut waiting))?;
                }
            }
            is_empty = false;
            Ok(Continue(()))
        })?;
        if is_empty { Err(tally.nothing_found("position")) } else { self.report(&waiting) }
    }

    /// One FEN a line from standard input. Lines that have already arrived share a batch, and no
    /// answer waits for a line that has not.
    pub fn report_standard_input(&mut self) -> Result<()> {
        if stdin().is_terminal() {
            note("Type one FEN a line, and Ctrl-D to end.");
        }
        let mut input = BufReader::with_capacity(1 << 16, stdin().lock());
        let (mut waiting, mut bytes) = (Vec::new(), Vec::new());
        while input.read_until(b'\n', &mut bytes)? > 0 {
            for line in String::from_utf8_lossy(&bytes)
                .split('\r')
                .map(str::trim)
                .filter(|line| !line.is_empty())
            {
                match parse_fen(line) {
                    Ok(parsed) => waiting.push(Game::new(parsed.position)),
                    Err(error) => {
                        self.report(&std::mem::take(&mut waiting))?;
                        self.reject(line, &error)?;
                    }
                }
            }
            bytes.clear();
            if waiting.len() >= BATCH || !input.buffer().contains(&b'\n') {
                self.report(&std::mem::take(&mut waiting))?;
            }
        }
        self.report(&waiting)
    }
}

fn json_line(game: &Game, Opinion { choice, evaluation }: &Opinion) -> String {
    let policy = evaluation
        .policy
        .iter()
        .map(|&(legal, probability)| (uci(legal).to_string(), json!(probability)));
    let mut line = json!({
        "fen": fen(game.position()),
        "move": choice.map(|legal| uci(legal).to_string()),
        "value": evaluation.value,
    });
    line["policy"] = Value::Object(policy.collect::<Map<_, _>>());
    if let Some(ending) = game.ending() {
        line["result"] = ending.result().into();
        line["ending"] = ending.to_string().into();
    }
    format!("{line}\n")
}

fn table(game: &Game, Opinion { choice, evaluation }: &Opinion) -> String {
    let position = game.position();
    let mover = position.turn().fold_wb("White", "Black");
    let mut panel =
        Vec::from_iter(game.ending().map(|ending| format!("{ending}. {}", ending.result())));
    if let Some(choice) = choice {
        let chosen = style(san(position, *choice)).bold();
        panel.push(format!(
            "{chosen} ({}), value {:+.2} for {mover}",
            uci(*choice),
            evaluation.value
        ));
    }
    panel.extend(evaluation.policy.iter().take(MOVES_SHOWN).map(|&(legal, probability)| {
        let bar = style("#".repeat((probability * BAR_WIDTH).round() as usize)).cyan();
        format!("  {:<7} {:>5.1}% {bar}", san(position, legal), 100.0 * probability)
    }));
    format!("{}\n{}\n", fen(position), board::draw(game, position.turn(), panel))
}
