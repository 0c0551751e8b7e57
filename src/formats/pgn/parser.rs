//! From a game's text to its moves.

use std::ops::Range;

use shakmaty::Position;
use shakmaty::san::SanPlus;

use super::words::{self, NULL_MOVES, looks_like_a_move};
use super::{Mark, PgnGame, tags};
use crate::chess::{Ambiguous, ForeignLetter, Game, parse_fen, parse_move};
use crate::formats::Rejection;
use crate::support::text::as_typed;

/// The longest game that the rules allow has fewer plies.
const MAX_PLIES: usize = 20_000;
const STANDARD_VARIANTS: [&str; 7] =
    ["", "standard", "chess", "normal", "from position", "fromposition", "classical"];

/// How the move numbers run. One out of step means that moves are missing, or come twice.
#[derive(Clone, Copy, PartialEq)]
enum Numbering {
    /// From a set-up position they may start anywhere.
    Open,
    /// So far above the position's own.
    Offset(i64),
    /// Each half-move has its own.
    Plies,
}

struct Parser<'a> {
    text: &'a str,
    read: PgnGame,
    numbering: Numbering,
    is_over: bool,
}

/// The game lacks only its own copy of the text.
pub fn parse(text: &str, start: Game) -> Result<PgnGame, Rejection> {
    let numbering =
        if start.key() == Game::default().key() { Numbering::Offset(0) } else { Numbering::Open };
    let mut parser = Parser {
        text,
        read: PgnGame { game: start, ..PgnGame::default() },
        numbering,
        is_over: false,
    };
    let mut at = 0;
    while at < text.len() {
        at += parser.take(at)?;
    }
    Ok(parser.read)
}

fn unreadable(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new("unreadable game", detail)
}

/// The length of the variation that `text` begins with, with all that it holds.
fn variation_length(text: &str, [open, close]: [u8; 2]) -> Result<usize, Rejection> {
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        let until = |end| memchr::memchr(end, &text.as_bytes()[at..]);
        at += match byte {
            b'{' => until(b'}').ok_or_else(|| unreadable("a comment is never closed"))?,
            b';' => until(b'\n').unwrap_or(text.len()),
            _ => 1,
        };
        depth += i64::from(byte == open) - i64::from(byte == close);
        if depth == 0 {
            return Ok(at);
        }
    }
    Err(unreadable("a variation is never closed"))
}

