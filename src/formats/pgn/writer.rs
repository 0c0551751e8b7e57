//! Games as PGN.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shakmaty::{Chess, Position};

use super::split::begins_game;
use super::words;
use crate::chess::{Ending, Game, fen, san};
use crate::formats::unpack::BUFFER_BYTES;
use crate::support::files;
use crate::support::text::printable;

const LINE_WIDTH: usize = 80;

/// A game's moves in SAN, one entry for each move number: `1. e4 e5`.
pub fn numbered_moves(game: &Game) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for (position, &played) in game.positions().iter().zip(game.moves()) {
        let text = san(position, played);
        match rows.last_mut() {
            Some(row) if position.turn().is_black() => *row = format!("{row} {text}"),
            _ => rows.push(format!("{} {text}", move_number(position))),
        }
    }
    rows
}

/// The seven tags that every game has. White is the first of the `players`.
pub fn roster(
    round: u64,
    players: [&str; 2],
    ending: Option<Ending>,
) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let (date, round) = (chrono::Local::now().format("%Y.%m.%d").to_string(), round.to_string());
    let values = [
        "chessformer",
        "?",
        &date,
        &round,
        players[0],
        players[1],
        ending.map_or("*", Ending::result),
    ];
    ["Event", "Site", "Date", "Round", "White", "Black", "Result"]
        .into_iter()
        .zip(values.map(str::to_owned))
}

/// Something that follows a move.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// As it is written: `$4` or `??`.
    Glyph(String),
    /// Without its braces.
    Comment(String),
    /// With its brackets.
    Variation(String),
    /// A null move and all after it, with which the game ends.
    Rest(String),
}

/// One game. `notes` says what follows it after each number of half-moves, from 0 up.
pub fn pgn_text<'a>(
    tags: impl Iterator<Item = (&'a str, String)>,
    game: &Game,
    notes: impl Fn(usize) -> Vec<Note>,
) -> String {
    let is_set_up = |name: &str| ["SetUp", "FEN"].iter().any(|tag| tag.eq_ignore_ascii_case(name));
    let mut tags: Vec<_> = tags.filter(|(name, _)| !name.is_empty() && !is_set_up(name)).collect();
    let start = fen(&game.positions()[0]);
    if start != fen(&Chess::default()) {
        tags.extend([("SetUp", "1".to_owned()), ("FEN", start)]);
    }
    let mut text = String::new();
    for (name, value) in &tags {
        let value = value.replace('\\', "\\\\").replace('"', "\\\"");
        text += &format!("[{name} \"{}\"]\n", value.replace(char::is_control, " "));
    }

    let mut words: Vec<String> = Vec::new();
    for (ply, position) in game.positions().iter().enumerate() {
        let mut is_numbered = position.turn().is_white() || ply == 0;
        for (at, note) in notes(ply).into_iter().enumerate() {
            is_numbered |= !matches!(note, Note::Glyph(_));
            match (note, words.last_mut()) {
                (Note::Glyph(suffix), Some(played)) if at == 0 && !suffix.starts_with('$') => {
                    *played += &suffix
                }
                (Note::Comment(text), _) => words
                    .push(format!("{{{}}}", printable(&text).replace('\n', " ").replace('}', ")"))),
                (Note::Variation(text), _) if text.starts_with('[') => {
                    words.push(format!("{{{}}}", printable(&text).replace(['{', '}'], "")));
                }
                (Note::Glyph(text) | Note::Variation(text), _) => words.push(printable(&text)),
                // It may end in a comment that runs to the end of its line.
                (Note::Rest(text), _) if text.contains(';') => words.push(printable(&text) + "\n"),
                (Note::Rest(text), _) => words.push(printable(&text)),
            }
        }
        words.extend(game.moves().get(ply).map(|&played| {
            let number = is_numbered.then(|| move_number(position) + " ");
            number.unwrap_or_default() + &san(position, played)
        }));
    }
    let result =
        tags.iter().find(|(name, _)| *name == "Result").and_then(|(_, value)| words::result(value));
    words.push(result.unwrap_or("*").into());
    let mut column = LINE_WIDTH;
    for word in words {
        let fits = column + 1 + word.len() < LINE_WIDTH;
        text.push(if fits { ' ' } else { '\n' });
        column = if fits { column + 1 + word.len() } else { word.len() };
        text += &word;
    }
    text + "\n"
}

pub(super) fn move_number(position: &Chess) -> String {
    format!("{}{}", position.fullmoves(), position.turn().fold_wb(".", "..."))
}

/// A PGN file that games are added to. Games already in it stay.
pub struct PgnFile {
    file: File,
    path: PathBuf,
    games: u64,
    /// The file's length before the last game was added.
    last_game: u64,
}

impl PgnFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::open_exclusively(path)?;
        if file.metadata()?.is_file() {
            let mut start = Vec::new();
            (&file).take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
            let start = String::from_utf8_lossy(&start);
            let mut lines = start.split(['\n', '\r', '\u{feff}']).map(str::trim);
            let is_pgn = start.trim().is_empty() || lines.any(begins_game);
            ensure!(
                is_pgn && !start.contains('\0'),
                "{} is not plain PGN, so games cannot be added to it",
                path.display()
            );
        }
        Ok(Self { file, path: path.to_owned(), games: 0, last_game: 0 })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a game can be taken out again, as it cannot from a pipe.
    pub fn is_revisable(&self) -> bool {
        self.path.is_file()
    }

    /// Takes out the game that was last added.
    pub fn retract(&mut self) -> Result<()> {
        self.games -= 1;
        // A handle that appends cannot shorten a file on every system.
        let shortened = File::options()
            .write(true)
            .open(&self.path)
            .and_then(|file| file.set_len(self.last_game));
        shortened.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Adds a game between `players`, White first.
    pub fn append(
        &mut self,
        game: &Game,
        players: [&str; 2],
        ending: Option<Ending>,
        more_tags: Vec<(&'static str, String)>,
    ) -> Result<()> {
        self.games += 1;
        let tags = roster(self.games, players, ending).chain(more_tags);
        let last = |ply| ending.filter(|_| ply == game.moves().len());
        let remark =
            |ply| Vec::from_iter(last(ply).map(|ending| Note::Comment(ending.to_string())));
        let before = self.file.metadata()?.len();
        self.last_game = before;
        let text =
            String::from(if before == 0 { "" } else { "\n" }) + &pgn_text(tags, game, remark);
        let written = self.file.write_all(text.as_bytes());
        // On a full disk, half a game would spoil the one that is added after it.
        let written = written.inspect_err(|_| drop(self.file.set_len(before)));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
