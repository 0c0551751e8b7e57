//! Games as PGN.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shakmaty::{Chess, Position};

use super::input::BUFFER_BYTES;
use super::pgn::RESULTS;
use super::pgn_split::{is_first_move, is_tag};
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

/// What follows a move.
#[derive(Default)]
pub struct Remark {
    /// The number of an annotation glyph, such as 4 for `??`.
    pub glyph: Option<u8>,
    pub comment: Option<String>,
}

/// One game. `remark` says what follows it after each number of half-moves, from 0 up.
pub fn pgn_text<'a>(
    tags: impl Iterator<Item = (&'a str, String)>,
    game: &Game,
    remark: impl Fn(usize) -> Remark,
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

    let mut words = Vec::new();
    for (ply, position) in game.positions().iter().enumerate() {
        let Remark { glyph, comment } = remark(ply);
        let is_numbered = position.turn().is_white() || ply == 0 || comment.is_some();
        words.extend(glyph.map(|glyph| format!("${glyph}")));
        words.extend(comment.map(|comment| format!("{{{comment}}}")));
        words.extend(game.moves().get(ply).map(|&played| {
            let number = is_numbered.then(|| move_number(position) + " ");
            number.unwrap_or_default() + &san(position, played)
        }));
    }
    let result =
        tags.iter().find(|(name, value)| *name == "Result" && RESULTS.contains(&&value[..]));
    words.push(result.map_or("*".into(), |(_, result)| result.clone()));
    let mut column = LINE_WIDTH;
    for word in words {
        let fits = column + 1 + word.len() < LINE_WIDTH;
        text.push(if fits { ' ' } else { '\n' });
        column = if fits { column + 1 + word.len() } else { word.len() };
        text += &word;
    }
    text + "\n"
}

fn move_number(position: &Chess) -> String {
    format!("{}{}", position.fullmoves(), position.turn().fold_wb(".", "..."))
}

/// A PGN file that games are added to. Games already in it stay.
pub struct PgnFile {
    file: File,
    path: PathBuf,
    games: u64,
}

impl PgnFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::open_exclusively(path)?;
        if file.metadata()?.is_file() {
            let mut start = Vec::new();
            (&file).take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
            let start = String::from_utf8_lossy(&start);
            let mut lines = start.split(['\n', '\r', '\u{feff}']).map(str::trim);
            let is_pgn =
                start.trim().is_empty() || lines.any(|line| is_tag(line) || is_first_move(line));
            ensure!(
                is_pgn && !start.contains('\0'),
                "{} is not plain PGN, so games cannot be added to it",
                path.display()
            );
        }
        Ok(Self { file, path: path.to_owned(), games: 0 })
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
        more_tags: Vec<(&'static str, String)>,
    ) -> Result<()> {
        self.games += 1;
        let tags = roster(self.games, players, ending).chain(more_tags);
        let last = |ply| ending.filter(|_| ply == game.moves().len());
        let remark =
            |ply| Remark { glyph: None, comment: last(ply).map(|ending| ending.to_string()) };
        let before = self.file.metadata()?.len();
        let text =
            String::from(if before == 0 { "" } else { "\n" }) + &pgn_text(tags, game, remark);
        let written = self.file.write_all(text.as_bytes());
        // On a full disk, half a game would spoil the one that is added after it.
        let written = written.inspect_err(|_| drop(self.file.set_len(before)));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