impl Parser<'_> {
    /// Reads what stands at `at`, and returns its length.
    fn take(&mut self, at: usize) -> Result<usize, Rejection> {
        let rest = &self.text[at..];
        let run = |is_in: fn(&u8) -> bool| 1 + rest.bytes().skip(1).take_while(is_in).count();
        let (length, mark): (_, fn(Range<usize>) -> Mark) = match rest.as_bytes()[0] {
            0..=b' ' | b'.' | b',' => return Ok(1),
            b'{' => {
                let end = memchr::memchr(b'}', rest.as_bytes());
                let end = end.ok_or_else(|| unreadable("a comment is never closed"))?;
                (end + 1, |whole| Mark::Comment(whole.start + 1..whole.end - 1))
            }
            b';' => (run(|&byte| byte != b'\n'), |whole| Mark::Comment(whole.start + 1..whole.end)),
            b'[' if let Some((name, value, length)) = tags::tag(rest) => {
                return self.take_tag(name, value).map(|()| length);
            }
            b'[' if rest.starts_with("[%") => (variation_length(rest, *b"[]")?, Mark::Comment),
            // Printed games put variations in square brackets.
            b'[' if !self.read.game.moves().is_empty() => {
                (variation_length(rest, *b"[]")?, Mark::Variation)
            }
            b'[' => {
                return Err(unreadable(format_args!(
                    "{} is not a tag",
                    quoted(rest.lines().next().unwrap_or(rest))
                )));
            }
            b'(' => (variation_length(rest, *b"()")?, Mark::Variation),
            b')' => return Err(unreadable("a variation is closed that was never opened")),
            b'!' | b'?' => (run(|byte| b"!?".contains(byte)), Mark::Suffix),
            b'$' => {
                let glyph = &rest[..run(u8::is_ascii_digit)];
                self.mark(Mark::Glyph(glyph[1..].parse().map_err(|_| self.not_understood(glyph))?));
                return Ok(glyph.len());
            }
            _ => return self.take_word(at),
        };
        self.mark(mark(at..at + length));
        Ok(length)
    }

    fn mark(&mut self, mark: Mark) {
        self.read.marks.push((self.read.game.moves().len(), mark));
    }

    fn take_tag(&mut self, name: &str, value: &str) -> Result<(), Rejection> {
        let named = |wanted: &str| name.eq_ignore_ascii_case(wanted);
        self.read.tags.push(name, value);
        if named("WhiteElo") {
            self.read.ratings.white = tags::rating(value);
        } else if named("BlackElo") {
            self.read.ratings.black = tags::rating(value);
        } else if named("Variant")
            && !STANDARD_VARIANTS.iter().any(|known| known.eq_ignore_ascii_case(value))
        {
            return Err(Rejection::new("variant", format!("{value:?} is not standard chess")));
        } else if named("FEN") && !value.is_empty() && self.read.game.moves().is_empty() {
            self.read.game = Game::new(parse_fen(value).map_err(Rejection::of_fen)?.position);
            self.numbering = Numbering::Open;
        }
        Ok(())
    }

    fn take_word(&mut self, at: usize) -> Result<usize, Rejection> {
        let rest = &self.text[at..];
        let (word, after) = rest.split_at(words::length(rest));
        if word.is_empty() {
            return Ok(rest.chars().next().map_or(1, char::len_utf8));
        }
        if !self.is_over {
            if let Ok(number) = word.parse::<u32>()
                && word.as_bytes()[0].is_ascii_digit()
                && word != "0000"
            {
                // `1) e4` is a list's way to number.
                return self
                    .take_number(number)
                    .map(|()| word.len() + usize::from(after.starts_with(')')));
            }
            let exact = SanPlus::from_ascii(word.as_bytes()).ok();
            if let Some(legal) =
                exact.and_then(|token| token.san.to_move(self.read.game.position()).ok())
            {
                return self.play(legal).map(|()| word.len());
            }
        }
        self.take_unusual_word(at..at + word.len())
    }

    fn take_unusual_word(&mut self, range: Range<usize>) -> Result<usize, Rejection> {
        let (word, after) = (as_typed(&self.text[range.clone()]), &self.text[range.end..]);
        let is_double_forfeit = word == "0-0"
            && after.trim().is_empty()
            && self.read.tags.get("Result").as_deref() == Some("0-0");
        if let Some(result) = words::result(&word) {
            self.end(result);
        } else if word.is_empty() || word == "ep" || is_double_forfeit {
        } else if self.is_over && looks_like_a_move(&word) {
            return Err(unreadable("it goes on after its result; begin each game on a new line"));
        } else if self.is_over || words::is_remark(&word) {
            self.mark(Mark::Comment(range.clone()));
        } else if NULL_MOVES.contains(&&*word) {
            let rest = self.text[range.start..].trim_end();
            let last = rest.rsplit(char::is_whitespace).next().unwrap_or_default();
            let result = words::result(last).inspect(|result| self.end(result));
            self.mark(Mark::Rest(
                range.start..range.start + rest.len() - result.map_or(0, |_| last.len()),
            ));
            return Ok(self.text.len() - range.start);
        } else if let Some(glyph) = words::glyph(&word) {
            // `N` marks a new move, unless it is a knight that a space has cut from its square.
            if word == "N" && after.trim_start().starts_with(|c| matches!(c, 'a'..='h' | 'x')) {
                return Err(self.not_understood(&word));
            }
            self.mark(Mark::Glyph(glyph));
        } else if let Some(joined) = word.strip_suffix('e').filter(|_| after.starts_with(".p")) {
            // `exd6 e.p.`, or `exd6e.p.`
            (!joined.is_empty()).then(|| self.take_move(joined)).transpose()?;
            return Ok(range.len() + 2);
        } else {
            let (text, glyph) = words::without_glyph(&word);
            self.take_move(text.strip_suffix("ep").unwrap_or(text))?;
            glyph.inspect(|&glyph| self.mark(Mark::Glyph(glyph)));
        }
        Ok(range.len())
    }

    fn end(&mut self, result: &str) {
        self.is_over = !self.read.game.moves().is_empty();
        if self.read.tags.get("Result").is_none() {
            self.read.tags.push("Result", result);
        }
    }

    fn take_number(&mut self, number: u32) -> Result<(), Rejection> {
        let (position, plies) = (self.read.game.position(), self.read.game.moves().len());
        let offset = i64::from(number) - i64::from(position.fullmoves().get());
        self.numbering = match self.numbering {
            Numbering::Open if position.turn().is_white() => Numbering::Offset(offset),
            Numbering::Open => Numbering::Open,
            Numbering::Offset(usual) if usual == offset => self.numbering,
            Numbering::Offset(_) if (plies, number) == (1, 2) => Numbering::Plies,
            Numbering::Plies if number as usize == plies + 1 => Numbering::Plies,
            _ => {
                let detail = format!(
                    "the number {number} stands at move {}, so moves are missing or repeated",
                    position.fullmoves()
                );
                return Err(unreadable(detail));
            }
        };
        Ok(())
    }

    fn take_move(&mut self, word: &str) -> Result<(), Rejection> {
        match parse_move(self.read.game.position(), word) {
            Ok(legal) => self.play(legal),
            Err(error) if error.is::<ForeignLetter>() => Err(Rejection::of_move(format_args!(
                "{} is not legal: {ForeignLetter}",
                self.numbered(word)
            ))),
            Err(_) if !looks_like_a_move(word) => Err(self.not_understood(word)),
            Err(error) if error.is::<Ambiguous>() => Err(Rejection::of_move(format_args!(
                "{} could be more than one move",
                self.numbered(word)
            ))),
            Err(_) => Err(Rejection::of_move(format_args!("{} is not legal", self.numbered(word)))),
        }
    }

    fn play(&mut self, legal: shakmaty::Move) -> Result<(), Rejection> {
        if self.read.game.moves().len() == MAX_PLIES {
            return Err(unreadable(format_args!("it has more than {MAX_PLIES} half-moves")));
        }
        self.read.game.play(legal);
        Ok(())
    }

    fn numbered(&self, word: &str) -> String {
        format!("{} {}", super::writer::move_number(self.read.game.position()), quoted(word))
    }

    fn not_understood(&self, word: &str) -> Rejection {
        unreadable(format_args!("{} is not a move", self.numbered(word)))
    }
}

fn quoted(text: &str) -> String {
    text.escape_debug().take(40).collect()
}
