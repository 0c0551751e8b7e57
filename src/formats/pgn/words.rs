//! The words between a game's moves: results, glyphs, and the few that players add.

use crate::support::text::as_typed;

pub const NULL_MOVES: [&str; 4] = ["--", "Z0", "0000", "@@@@"];
/// As in `Qh7 mate` or `Black resigns`.
const REMARKS: &str =
    "ch check mate checkmate stalemate resign resigns resigned draw drawn white black wins won";
/// The signs of printed chess, and the numbers of the glyphs that stand for them.
const GLYPHS: [(&str, u8); 31] = [
    ("‼", 3),
    ("⁇", 4),
    ("⁉", 5),
    ("⁈", 6),
    ("□", 7),
    ("=", 10),
    ("∞", 13),
    ("~", 13),
    ("=/∞", 44),
    ("+=", 14),
    ("+/=", 14),
    ("⩲", 14),
    ("=+", 15),
    ("=/+", 15),
    ("⩱", 15),
    ("+/-", 16),
    ("±", 16),
    ("-/+", 17),
    ("∓", 17),
    ("+-", 18),
    ("+--", 18),
    ("-+", 19),
    ("--+", 19),
    ("⨀", 22),
    ("⟳", 32),
    ("↑", 36),
    ("→", 40),
    ("⇆", 132),
    ("⊕", 138),
    ("N", 146),
    ("TN", 146),
];

/// The result that a word gives, as PGN writes it.
pub fn result(word: &str) -> Option<&'static str> {
    match &*as_typed(word) {
        "1-0" | "1:0" => Some("1-0"),
        "0-1" | "0:1" => Some("0-1"),
        "1/2-1/2" | "½-½" | "½:½" | "1/2" | "½" | "1⁄2-1⁄2" => Some("1/2-1/2"),
        "*" => Some("*"),
        _ => None,
    }
}

pub fn glyph(word: &str) -> Option<u8> {
    GLYPHS.iter().find(|(sign, _)| *sign == word).map(|&(_, number)| number)
}

/// A word without the sign that is joined to its end, as in `Nf3±`, and that sign's glyph.
pub fn without_glyph(word: &str) -> (&str, Option<u8>) {
    let joined =
        GLYPHS.iter().filter(|(sign, _)| sign.len() > 1 && *sign != "TN" && word.ends_with(sign));
    let longest = joined.max_by_key(|(sign, _)| sign.len());
    longest.map_or((word, None), |&(sign, number)| (&word[..word.len() - sign.len()], Some(number)))
}

pub fn is_remark(word: &str) -> bool {
    REMARKS.split(' ').any(|remark| remark.eq_ignore_ascii_case(word))
}

/// The length of the word that `text` begins with, which is 0 at a space or a stop.
pub fn length(text: &str) -> usize {
    let ends = |byte: u8| {
        matches!(
            byte,
            0..=b' ' | b'.' | b',' | b'!' | b'?' | b'$' | b'{' | b'(' | b')' | b';' | b'['
        )
    };
    let ascii = text.bytes().position(|byte| ends(byte) || !byte.is_ascii()).unwrap_or(text.len());
    if text.as_bytes().get(ascii).is_none_or(u8::is_ascii) {
        return ascii;
    }
    let ends = |c: char| c.is_whitespace() || c == '…' || c.is_ascii() && ends(c as u8);
    text.find(ends).unwrap_or(text.len())
}

/// Whether a word names a square or castles, as move numbers, results and signs like `+-` do not.
pub fn looks_like_a_move(word: &str) -> bool {
    let word = as_typed(word);
    let is_square = |pair: &[u8]| pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit();
    let castles =
        matches!(word.as_bytes(), [b'O' | b'o', b'-' | b'O' | b'o', ..] | [b'0', b'-', b'0', ..]);
    castles || word.as_bytes().windows(2).any(is_square)
}
