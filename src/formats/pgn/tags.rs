//! A game's tags, and what they say of its players and its speed.

use shakmaty::Color;

use crate::formats::numbers::whole_number;
use crate::support::text::printable;

const QUOTES: [char; 4] = ['"', '“', '”', '„'];

/// A game's tags in order. They are kept as one text, since most are never looked at.
#[derive(Debug, Default)]
pub struct Tags(String);

/// Lichess's classes of time control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Speed {
    Ultrabullet,
    Bullet,
    Blitz,
    Rapid,
    Classical,
    Correspondence,
}

impl Tags {
    pub fn push(&mut self, name: &str, value: &str) {
        self.0.extend([name, "\"", value.lines().next().unwrap_or_default(), "\n"]);
    }

    fn escaped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('"'))
    }

    /// Each name, and its value without PGN's escapes.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.escaped().map(|(name, value)| (name, unescaped(value)))
    }

    pub fn get(&self, wanted: &str) -> Option<String> {
        self.escaped()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| unescaped(value))
    }

    /// Lichess gives its bots the title BOT, and engine tournaments call their players programs.
    pub fn is_bot(&self, side: Color) -> bool {
        let says = |tag, word: &str| {
            let name = format!("{}{tag}", side.fold_wb("White", "Black"));
            self.get(&name).is_some_and(|value| value.eq_ignore_ascii_case(word))
        };
        says("Title", "BOT") || says("Type", "program") || says("IsComp", "Yes")
    }

    /// By the time for 40 moves, as Lichess reckons it, or else by a word in the event's name.
    pub fn speed(&self) -> Option<Speed> {
        use Speed::*;
        let all = [Ultrabullet, Bullet, Blitz, Rapid, Classical, Correspondence];
        let control = self.get("TimeControl").unwrap_or_default();
        let timed = seconds_for_40_moves(&control).map(|seconds| {
            all[[30.0, 180.0, 480.0, 1500.0, 86_400.0].partition_point(|&limit| seconds >= limit)]
        });
        timed.or_else(|| {
            let words =
                format!("{control} {}", self.get("Event").unwrap_or_default()).to_lowercase();
            all.into_iter().find(|speed| words.contains(&format!("{speed:?}").to_lowercase()))
        })
    }
}

/// From `300+3`, or the first period of `40/7200:900+30`.
fn seconds_for_40_moves(control: &str) -> Option<f64> {
    let period = control.split(':').next()?;
    let period = period.rsplit('/').next()?;
    let (base, increment) = period.split_once('+').unwrap_or((period, "0"));
    Some(base.trim().parse::<f64>().ok()? + 40.0 * increment.trim().parse::<f64>().ok()?)
}

fn unescaped(value: &str) -> String {
    printable(&value.replace("\\\"", "\"").replace("\\\\", "\\"))
}

pub fn rating(text: &str) -> Option<u16> {
    // `1500?` is a provisional rating.
    let rating =
        text.parse().ok().or_else(|| whole_number(text.trim_end_matches('?'))?.try_into().ok());
    rating.filter(|&rating| rating > 0)
}

/// The name and value of the tag that `text` begins with, and its length. `[%clk ...]` in a wrapped
/// comment is no tag. A value may have curly quotes, or none.
pub fn tag(text: &str) -> Option<(&str, &str, usize)> {
    let line = &text[..memchr::memchr(b'\n', text.as_bytes()).unwrap_or(text.len())];
    let inner = line.strip_prefix('[')?.trim_start();
    let (name, rest) = inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_')?);
    let rest = rest.trim_start();
    let Some(quoted) = rest.strip_prefix(QUOTES) else {
        let is_name = name.len() > 2
            && name.starts_with(char::is_uppercase)
            && name.chars().all(char::is_alphabetic);
        let value = rest
            .strip_suffix(']')
            .filter(|value| is_name && !value.is_empty() && !value.contains('['))?;
        return Some((name, value.trim().trim_matches(['\'', '‘', '’']), line.len()));
    };
    // A value may hold brackets and stray quotes, so only a bracket after a quote ends it.
    let mut brackets = memchr::memchr_iter(b']', quoted.as_bytes());
    let end = brackets.find(|&at| quoted[..at].trim_end().ends_with(QUOTES));
    let value = quoted[..end.unwrap_or(quoted.len())].trim_end();
    let length = end.map_or(line.len(), |at| line.len() - quoted.len() + at + 1);
    Some((name, value.strip_suffix(QUOTES).unwrap_or(value).trim(), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_comes_from_the_clock_or_else_from_the_event() {
        for (control, event, speed) in [
            ("15+0", "", Some(Speed::Ultrabullet)),
            ("120+1", "Rated Blitz game", Some(Speed::Bullet)),
            ("120+2", "", Some(Speed::Blitz)),
            ("600", "", Some(Speed::Rapid)),
            ("40/7200:900+30", "", Some(Speed::Classical)),
            ("1/86400", "", Some(Speed::Correspondence)),
            ("-", "Rated UltraBullet game", Some(Speed::Ultrabullet)),
            ("?", "Hastings", None),
        ] {
            let mut tags = Tags::default();
            tags.push("TimeControl", control);
            tags.push("Event", event);
            assert_eq!(tags.speed(), speed, "{control}");
        }
    }
}
