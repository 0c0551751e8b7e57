//! Games as PGN.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shakmaty::{Chess, Position};

use crate::chess::{Ending, Game, fen, san};
use crate::support::files;

const LINE_WIDTH: usize = 80;

/// A game's moves in SAN, one entry for each move number: `1. e4 e5`.
pub fn numbered_moves(game: &Game) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for (position, &played) in game.positions().iter().zip(game.moves()) {
        let text = san(position, played);
        match rows.last_mut() {
            Some(row) if position.turn().is_black() => *row = format!("{row} {text}"),
            _ => {
                let dots = position.turn().fold_wb(".", "...");
                rows.push(format!("{}{dots} {text}", position.fullmoves()));
            }
        }
    }
    rows
}

/// A PGN file that games are added to. Games already in it stay.
pub struct PgnFile {
    file: File,
    path: PathBuf,
    games: u64,
}

impl PgnFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: files::open_exclusively(path)?, path: path.to_owned(), games: 0 })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds a game between `players`, White first.
    pub fn append(
        &mut self,
        game: &Game,
        players: [&str; 2],
        ending: Option<Ending>,
    ) -> Result<()> {
        self.games += 1;
        let result = ending.map_or("*", Ending::result);
        let mut tags = vec![
            ("Event", "chessformer".to_owned()),
            ("Site", "?".to_owned()),
            ("Date", chrono::Local::now().format("%Y.%m.%d").to_string()),
            ("Round", self.games.to_string()),
            ("White", players[0].to_owned()),
            ("Black", players[1].to_owned()),
            ("Result", result.to_owned()),
        ];
        let start = fen(&game.positions()[0]);
        if start != fen(&Chess::default()) {
            tags.extend([("SetUp", "1".to_owned()), ("FEN", start)]);
        }
        let is_first = self.file.metadata()?.len() == 0;
        let mut text = String::from(if is_first { "" } else { "\n" });
        for (name, value) in tags {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"");
            text += &format!("[{name} \"{}\"]\n", value.replace(char::is_control, " "));
        }

        let comment = ending.map(|ending| format!("{{{ending}}}"));
        let mut column = LINE_WIDTH;
        for word in numbered_moves(game).into_iter().chain(comment).chain([result.to_owned()]) {
            let fits = column + 1 + word.len() < LINE_WIDTH;
            text.push(if fits { ' ' } else { '\n' });
            column = if fits { column + 1 + word.len() } else { word.len() };
            text += &word;
        }
        text.push('\n');
        let written = self.file.write_all(text.as_bytes());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
