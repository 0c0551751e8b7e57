//! Choosing games by who played them, and how fast.

use shakmaty::Color;

use crate::formats::{Item, Speed};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GameFilter {
    /// Both players' ratings must be known and within these.
    pub min_elo: Option<u16>,
    pub max_elo: Option<u16>,
    /// Any speed, if this is empty.
    pub speeds: Vec<Speed>,
    pub no_bots: bool,
}

impl GameFilter {
    /// Or else the reason to skip it. What does not say whether it passes, does not.
    pub fn admit(&self, item: &Item) -> Result<(), &'static str> {
        let ratings = match item {
            Item::Game(read) => [read.ratings.white, read.ratings.black],
            Item::Label(read) => [read.label.rating; 2],
            _ => [None; 2],
        };
        let is_game = matches!(item, Item::Game(_));
        for rating in ratings.into_iter().filter(|_| self.min_elo.or(self.max_elo).is_some()) {
            let unrated = if is_game {
                "game that states no rating"
            } else {
                "not a game, so it has no rating"
            };
            let rating = rating.ok_or(unrated)?;
            check(self.min_elo.is_none_or(|least| rating >= least), "game below the rating")?;
            check(self.max_elo.is_none_or(|most| rating <= most), "game above the rating")?;
        }
        let Item::Game(read) = item else {
            return check(
                self.speeds.is_empty() && !self.no_bots,
                "not a game, so it has no speed or players",
            );
        };
        if !self.speeds.is_empty() {
            let speed = read.tags.speed().ok_or("game that states no time control")?;
            check(self.speeds.contains(&speed), "game of another speed")?;
        }
        check(
            !self.no_bots || !Color::ALL.into_iter().any(|side| read.tags.is_bot(side)),
            "game with a bot",
        )
    }
}

fn check(passes: bool, reason: &'static str) -> Result<(), &'static str> {
    passes.then_some(()).ok_or(reason)
}
