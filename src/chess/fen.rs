//! FEN and EPD text, to checked positions and back.

use std::num::NonZeroU32;

use anyhow::{Result, anyhow, bail, ensure};
use shakmaty::fen::Fen;
use shakmaty::{
    CastlingMode, Chess, EnPassantMode, PositionError, PositionErrorKinds as Kinds, Setup,
};

use crate::support::text::{as_typed, is_invisible};

/// After this many half-moves without a capture or a pawn's move, a game is over by itself.
const LONGEST_CLOCK: u32 = 150;

/// A legal position, and whether its text had to be mended.
#[derive(Debug)]
pub struct ParsedFen {
    pub position: Chess,
    /// The text claimed a castling right that the board rules out.
    pub dropped_castling: bool,
    /// The bytes of the text that the position took.
    pub length: usize,
}

/// The FEN of a position. It names an en passant square only where the capture is legal.
pub fn fen(position: &Chess) -> String {
    Fen::from_position(position, EnPassantMode::Legal).to_string()
}

/// Reads a FEN, with or without its counters, or an EPD line. Text after the position is ignored.
pub fn parse_fen(text: &str) -> Result<ParsedFen> {
    let is_tidy = memchr::memchr_iter(b' ', text.as_bytes()).count() == 5;
    let tidy = is_tidy.then(|| Fen::from_ascii(text.as_bytes()).ok()).flatten();
    let (setup, length) =
        tidy.map_or_else(|| untidy_setup(text), |fen| Ok((fen.into_setup(), text.len())))?;
    let (position, dropped_castling) = check_setup(setup)?;
    // Castling rights that name a file, as Shredder's do.
    let castling = || words(text).nth(2).map_or("", |(_, field)| field);
    if dropped_castling && castling().contains(|c: char| c.is_alphabetic() && !"KQkq".contains(c)) {
        bail!(Chess960);
    }
    Ok(ParsedFen { position, dropped_castling, length })
}

/// The legal position, and whether an impossible castling right had to be dropped for that.
pub fn check_setup(setup: Setup) -> Result<(Chess, bool)> {
    let checked = setup
        .position::<Chess>(CastlingMode::Standard)
        .or_else(PositionError::ignore_invalid_ep_square);
    let dropped_castling =
        checked.as_ref().is_err_and(|e| e.kinds().contains(Kinds::INVALID_CASTLING_RIGHTS));
    let position = checked
        .or_else(PositionError::ignore_invalid_castling_rights)
        .map_err(|error| anyhow!("{}", explain(error.kinds())))?;
    Ok((position, dropped_castling))
}

/// The words from the board on, each with where it begins.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let separator = |c: char| c.is_whitespace() || is_invisible(c) || "\"'“”‘’`,;|[]".contains(c);
    let is_heading = |word: &&str| word.trim_end_matches(':').eq_ignore_ascii_case("fen");
    let words = text.split(separator).filter(|word| !word.is_empty()).skip_while(is_heading);
    words.map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

fn untidy_setup(text: &str) -> Result<(Setup, usize)> {
    let words: Vec<_> = words(text).collect();
    ensure!(
        words.len() >= 2,
        "a FEN has a board and a side to move, as in \"8/8/4k3/8/8/4K3/4P3/8 w - - 0 1\""
    );
    let mut fields: Vec<String> =
        words.iter().take(4).map(|(_, field)| as_typed(field).into()).collect();
    // Case matters only on the board and in the castling rights.
    fields.iter_mut().skip(1).step_by(2).for_each(|field| field.make_ascii_lowercase());
    let mut setup = Fen::from_ascii(fields.join(" ").as_bytes())?.into_setup();

    // A number in a column of its own, such as a score, is no counter.
    let end = |word: usize| words[word].0 + words[word].1.len();
    let gap = |word: usize| &text[end(word - 1)..words[word].0];
    let is_spaced = |word: usize| gap(word).chars().all(|c| c.is_whitespace() && c != '\t');
    let number = |word: usize| words.get(word)?.1.parse::<u32>().ok();
    let is_counter =
        |word: usize| number(word).is_some() && (is_spaced(word) || gap(word) == gap(1));
    let taken = match (is_counter(4), is_counter(5)) {
        (true, true) => 6,
        (false, true) if number(4).is_some() && gap(4).trim().is_empty() => 6,
        (true, false) if number(4) <= Some(LONGEST_CLOCK) => 5,
        _ => fields.len(),
    };
    let counter = |word: usize, opcode: &str| match word < taken {
        true => number(word),
        false => number(words.iter().position(|&(_, word)| word == opcode)? + 1),
    };
    setup.halfmoves = counter(4, "hmvc").unwrap_or(0);
    setup.fullmoves = counter(5, "fmvn").and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN);
    Ok((setup, end(taken - 1)))
}

