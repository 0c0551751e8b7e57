//! Finding the games in a run of positions, which is all that engines' training data holds.

use shakmaty::{Chess, Move, Setup};

use super::pipeline::Output;
use super::{Item, Rejection};
use crate::chess::{Chess960, Game, Label, check_setup, position_key};

/// Labels whose positions follow from each other by the moves played.
#[derive(Default)]
pub struct Chain {
    /// Up to the position that would go on with it.
    game: Option<Game>,
    labels: Vec<Label>,
}

impl Chain {
    /// The position that goes on with the game, if it is `position` but for its counters.
    pub fn expects(&self, position: &Chess) -> Option<&Chess> {
        let game = self.game.as_ref().filter(|game| game.moves().len() == self.labels.len())?;
        (game.key() == position_key(position)).then(|| game.position())
    }

    /// Adds a label, and the move that was played in its position.
    pub fn push(&mut self, mut label: Label, played: Option<Move>, output: &mut Output) {
        if self.expects(&label.situation.position).is_none() {
            self.finish(output);
        }
        let game = self.game.get_or_insert_with(|| Game::new(label.situation.position.clone()));
        let known = Label::in_game(game, self.labels.len());
        label.last_moves = known.last_moves;
        label.situation.repetitions = label.situation.repetitions.max(known.situation.repetitions);
        self.labels.push(label);
        played.inspect(|&played| game.play(played));
    }

    /// Hands over the labels. Those of one game share an id, and so a side of the shards.
    pub fn finish(&mut self, output: &mut Output) {
        let game = self.game.take().filter(|_| self.labels.len() > 1).map(|game| game.id());
        for label in self.labels.drain(..) {
            output.item(Item::of_label(Label { game, ..label }.into()));
        }
    }
}

/// A program's own position has castling rights that the board rules out only in Chess960.
pub fn position_of(setup: Setup) -> Result<Chess, Rejection> {
    match check_setup(setup).map_err(Rejection::of_fen)? {
        (_, true) => Err(Rejection::of_fen(anyhow::anyhow!(Chess960))),
        (position, false) => Ok(position),
    }
}
