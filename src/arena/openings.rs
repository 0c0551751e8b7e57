//! Where the games of a match start.

use std::collections::HashSet;
use std::ops::ControlFlow::Continue;
use std::path::Path;

use anyhow::{Context, Result};

use crate::chess::{Game, parse_uci, position_key};
use crate::formats::{Inputs, Tally};
use crate::support::random::{hash, shuffled};

pub struct Book {
    openings: Vec<Game>,
}

impl Book {
    /// The balanced openings that `scripts/make_openings.py` wrote.
    pub fn built_in() -> Self {
        let replay = |line: &str| {
            let mut game = Game::default();
            for text in line.split_whitespace() {
                game.play(
                    parse_uci(game.position(), text).expect("the built-in openings are legal"),
                );
            }
            game
        };
        Self { openings: include_str!("../../assets/openings.txt").lines().map(replay).collect() }
    }

    /// The games or positions of a file, without repeats and without games that are over.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut openings, mut seen, mut tally) = (Vec::new(), HashSet::new(), Tally::default());
        let _ = Inputs::new(&[path])?.read(&mut tally, |item, tally| {
            let game = item.into_game();
            if game.ending().is_some() {
                tally.skip("game that is over");
            } else if seen.insert(position_key(game.position())) {
                openings.push(game);
            }
            Ok(Continue(()))
        })?;
        if openings.is_empty() {
            return Err(tally.nothing_found("opening")).with_context(|| path.display().to_string());
        }
        Ok(Self { openings })
    }

    /// Changes whenever the openings do.
    pub(super) fn id(&self) -> u64 {
        self.openings.iter().fold(0, |id, opening| hash([id, opening.id()]))
    }

    /// The opening of the `pair`-th pair of games. None comes twice before all have come.
    pub fn opening(&self, pair: u64, seed: u64) -> &Game {
        let len = self.openings.len() as u64;
        &self.openings[shuffled(pair % len, len, seed) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_openings_are_all_different() {
        let book = Book::built_in();
        let keys: HashSet<u64> =
            (0..3000).map(|pair| position_key(book.opening(pair, 1).position())).collect();
        assert_eq!(keys.len(), 3000);
    }
}
