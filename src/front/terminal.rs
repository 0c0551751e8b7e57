//! Playing at a prompt.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use console::{Term, style};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use shakmaty::{Color, Position};

use super::{Pieces, Session, board};
use crate::chess::{fen, parse_move, san};
use crate::engine::NeuralPlayer;
use crate::formats::{PgnFile, numbered_moves};

const DEFAULT_PGN: &str = "game.pgn";
/// The lines between the two players' names.
const MOVES_SHOWN: usize = 6;
const WELCOME: &str = "Type a move, like e4, Nf3 or g1f3. Type help for the commands.";
const HELP: &str = "\
Moves are SAN (e4, Nf3, O-O, e8=Q) or UCI (g1f3).
  undo         take back your last move
  hint         ask the network for a move
  moves        list the legal moves
  resign       give up this game
  new          start again
  flip         turn the board round
  fen          print the position
  save [FILE]  add the game to a PGN file
  quit         leave";

/// Plays until the person leaves. With `pgn`, every game is added to it, however the program ends.
pub fn play(
    session: Session,
    adviser: NeuralPlayer,
    pgn: Option<PgnFile>,
    pieces: Pieces,
) -> Result<()> {
    let mut screen = Screen {
        bottom: session.human().unwrap_or(Color::White),
        session,
        adviser,
        pgn,
        pieces,
        saved: None,
    };
    let played = screen.run();
    let saved = screen.keep_game();
    played.and(saved)
}

struct Screen {
    session: Session,
    adviser: NeuralPlayer,
    pgn: Option<PgnFile>,
    bottom: Color,
    pieces: Pieces,
    /// The game as `pgn` last got it: its id, and whether it was over.
    saved: Option<(u64, bool)>,
}

/// What a typed line leads to.
enum Response {
    /// The board again, with this line under it.
    Redraw(String),
    Say(String),
    Quit,
}

impl Screen {
    fn run(&mut self) -> Result<()> {
        let mut editor = DefaultEditor::new()?;
        let mut response = Response::Redraw(WELCOME.into());
        loop {
            match response {
                Response::Redraw(message) => self.advance(&message)?,
                Response::Say(message) => writeln!(stdout(), "{message}")?,
                Response::Quit => return Ok(()),
            }
            let prompt = if self.session.ending().is_some() { "> " } else { "Your move: " };
            response = match editor.readline(prompt) {
                Ok(line) => {
                    editor.add_history_entry(&line)?;
                    self.obey(line.trim())
                        .unwrap_or_else(|mistake| Response::Say(format!("{mistake:#}")))
                }
                Err(ReadlineError::Eof | ReadlineError::Interrupted) => Response::Quit,
                Err(ReadlineError::Io(error))
                    if error.kind() == std::io::ErrorKind::InvalidData =>
                {
                    Response::Say("That is not text that I can read.".into())
                }
                Err(error) => return Err(error.into()),
            };
        }
    }

    /// Lets the opponent move if it may, and shows the result.
    fn advance(&mut self, message: &str) -> Result<()> {
        self.keep_up()?;
        if Term::stdout().is_term() {
            self.draw(&[])?;
        }
        let mut lines = Vec::new();
        if self.session.reply()? {
            let game = self.session.game();
            let ply = game.moves().len() - 1;
            let name = self.session.name_of(game.positions()[ply].turn());
            lines.push(format!(
                "{name} played {}.",
                style(san(&game.positions()[ply], game.moves()[ply])).bold()
            ));
        }
        self.keep_up()?;
        match self.session.ending() {
            Some(ending) => {
                lines.push(style(format!("{ending}. {}", ending.result())).bold().to_string());
                lines.extend(self.session.teach().err().map(|error| format!("{error:#}")));
                lines.push("Type new, undo, save or quit.".into());
            }
            None => {
                lines.extend(
                    self.session.game().position().is_check().then(|| "You are in check.".into()),
                );
                lines.extend(Some(message.to_owned()).filter(|message| !message.is_empty()));
            }
        }
        self.draw(&lines)
    }

