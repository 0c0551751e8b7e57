//! FEN and EPD text, to checked positions and back.

use std::num::NonZeroU32;

use anyhow::{Result, anyhow, bail, ensure};
use shakmaty::fen::Fen;
use shakmaty::{CastlingMode, Chess, EnPassantMode, PositionError, PositionErrorKinds as Kinds};

/// A legal position, and whether its text had to be mended.
#[derive(Debug)]
pub struct ParsedFen {
    pub position: Chess,
    /// The text claimed a castling right that the board rules out.
    pub dropped_castling: bool,
}

/// The FEN of a position. It names an en passant square only where the capture is legal.
pub fn fen(position: &Chess) -> String {
    Fen::from_position(position, EnPassantMode::Legal).to_string()
}

/// Reads a FEN, with or without its counters, or an EPD line. Text after the position is ignored.
pub fn parse_fen(text: &str) -> Result<ParsedFen> {
    let separator = |c: char| c.is_whitespace() || "\"'“”‘’`,;|[]\u{feff}".contains(c);
    let is_heading = |word: &&str| word.trim_end_matches(':').eq_ignore_ascii_case("fen");
    let words: Vec<&str> =
        text.split(separator).filter(|word| !word.is_empty()).skip_while(is_heading).collect();
    ensure!(
        words.len() >= 2,
        "a FEN has a board and a side to move, as in \"8/8/4k3/8/8/4K3/4P3/8 w - - 0 1\""
    );
    let (fields, rest) = words.split_at(words.len().min(4));
    let mut fields: Vec<String> =
        fields.iter().map(|field| field.replace(['–', '—'], "-")).collect();
    // Case matters only on the board and in the castling rights.
    fields.iter_mut().skip(1).step_by(2).for_each(|field| field.make_ascii_lowercase());
    let mut setup = Fen::from_ascii(fields.join(" ").as_bytes())?.into_setup();

    let counter = |place: usize, opcode: &str| {
        let numbers = rest.iter().map_while(|word| word.parse::<u32>().ok());
        let operand = || rest.windows(2).find(|pair| pair[0] == opcode)?[1].parse().ok();
        numbers.into_iter().nth(place).or_else(operand)
    };
    setup.halfmoves = counter(0, "hmvc").unwrap_or(0);
    setup.fullmoves = counter(1, "fmvn").and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN);

    let checked = setup
        .position::<Chess>(CastlingMode::Standard)
        .or_else(PositionError::ignore_invalid_ep_square);
    let dropped_castling =
        checked.as_ref().is_err_and(|e| e.kinds().contains(Kinds::INVALID_CASTLING_RIGHTS));
    if dropped_castling && fields[2].contains(|c| !"KQkq-".contains(c)) {
        bail!(Chess960);
    }
    let position = checked
        .or_else(PositionError::ignore_invalid_castling_rights)
        .map_err(|error| anyhow!("{}", explain(error.kinds())))?;
    Ok(ParsedFen { position, dropped_castling })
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