/// The position is one of Chess960, whose castling no model here can express.
#[derive(Debug)]
pub struct Chess960;

impl std::fmt::Display for Chess960 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the castling rights are those of Chess960, which is not supported")
    }
}

fn explain(kinds: Kinds) -> &'static str {
    [
        (Kinds::EMPTY_BOARD, "the board is empty"),
        (Kinds::MISSING_KING, "a king is missing"),
        (Kinds::TOO_MANY_KINGS, "a side has more than one king"),
        (Kinds::PAWNS_ON_BACKRANK, "a pawn stands on the first or last rank"),
        (Kinds::OPPOSITE_CHECK, "the side that is not to move is in check"),
        (Kinds::IMPOSSIBLE_CHECK, "no move could have given this check"),
        (Kinds::TOO_MUCH_MATERIAL, "a side has more pieces than a game can give it"),
    ]
    .into_iter()
    .find(|&(kind, _)| kinds.contains(kind))
    .map_or("the position is not legal", |(_, reason)| reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(text: &str) -> String {
        fen(&parse_fen(text).unwrap().position)
    }

    #[test]
    fn epd_and_untidy_fens_give_the_clean_position() {
        let clean = "7k/8/8/8/8/8/8/KQ6 b - - 7 52";
        for text in [
            " \"7k/8/8/8/8/8/8/KQ6  B - -\t7 52\" ",
            "7k/8/8/8/8/8/8/KQ6 b - - bm Kg7; id \"x; y\"; hmvc 7; fmvn 52;",
            "7k/8/8/8/8/8/8/KQ6 b - - 7 52,a comment",
            "FEN: “7k/8/8/8/8/8/8/KQ6 b – – 7 52”",
            "[FEN \"7k/8/8/8/8/8/8/KQ6 b - - 7 52\"]",
        ] {
            assert_eq!(cleaned(text), clean, "{text}");
        }
        assert_eq!(cleaned("7k/8/8/8/8/8/8/KQ6 b"), "7k/8/8/8/8/8/8/KQ6 b - - 0 1");
    }

    #[test]
    fn a_column_after_a_short_fen_is_no_counter() {
        for rest in [",65", "\t65", ";65;12", "\t65\t1", " | 65 | 1", " 650", "\",\"65\""] {
            assert!(
                cleaned(&format!("7k/8/8/8/8/8/8/KQ6 b - -{rest}")).ends_with(" 0 1"),
                "{rest}"
            );
        }
        assert!(cleaned("7k/8/8/8/8/8/8/KQ6,b,-,-,7,52").ends_with(" 7 52"));
    }

    #[test]
    fn only_a_usable_en_passant_square_is_kept() {
        assert!(cleaned("4k3/8/8/3pP3/8/8/8/4K3 w - d6").contains(" d6 "));
        assert!(cleaned("4k3/8/8/3p4/8/8/8/4K3 w - d6").contains(" - - "));
    }

    #[test]
    fn an_impossible_castling_right_is_dropped_and_reported() {
        let parsed = parse_fen("r3k3/8/8/8/8/8/8/4K3 w Kq - 0 1").unwrap();
        assert!(parsed.dropped_castling);
        assert_eq!(fen(&parsed.position), "r3k3/8/8/8/8/8/8/4K3 w q - 0 1");
    }

    #[test]
    fn illegal_positions_say_why() {
        for (text, reason) in [
            ("8/8/8/8/8/8/8/K7 w - -", "king is missing"),
            ("k7/8/8/8/8/8/8/R3K3 w - -", "not to move is in check"),
            ("k6P/8/8/8/8/8/8/4K3 w - -", "pawn stands"),
            ("1rk3r1/8/8/8/8/8/8/1RK3R1 w GBgb -", "Chess960"),
            ("hello", "a FEN has"),
        ] {
            let error = parse_fen(text).unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