    fn draw(&self, messages: &[String]) -> Result<()> {
        let game = self.session.game();
        let player = |side: Color| {
            let lead = board::material_lead(game.position().board(), side);
            format!("{} {}", style(self.session.name_of(side)).bold(), style(lead).green())
        };
        let mut moves = numbered_moves(game);
        moves.drain(..moves.len().saturating_sub(MOVES_SHOWN));
        moves.resize(MOVES_SHOWN, String::new());
        let moves = moves.into_iter().map(|row| format!("  {}", style(row).dim()));
        let panel = [player(!self.bottom)].into_iter().chain(moves).chain([player(self.bottom)]);

        let mut text = format!("\n{}\n", board::draw(game, self.bottom, self.pieces, panel));
        text.extend(messages.iter().map(|line| format!("{line}\n")));
        if Term::stdout().is_term() {
            Term::stdout().clear_screen()?;
        }
        Ok(stdout().write_all(text.as_bytes())?)
    }

    /// An error here is the person's mistake, and the game goes on.
    fn obey(&mut self, line: &str) -> Result<Response> {
        let (word, argument) = line.split_once(' ').unwrap_or((line, ""));
        let position = self.session.game().position().clone();
        let redraw = |message: &str| Response::Redraw(message.into());
        Ok(match word.to_lowercase().as_str() {
            "" | "board" => redraw(""),
            "help" | "?" => Response::Say(HELP.into()),
            "quit" | "exit" | "q" => Response::Quit,
            "fen" => Response::Say(fen(&position)),
            "save" => Response::Say(format!("Saved to {}.", self.save(argument.trim())?.display())),
            "undo" if self.session.undo() => redraw("Taken back."),
            "undo" => Response::Say("There is nothing to take back.".into()),
            "flip" => {
                self.bottom = !self.bottom;
                redraw("")
            }
            "new" => {
                self.keep_game()?;
                self.session.restart();
                redraw("A new game.")
            }
            _ if self.session.ending().is_some() => {
                Response::Say("The game is over. Type new, undo, save or quit.".into())
            }
            "hint" => Response::Say(self.hint()?),
            "moves" => Response::Say(
                position
                    .legal_moves()
                    .iter()
                    .map(|&legal| san(&position, legal))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            "resign" => {
                self.session.resign();
                redraw("")
            }
            _ => {
                let is_word = !line.contains(|c: char| c.is_ascii_digit() || c == '-');
                let advice = if is_word { " Type help for the commands." } else { "" };
                self.session.play(
                    parse_move(&position, line)
                        .map_err(|error| anyhow::anyhow!("{error}{advice}"))?,
                );
                redraw("")
            }
        })
    }

    fn hint(&self) -> Result<String> {
        let opinion = self.adviser.think(&[self.session.turn()])?.remove(0);
        let suggested = opinion.choice.map(|legal| san(self.session.game().position(), legal));
        let chances = 50.0 * (opinion.value() + 1.0);
        Ok(format!(
            "Try {}. The network puts your chances at {chances:.0}%.",
            suggested.unwrap_or_default()
        ))
    }

    fn state(&self) -> Option<(u64, bool)> {
        Some((self.session.game().id(), self.session.ending().is_some()))
    }

    fn save(&mut self, name: &str) -> Result<PathBuf> {
        let own_path = self.pgn.as_ref().map(|file| file.path().to_owned());
        if let Some(path) = own_path.filter(|path| name.is_empty() || path == name) {
            self.add_to_pgn()?;
            return Ok(path);
        }
        let path =
            Path::new(if name.is_empty() { DEFAULT_PGN } else { name.trim_matches(['"', '\'']) });
        self.session.save(&mut PgnFile::open(path)?)?;
        Ok(path.to_owned())
    }

    fn is_untouched(&self) -> bool {
        self.session.game().moves().is_empty() && self.session.ending().is_none()
    }

    /// Keeps the file at the present move, since the program may end at any moment.
    fn keep_up(&mut self) -> Result<()> {
        let is_wanted = !self.is_untouched() || self.saved.is_some();
        let is_due = is_wanted && self.pgn.as_ref().is_some_and(PgnFile::is_revisable);
        if is_due { self.add_to_pgn() } else { Ok(()) }
    }

    /// Saves a game that is being left, if anything happened in it.
    fn keep_game(&mut self) -> Result<()> {
        if !self.is_untouched() {
            self.add_to_pgn()?;
        } else if let Some(file) =
            self.pgn.as_mut().filter(|file| self.saved.is_some() && file.is_revisable())
        {
            file.retract()?;
        }
        self.saved = None;
        Ok(())
    }

    fn add_to_pgn(&mut self) -> Result<()> {
        let state = self.state();
        if let Some(file) = self.pgn.as_mut().filter(|_| self.saved != state) {
            if self.saved.take().is_some() && file.is_revisable() {
                file.retract()?;
            }
            self.session.save(file)?;
            self.saved = state;
        }
        Ok(())
    }
}
