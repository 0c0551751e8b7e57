//! Numbers and scores as engines, people and spreadsheets write them.

use crate::support::text::as_typed;

/// A score whose side and unit are yet to be settled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RawScore {
    Number(f64),
    /// Such as `1,234` or `1.234`, and read with a decimal mark. It may be a thousand times that.
    Grouped(f64),
    Percent(f64),
    Mate(i32),
}

impl RawScore {
    /// Reads `+33`, `0,25`, `55%`, `#-3`, `-M3` or `mate in 3`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = as_typed(text);
        let text = text.trim().trim_start_matches('\'');
        let (is_negative, rest) = signed(text);
        let mate = ["mate in", "mate", "m", "#"].into_iter().find_map(|word| {
            rest.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word))
        });
        if let Some((_, moves)) = mate {
            let moves = i32::from(moves.trim().parse::<i16>().ok()?);
            return Some(Self::Mate(if is_negative { -moves } else { moves }));
        }
        if let Some(percent) = text.strip_suffix('%') {
            return number(percent).map(Self::Percent);
        }
        let is_grouped = matches!(
            rest.as_bytes(),
            [b'1'..=b'9', b'.' | b',', _, _, b'0'..=b'9']
                | [b'1'..=b'9', _, b'.' | b',', _, _, b'0'..=b'9']
        ) && !rest.contains(['e', 'E']);
        number(text).map(if is_grouped { Self::Grouped } else { Self::Number })
    }
}

fn signed(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Whether a cell says that it has no value.
pub fn is_missing(text: &str) -> bool {
    ["", "-", "?", "nan", "na", "n/a", "#n/a", "null", "none"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

/// With a decimal point or a decimal comma. Of both, the first groups thousands.
pub fn number(text: &str) -> Option<f64> {
    let untidy = || {
        let mut text = as_typed(text).replace(|c: char| c.is_whitespace() || "'’".contains(c), "");
        if let Some((point, comma)) = text.find('.').zip(text.find(',')) {
            text = text.replace(if point < comma { '.' } else { ',' }, "");
        }
        // Accountants' ways to write a negative number.
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let negative = bracketed.or(text.strip_suffix('-')).map(|size| format!("-{size}"));
        negative.unwrap_or(text).replacen(',', ".", 1).parse().ok()
    };
    text.parse().ok().or_else(untidy).filter(|number: &f64| number.is_finite())
}

/// A count or a rating. Spreadsheets write 1500 as `1500.0`, `1500,00`, `1.5E+03` or `1,500`.
pub fn whole_number(text: &str) -> Option<u32> {
    let number = match RawScore::parse(text)? {
        RawScore::Number(number) => number,
        RawScore::Grouped(number) => 1000.0 * number,
        _ => return None,
    };
    (number >= 0.0).then(|| number.round() as u32)
}

#[cfg(test)]
mod tests {
    use super::RawScore::{self, *};

    #[test]
    fn scores_are_read_in_every_spelling() {
        for (text, expected) in [
            ("+33", Number(33.0)),
            ("\u{feff}−0,25", Number(-0.25)),
            ("(0.5)", Number(-0.5)),
            ("１５-", Number(-15.0)),
            ("0.125", Number(0.125)),
            ("-1.234,00", Number(-1234.0)),
            ("1 234", Number(1234.0)),
            ("2.1E+02", Number(210.0)),
            ("-1,234", Grouped(-1.234)),
            ("55 %", Percent(55.0)),
            ("#+1", Mate(1)),
            ("#-3", Mate(-3)),
            ("-M3", Mate(-3)),
            ("Mate in 2", Mate(2)),
        ] {
            assert_eq!(RawScore::parse(text), Some(expected), "{text}");
        }
        assert_eq!(["", "#", "inf", "1-0", "good"].map(RawScore::parse), [None; 5]);
    }
}
