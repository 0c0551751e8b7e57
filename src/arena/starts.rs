//! Where the games of self-play start.

use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use anyhow::{Context, Result};
use rand::Rng;
use rand::seq::SliceRandom;
use shakmaty::Chess;

use crate::chess::{Game, Situation};
use crate::formats::{Inputs, Item, Tally};
use crate::support::interrupt;
use crate::support::random::generator;

/// Positions in a random order, at least one. The default is the initial position.
pub struct Starts(Vec<Chess>);

impl Default for Starts {
    fn default() -> Self {
        Self(vec![Chess::default()])
    }
}

impl Starts {
    /// An even sample of at most `count` positions in which play goes on. A game offers all of its
    /// own, and a puzzle the one before the mistake.
    pub fn read(path: &Path, count: u64, seed: u64) -> Result<Self> {
        let (mut sample, mut offered, mut rng) = (Vec::new(), 0, generator([seed]));
        let (mut tally, count) = (Tally::default(), count.max(1));
        let _ = Inputs::new(&[path])?.read(&mut tally, |item, _| {
            let most = if matches!(item, Item::Puzzle(_)) { 1 } else { usize::MAX };
            for position in item.into_game().positions().iter().take(most) {
                if Situation::from(position.clone()).ending().is_some() {
                    continue;
                }
                offered += 1;
                if offered <= count {
                    sample.push(position.clone());
                } else if let Some(place) = sample.get_mut(rng.random_range(0..offered) as usize) {
                    *place = position.clone();
                }
            }
            Ok(if interrupt::requested() { Break(()) } else { Continue(()) })
        })?;
        if sample.is_empty() {
            return Err(tally.nothing_found("position"))
                .with_context(|| path.display().to_string());
        }
        sample.shuffle(&mut rng);
        Ok(Self(sample))
    }

    /// No position comes twice before all have come.
    pub(super) fn game(&self, number: u64) -> Game {
        Game::new(self.0[(number % self.0.len() as u64) as usize].clone())
    }
}
