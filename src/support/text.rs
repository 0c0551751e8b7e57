//! Users' text, as it comes in and as it goes out.

use std::borrow::Cow;

/// What is not UTF-8 is Latin-1, which is PGN's own standard, with Windows' additions to it.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| encoding_rs::WINDOWS_1252.decode(bytes).0, Cow::Borrowed)
}

/// Without the control characters that a terminal would obey, or that XML forbids.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// With the dashes and signs of word processors and web pages as a keyboard has them.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    let plain = |c| match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' => Some('-'),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0),
        '×' => Some('x'),
        '†' => Some('+'),
        '‡' => Some('#'),
        _ if is_invisible(c) => None,
        _ => Some(c),
    };
    if text.is_ascii() { text.into() } else { text.chars().filter_map(plain).collect() }
}

/// Soft hyphens, joiners, marks of direction and the like.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}')
        || matches!(c, '\u{fe0e}' | '\u{fe0f}' | '\u{feff}')
}
