//! Cuts PGN into games line by line, so that a broken game cannot swallow the next, and an error
//! has a place.

use anyhow::{Result, ensure};

use super::words::{self, looks_like_a_move};
use super::{PgnGame, tags};
use crate::chess::Game;
use crate::formats::lines::MAX_LINE_BYTES;
use crate::formats::pipeline::{Event, Place, Sink};
use crate::formats::text::LineReader;
use crate::formats::{Reading, Rejection};

/// The text of one game, without blank lines.
#[derive(Default)]
pub struct GameText {
    pub text: String,
    pub first_line: u64,
}

#[derive(Default)]
pub struct Splitter {
    game: GameText,
    has_moves: bool,
    has_result: bool,
    in_comment: bool,
    after_blank: bool,
}

/// Whether a line is a tag, or begins with White's first move as a game without tags does.
pub fn begins_game(line: &str) -> bool {
    tags::tag(line).is_some() || is_first_move(line)
}

fn is_first_move(line: &str) -> bool {
    let rest = line
        .strip_prefix('1')
        .filter(|rest| rest.starts_with(|c: char| ".)".contains(c) || c.is_whitespace()));
    let first = rest.and_then(|rest| rest.trim_start_matches(['.', ')']).split_whitespace().next());
    first.is_some_and(looks_like_a_move)
}

#[derive(Default)]
pub struct PgnReader {
    splitter: Splitter,
    games: u64,
}

impl PgnReader {
    pub fn recognise(line: &str) -> Option<Self> {
        begins_game(line).then(Self::default)
    }

    fn submit(&mut self, GameText { text, first_line }: GameText, sink: &mut Sink) -> Result<()> {
        self.games += 1;
        let place = Place::Game(first_line, self.games);
        sink.push(text.len(), move |output| match PgnGame::parse(text, Game::default()) {
            Ok(read) => read.emit(place, output),
            Err(rejection) => output.reject(place, rejection),
        })
    }
}

impl LineReader for PgnReader {
    fn begin(&mut self, sink: &mut Sink) -> Result<()> {
        sink.event(Event::Reading(Reading::of("PGN")))
    }

    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()> {
        let (length, was_over) = (self.splitter.game.text.len(), self.splitter.has_result);
        ensure!(length <= MAX_LINE_BYTES, "a game is longer than {} MB", MAX_LINE_BYTES >> 20);
        if let Some(finished) = self.splitter.push(&line, number) {
            return self.submit(finished, sink);
        }
        let is_dropped =
            was_over && self.splitter.game.text.len() == length && !line.starts_with('%');
        if is_dropped && line.split_whitespace().filter(|word| looks_like_a_move(word)).count() > 1
        {
            let rejection = Rejection::new(
                "moves outside a game",
                "moves that follow a result, with no tag or `1.` before them",
            );
            sink.event(Event::Rejected(Place::Line(number), rejection))?;
        }
        Ok(())
    }

    fn finish(&mut self, is_whole: bool, sink: &mut Sink) -> Result<()> {
        let is_complete = is_whole || self.splitter.has_result;
        self.splitter
            .finish()
            .filter(|_| is_complete)
            .map_or(Ok(()), |last| self.submit(last, sink))
    }
}

impl Splitter {
    /// Takes the next line, and returns the game that it shows to be over.
    pub fn push(&mut self, line: &str, number: u64) -> Option<GameText> {
        if line.is_empty() || line.starts_with('%') && !self.in_comment {
            self.after_blank = true;
            return None;
        }
        let opens_game = line.starts_with("[Event ");
        // A comment that is never closed ends where the next game's tags seem to begin.
        let tag = tags::tag(line).is_some() && (!self.in_comment || opens_game || self.after_blank);
        let starts_game = if tag {
            self.has_moves || opens_game && self.after_blank
        } else {
            let is_break = self.has_result || self.after_blank && self.has_moves;
            is_break && !self.in_comment && is_first_move(line)
        };
        let finished = if starts_game { self.finish() } else { None };
        self.after_blank = false;
        // Whatever follows the result, such as a title above the next game, is not a move.
        let is_comment = line.starts_with('{') && line.find('}') == Some(line.len() - 1);
        if self.has_result && !is_comment {
            return None;
        }
        if self.game.text.is_empty() {
            self.game.first_line = number;
        }
        // Moves may follow the tags on one line.
        if !self.has_result && (!tag || !line.ends_with(']')) {
            self.scan_moves(line);
        }
        self.game.text.push_str(line);
        self.game.text.push('\n');
        finished
    }

    /// Returns the game so far, and starts afresh.
    pub fn finish(&mut self) -> Option<GameText> {
        Some(std::mem::take(self).game).filter(|game| !game.text.is_empty())
    }

    fn scan_moves(&mut self, mut line: &str) {
        self.has_moves = true;
        while let Some(at) = memchr::memchr3(b'{', b'}', b';', line.as_bytes()) {
            match line.as_bytes()[at] {
                b';' if !self.in_comment => return,
                b';' => {}
                brace => self.in_comment = brace == b'{',
            }
            line = &line[at + 1..];
        }
        let last_word = line.rsplit(char::is_whitespace).next().unwrap_or("");
        self.has_result = !self.in_comment && words::result(last_word).is_some();
    }
}
