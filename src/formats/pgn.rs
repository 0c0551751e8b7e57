//! One PGN game: its main line, tags and `[%eval]` comments.
//!
//! A word that looks like a move and is not one rejects the game. The `pgn-reader` crate passes
//! over such words in silence, and so reads `2. Sf3 Sc6 3. d4` as another, legal game.

use anyhow::{Context, anyhow};
use shakmaty::Position;
use shakmaty::san::SanPlus;

use super::Rejection;
use super::pgn_split::{Splitter, is_first_move, is_tag};
use crate::chess::{Game, Score, parse_fen, parse_move};

/// The longest game that the rules allow has fewer plies.
const MAX_PLIES: usize = 20_000;
const STANDARD_VARIANTS: [&str; 6] =
    ["", "standard", "chess", "normal", "from position", "classical"];
pub(super) const RESULTS: [&str; 5] = ["1-0", "0-1", "1/2-1/2", "½-½", "*"];
const NULL_MOVES: [&str; 3] = ["--", "Z0", "0000"];

#[derive(Debug)]
pub struct PgnGame {
    pub game: Game,
    /// For each position of the game, its `[%eval]` from the mover's side.
    pub evals: Vec<Option<Score>>,
    /// White's and Black's, where the tags give them.
    pub ratings: [Option<u32>; 2],
    pub tags: Tags,
    /// The words of the main line's comments, each with the number of half-moves before it.
    comments: Vec<(usize, String)>,
}

/// A game's tags in order. They are kept as one text, since most are never looked at.
#[derive(Debug, Default)]
pub struct Tags(String);

impl Tags {
    pub fn push(&mut self, name: &str, value: &str) {
        self.0.extend([name, "\"", value.lines().next().unwrap_or_default(), "\n"]);
    }

    /// Each name, and its value without PGN's escapes.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        let pairs = self.0.lines().filter_map(|line| line.split_once('"'));
        pairs.map(|(name, value)| (name, value.replace("\\\"", "\"").replace("\\\\", "\\")))
    }

    pub fn get(&self, wanted: &str) -> Option<String> {
        self.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }
}

impl From<Game> for PgnGame {
    fn from(game: Game) -> Self {
        Self {
            evals: vec![None; game.positions().len()],
            game,
            ratings: [None; 2],
            tags: Tags::default(),
            comments: Vec::new(),
        }
    }
}

impl PgnGame {
    /// The first game of a text that someone pasted.
    pub fn first_in(text: &str) -> anyhow::Result<Self> {
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .flat_map(|line| line.split('\r'))
            .map(str::trim);
        let (mut lines, mut splitter) =
            (lines.skip_while(|line| !is_tag(line) && !is_first_move(line)), Splitter::default());
        let first = lines.find_map(|line| splitter.push(line, 0)).or_else(|| splitter.finish());
        let first = first.context("there is no game here: PGN begins with a tag or with move 1")?;
        Self::parse(&first.text).map_err(|rejection| anyhow!(rejection.detail))
    }

    /// What the game's author wrote after `ply` half-moves, without commands such as `[%clk]`.
    pub fn comment(&self, ply: usize) -> Option<String> {
        let later = &self.comments[self.comments.partition_point(|(at, _)| *at < ply)..];
        let words = later.iter().take_while(|(at, _)| *at == ply).map(|(_, words)| &words[..]);
        Some(words.collect::<Vec<_>>().join(" ")).filter(|comment| !comment.is_empty())
    }

    /// Whether both players are known to be rated `floor` or more.
    pub fn is_rated_at_least(&self, floor: u32) -> bool {
        self.ratings.iter().all(|rating| rating.unwrap_or(0) >= floor)
    }

    pub(super) fn parse(mut text: &str) -> Result<Self, Rejection> {
        let unclosed =
            |what| Rejection::new("unreadable game", format!("a {what} is never closed"));
        let mut read = Self::from(Game::default());
        let (mut variations, mut is_over) = (0usize, false);
        while let Some(&first) = text.as_bytes().first() {
            let mut length = 1;
            match first {
                b'{' => {
                    length = text.find('}').ok_or_else(|| unclosed("comment"))? + 1;
                    if variations == 0 {
                        read.take_comment(&text[..length]);
                    }
                }
                b';' => length = text.find('\n').unwrap_or(text.len()),
                b'[' => length = read.take_tag(text)?,
                b'(' => variations += 1,
                b')' => variations = variations.saturating_sub(1),
                _ if ends_word(first) => {}
                _ => {
                    length = text.bytes().position(ends_word).unwrap_or(text.len());
                    match &text[..length] {
                        _ if variations > 0 => {}
                        // What follows a null move is analysis, so the game is kept up to it.
                        word if NULL_MOVES.contains(&word) => break,
                        word if RESULTS.contains(&word) => {
                            is_over = !read.game.moves().is_empty();
                            if read.tags.get("Result").is_none() {
                                read.tags.push("Result", word);
                            }
                        }
                        word if is_over && looks_like_a_move(word) => {
                            let detail =
                                "it goes on after its result; begin each game on a new line";
                            return Err(Rejection::new("unreadable game", detail));
                        }
                        word => read.take_word(word)?,
                    }
                }
            }
            text = &text[length..];
        }
        if variations > 0 { Err(unclosed("variation")) } else { Ok(read) }
    }

