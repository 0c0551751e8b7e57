//! One PGN game: its main line and its tags, with all else that its author wrote.
//!
//! A word of the main line that is not understood rejects the game. The `pgn-reader` crate passes
//! over such words in silence, and so reads `2. Sf3 Sc6 3. d4` as another, legal game.

mod comments;
mod parser;
mod scores;
mod split;
mod tags;
mod words;
mod writer;

use std::ops::Range;

use anyhow::{Context, anyhow};
use shakmaty::ByColor;

pub use self::scores::Verdict;
pub(super) use self::split::PgnReader;
use self::split::{Splitter, begins_game};
pub(super) use self::tags::rating;
pub use self::tags::{Speed, Tags};
pub use self::writer::{Note, PgnFile, numbered_moves, pgn_text, roster};
use super::pipeline::{Output, Place};
use super::{Item, Rejection, ScoreUse};
use crate::chess::Game;

#[derive(Debug, Default)]
pub struct PgnGame {
    pub game: Game,
    /// What its comments say of each position. It is empty if they say nothing.
    pub verdicts: Vec<Verdict>,
    /// How the scores among those were read.
    pub score_form: Option<String>,
    pub ratings: ByColor<Option<u16>>,
    pub tags: Tags,
    text: String,
    /// All but the tags and the main line, each with the number of half-moves before it.
    marks: Vec<(usize, Mark)>,
}

/// The ranges are in the game's text.
#[derive(Debug)]
enum Mark {
    Glyph(u8),
    /// Such as `!?`.
    Suffix(Range<usize>),
    Comment(Range<usize>),
    Variation(Range<usize>),
    /// A null move and what follows it, which is analysis.
    Rest(Range<usize>),
}

impl PgnGame {
    /// The first game of a text that someone pasted.
    pub fn first_in(text: &str) -> anyhow::Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let (mut lines, mut splitter) =
            (lines.map(str::trim).skip_while(|line| !begins_game(line)), Splitter::default());
        let first = lines.find_map(|line| splitter.push(line, 0)).or_else(|| splitter.finish());
        let first = first.context("there is no game here: PGN begins with a tag or with move 1")?;
        Self::parse(first.text, Game::default()).map_err(|rejection| anyhow!(rejection.detail))
    }

    /// Reads the game's scores if they are wanted, and hands it over.
    pub(super) fn emit(mut self, place: Place, output: &mut Output) {
        if output.hints.scores != ScoreUse::Ignored && !self.marks.is_empty() {
            scores::read(&mut self, place, output);
        }
        output.item(Item::Game(self));
    }

    pub(super) fn parse(text: String, start: Game) -> Result<Self, Rejection> {
        let read = parser::parse(&text, start)?;
        Ok(Self { text, ..read })
    }

    /// What the game's author wrote after `ply` half-moves.
    pub fn notes(&self, ply: usize) -> impl Iterator<Item = Note> {
        let later = &self.marks[self.marks.partition_point(|(at, _)| *at < ply)..];
        let text = |range: &Range<usize>| self.text[range.clone()].trim().to_owned();
        later.iter().take_while(move |(at, _)| *at == ply).map(move |(_, mark)| match mark {
            Mark::Glyph(number) => Note::Glyph(format!("${number}")),
            Mark::Suffix(range) => Note::Glyph(text(range)),
            Mark::Comment(range) => Note::Comment(self.text[range.clone()].to_owned()),
            Mark::Variation(range) => Note::Variation(text(range)),
            Mark::Rest(range) => Note::Rest(text(range)),
        })
    }

    /// The words of the comments after `ply` half-moves, without commands such as `[%clk]`.
    pub fn comment(&self, ply: usize) -> Option<String> {
        let mut words = Vec::new();
        for note in self.notes(ply) {
            let Note::Comment(comment) = note else { continue };
            let mut rest = &comment[..];
            while !rest.is_empty() {
                let (prose, command) = rest.split_once("[%").unwrap_or((rest, ""));
                words.extend(prose.split_whitespace().map(str::to_owned));
                rest = command.split_once(']').map_or("", |(_, after)| after);
            }
        }
        Some(words.join(" ")).filter(|comment| !comment.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::support::random::generator;

    #[test]
    fn any_jumble_of_pgn_is_rejected_or_survives_being_written() {
        let pieces = [
            "[", "]", "\"", "FEN ", "{", "}", "(", ")", ";", "\n", " ", " ", "1.", "e4 ", "e4",
            "e5", "♘f3", "é", "[%eval ", "#", "-3", "O-O", "$", "$1", "!", "…", "Z0", "±",
        ];
        let mut rng = generator([1]);
        let mut games_with_moves = 0;
        for _ in 0..40_000 {
            let text: String = (0..6).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
            if let Ok(read) = PgnGame::parse(text.clone(), Game::default()) {
                let written =
                    pgn_text(std::iter::empty(), &read.game, |ply| read.notes(ply).collect());
                let again = PgnGame::parse(written, Game::default()).expect(&text);
                assert_eq!(again.game.moves(), read.game.moves(), "{text}");
                games_with_moves += usize::from(!read.game.moves().is_empty());
            }
        }
        assert!(games_with_moves > 100, "{games_with_moves}");
    }
}
