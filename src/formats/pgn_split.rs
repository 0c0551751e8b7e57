//! Cuts PGN into games line by line, so that a broken game cannot swallow the next, and an error
//! has a place.

use super::pgn::{RESULTS, looks_like_a_move};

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

/// Whether a line looks like `[Name "value"]`, and not like `[%clk ...]` in a wrapped comment.
pub fn is_tag(line: &str) -> bool {
    let name = line.strip_prefix('[').and_then(|rest| rest.split_once('"'));
    name.is_some_and(|(name, _)| name.trim().chars().all(|c| c.is_alphanumeric() || c == '_'))
}

/// Whether a line begins with White's first move, as a game without tags does.
pub fn is_first_move(line: &str) -> bool {
    let first = line.strip_prefix("1.").and_then(|rest| rest.split_whitespace().next());
    first.is_some_and(looks_like_a_move)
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
        let tag = is_tag(line) && (!self.in_comment || opens_game || self.after_blank);
        let starts_game = if tag {
            self.has_moves || opens_game && self.after_blank
        } else {
            let is_break = self.has_result || self.after_blank && self.has_moves;
            is_break && !self.in_comment && is_first_move(line)
        };
        let finished = if starts_game { self.finish() } else { None };
        self.after_blank = false;
        // Whatever follows the result, such as a title above the next game, is not a move.
        if self.has_result {
            return None;
        }
        if self.game.text.is_empty() {
            self.game.first_line = number;
        }
        // Moves may follow the tags on one line.
        if !tag || !line.ends_with(']') {
            self.scan_moves(line);
        }
        self.game.text.push_str(line);
        self.game.text.push('\n');
        finished
    }

    /// The size of the game so far.
    pub fn len(&self) -> usize {
        self.game.text.len()
    }

    /// Whether the game so far has reached its result.
    pub fn is_complete(&self) -> bool {
        self.has_result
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
        let last_word = line.rsplit([' ', '\t']).next().unwrap_or("");
        self.has_result = !self.in_comment && RESULTS.contains(&last_word);
    }
}