    /// Reads the tag at the start of `text`, and returns its length.
    fn take_tag(&mut self, text: &str) -> Result<usize, Rejection> {
        let line = text.lines().next().unwrap_or(text);
        // A value may hold brackets and stray quotes, so only a bracket after a quote ends it.
        let closes =
            |&(at, _): &(usize, &str)| line[..at].trim_end().ends_with('"') || !line.contains('"');
        let end = line.match_indices(']').find(closes).map(|(at, _)| at);
        let (name, value) = line[1..end.unwrap_or(line.len())].split_once('"').unwrap_or_default();
        let value = value.trim_end();
        let value = value.strip_suffix('"').unwrap_or(value).trim();
        self.tags.push(name.trim(), value);
        let named = |wanted: &str| name.trim().eq_ignore_ascii_case(wanted);
        if let Some(side) = ["WhiteElo", "BlackElo"].into_iter().position(named) {
            self.ratings[side] = value.parse().ok();
        } else if named("Variant") && !STANDARD_VARIANTS.contains(&value.to_lowercase().as_str()) {
            return Err(Rejection::new("variant", format!("{value:?} is not standard chess")));
        } else if named("FEN") && !value.is_empty() && self.game.moves().is_empty() {
            self.game = Game::new(parse_fen(value).map_err(Rejection::of_fen)?.position);
        }
        Ok(end.map_or(line.len(), |at| at + 1))
    }

    fn take_word(&mut self, word: &str) -> Result<(), Rejection> {
        if !looks_like_a_move(word) {
            return Ok(());
        }
        if self.game.moves().len() == MAX_PLIES {
            return Err(Rejection::new(
                "unreadable game",
                format!("it has more than {MAX_PLIES} half-moves"),
            ));
        }
        let position = self.game.position();
        let exact = SanPlus::from_ascii(word.as_bytes())
            .ok()
            .and_then(|token| token.san.to_move(position).ok());
        let Some(legal) = exact.or_else(|| parse_move(position, word).ok()) else {
            let (number, dots) = (position.fullmoves(), position.turn().fold_wb(".", "..."));
            let word: String = word.escape_debug().take(40).collect();
            return Err(Rejection::new(
                "illegal move",
                format!("{number}{dots} {word} is not legal"),
            ));
        };
        self.game.play(legal);
        self.evals.push(None);
        Ok(())
    }

    fn take_comment(&mut self, comment: &str) {
        let (mut rest, mut words) = (&comment[1..comment.len() - 1], Vec::new());
        while !rest.is_empty() {
            let (prose, command) = rest.split_once("[%").unwrap_or((rest, ""));
            words.extend(prose.split_whitespace());
            rest = command.split_once(']').map_or("", |(_, after)| after);
        }
        self.comments
            .extend((!words.is_empty()).then(|| (self.game.moves().len(), words.join(" "))));
        if let Some(for_white) = parse_eval(comment) {
            let for_mover = self.game.position().turn().fold_wb(for_white, for_white.negated());
            self.evals[self.game.moves().len()] = Some(for_mover);
        }
    }
}

fn ends_word(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b'.' | b',' | b'!' | b'?' | b'$' | b'{' | b'(' | b')' | b';' | b'[')
}

/// Whether a word names a square or castles, as move numbers, results and signs like `+-` do not.
pub(super) fn looks_like_a_move(word: &str) -> bool {
    let bytes = word.as_bytes();
    let is_square = |pair: &[u8]| pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit();
    let castles =
        matches!(bytes, [b'O' | b'o', b'-' | b'O' | b'o' | 0xe2, ..] | [b'0', b'-', b'0', ..]);
    castles || bytes.windows(2).any(is_square)
}

/// Reads `[%eval 0.25]`, `[%eval -1.5,20]` (with a depth) or `[%eval #-3]`.
fn parse_eval(comment: &str) -> Option<Score> {
    let (_, rest) = comment.split_once("[%eval")?;
    let value = rest.split([',', ']']).next()?.split_whitespace().next()?;
    match value.strip_prefix('#') {
        Some(moves) => moves.parse().ok().map(Score::Mate),
        None => {
            let pawns = value.parse::<f64>().ok().filter(|pawns| pawns.is_finite())?;
            Some(Score::Cp((pawns * 100.0).round() as i32))
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::support::random::generator;

    #[test]
    fn any_jumble_of_pgn_is_read_or_rejected_without_a_panic() {
        let pieces = [
            "[", "]", "\"", "FEN ", "{", "}", "(", ")", ";", "\n", " ", "1.", "e4", "e5", "♘f3",
            "é", "[%eval ", "#", "-3", "O-O", "$",
        ];
        let mut rng = generator([1]);
        let mut games_with_moves = 0;
        for _ in 0..20_000 {
            let text: String = (0..8).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
            if let Ok(read) = PgnGame::parse(&text) {
                assert_eq!(read.evals.len(), read.game.positions().len());
                games_with_moves += usize::from(!read.game.moves().is_empty());
            }
        }
        assert!(games_with_moves > 100);
    }
}
