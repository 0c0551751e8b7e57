//! The scores that programs write into a comment.

use crate::chess::Score;
use crate::formats::Side;
use crate::formats::numbers::RawScore;

/// `[%eval 0.25]`, `[%eval #-3]`, or with a depth, `[%eval 0.25,20]` and ChessBase's `[%eval 25,20]`.
#[derive(Clone, Copy)]
pub struct Eval {
    pub score: RawScore,
    pub has_decimals: bool,
    pub depth: Option<u32>,
    /// It has a comma where only a decimal comma would stand, as in `-0,25` or `1,05`.
    pub has_decimal_comma: bool,
}

/// An engine's account of the move that it has just chosen.
#[derive(Clone, Copy)]
pub struct Search {
    pub score: Score,
    pub depth: Option<u32>,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `+0.62/14 0.31s`
    Cutechess,
    /// `wv=0.62`, which is short for White's value.
    Tcec,
    /// `ev=0.62`
    EarlyTcec,
    /// `0.62/14 31`, with a line in brackets before or after it, from Arena or Fritz.
    Timed,
    /// `+0.62/14`, which may as well be an annotator's.
    Untimed,
}

impl Form {
    /// Whose side its writers take, where they agree.
    pub fn side(self) -> Option<Side> {
        match self {
            Self::Cutechess => Some(Side::Mover),
            Self::Tcec | Self::EarlyTcec => Some(Side::White),
            Self::Timed | Self::Untimed => None,
        }
    }

    pub fn name(self) -> &'static str {
        ["{+0.62/14 0.31s}", "{wv=0.62}", "{ev=0.62}", "{0.62/14 31}", "{+0.62/14}"][self as usize]
    }
}

pub enum Said {
    Search(Search),
    Book,
    /// The score of 0 that stands where an engine has not searched.
    Placeholder,
    /// It looks like a score, in no form that is known.
    Unknown,
    Nothing,
}

/// `Some(None)` is an `[%eval]` that cannot be read.
pub fn eval(comment: &str) -> Option<Option<Eval>> {
    let mut commands = memchr::memchr_iter(b'%', comment.as_bytes());
    let at = commands.find(|&at| {
        comment.get(at..at + 5).is_some_and(|name| name.eq_ignore_ascii_case("%eval"))
    })?;
    let operand = comment[at + 5..].split(']').next().unwrap_or_default().trim();
    let (score, depth) = operand
        .split_once([',', '/', ' ', '\n'])
        .map_or((operand, None), |(score, depth)| (score, Some(depth.trim())));
    let has_decimals = score.contains('.');
    let has_decimal_comma = !has_decimals
        && depth.is_some_and(|depth| {
            score == "-0" || depth.len() > 1 && depth.starts_with('0') || depth.contains(',')
        });
    let depth = depth.and_then(|depth| depth.parse().ok());
    Some(RawScore::parse(score).map(|score| Eval { score, has_decimals, depth, has_decimal_comma }))
}

/// What a comment says, apart from an `[%eval]`.
pub fn said(comment: &str) -> Said {
    let comment = comment.trim();
    if comment.starts_with("[%") && comment.ends_with(']') {
        return if comment.contains("%evp") || comment.contains("%wdl") {
            Said::Unknown
        } else {
            Said::Nothing
        };
    }
    let first = comment.split(',').next().unwrap_or_default();
    if ["book", "book move", "B 0", "B"].iter().any(|word| word.eq_ignore_ascii_case(first)) {
        return Said::Book;
    }
    match leading(comment).or_else(|| keyed(comment)) {
        Some(Search { score: Score::Cp(0), depth: Some(0 | 1), .. }) => Said::Placeholder,
        Some(search) => Said::Search(search),
        None if has_signed_decimal(comment) || comment.contains("wv=") => Said::Unknown,
        None => Said::Nothing,
    }
}

/// `+0.62/14 0.31s` and its relatives. A line may have been wrapped anywhere in it.
fn leading(comment: &str) -> Option<Search> {
    let after_line = comment.strip_prefix('(').and_then(|line| line.split_once(')'));
    let (score, rest) = after_line
        .map_or(comment, |(_, rest)| rest)
        .split_once('/')
        .filter(|(score, _)| score.len() < 16)?;
    let rest = rest.trim_start();
    let (depth, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let time = rest
        .trim_start()
        .split([' ', '\n', ','])
        .next()
        .filter(|time| time.starts_with(|c: char| c.is_ascii_digit()));
    let form = match time {
        Some(time) if time.ends_with('s') => Form::Cutechess,
        Some(_) => Form::Timed,
        None => Form::Untimed,
    };
    let score = score.replace(char::is_whitespace, "");
    // Prose has such things as `2.5/3` and `2019/20`.
    let decimals = score.split_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
    let is_score = decimals == 2
        || score.contains(['M', '#'])
        || decimals > 0 && score.starts_with(['+', '-']);
    let score = in_pawns(&score, form == Form::Cutechess).filter(|_| is_score)?;
    Some(Search { score, depth: Some(depth.parse().ok()?), form })
}

/// `d=33, ..., wv=0.60`, as TCEC and CCC write.
fn keyed(comment: &str) -> Option<Search> {
    let value = |key: &str| {
        comment.split(',').find_map(|field| field.trim().strip_prefix(key)).map(str::trim)
    };
    comment.contains('=').then_some(())?;
    let (score, form) = value("wv=")
        .map(|score| (score, Form::Tcec))
        .or_else(|| Some((value("ev=")?, Form::EarlyTcec)))?;
    Some(Search {
        score: in_pawns(score, true)?,
        depth: value("d=").and_then(|depth| depth.parse().ok()),
        form,
    })
}

/// cutechess counts a mate in half-moves after its `M`. All count moves after a `#`.
fn in_pawns(text: &str, counts_plies: bool) -> Option<Score> {
    match RawScore::parse(text)? {
        RawScore::Mate(plies) if counts_plies && text.contains('M') => {
            Some(Score::mate_in_plies(plies))
        }
        RawScore::Mate(moves) => Some(Score::Mate(moves)),
        RawScore::Number(pawns) | RawScore::Grouped(pawns) => {
            Some(Score::Cp((100.0 * pawns).round() as i32))
        }
        RawScore::Percent(_) => None,
    }
}

/// Whether it has such a word as `+0.35`, `17:-1.20`, `+28/15` or a lone `0.35`.
fn has_signed_decimal(comment: &str) -> bool {
    let mut words = comment.split(|c: char| c.is_whitespace() || "(:=[".contains(c));
    let is_score = |word: &str| {
        let digits = word.strip_prefix(['+', '-', '−']).unwrap_or_default();
        let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.len() < digits.len()
            && matches!(rest.as_bytes(), [b'.' | b',' | b'/', b'0'..=b'9', ..])
    };
    words.any(is_score) || comment.contains(['.', '#']) && RawScore::parse(comment).is_some()
}
