//! One person's game against one player, whatever shows it.

use anyhow::{Result, bail};
use shakmaty::{Color, Move, Position};

use crate::chess::{Ending, Game};
use crate::engine::{Answer, Player, Turn};
use crate::formats::PgnFile;
use crate::support::random::hash;

pub struct Session {
    game: Game,
    human: Color,
    opponent: Box<dyn Player>,
    has_resigned: bool,
    id: u64,
    /// The opponent has been shown how this game ended. An undo does not let it learn twice.
    has_taught: bool,
}

impl Session {
    pub fn new(game: Game, human: Color, opponent: Box<dyn Player>, seed: u64) -> Self {
        Self { game, human, opponent, has_resigned: false, id: seed, has_taught: false }
    }

    pub fn game(&self) -> &Game {
        &self.game
    }

    pub fn human(&self) -> Color {
        self.human
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn { game: &self.game, id: self.id }
    }

    pub fn name_of(&self, side: Color) -> String {
        if side == self.human { "You".into() } else { self.opponent.name() }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.game
            .ending()
            .or(self.has_resigned.then_some(Ending::Resignation { winner: !self.human }))
    }

    /// Plays the human's move, which must be legal.
    pub fn play(&mut self, legal: Move) {
        self.game.play(legal);
    }

    /// Lets the opponent move, if it is its turn, and says whether it did.
    pub fn reply(&mut self) -> Result<bool> {
        if self.ending().is_some() || self.game.position().turn() == self.human {
            return Ok(false);
        }
        match self.opponent.choose(&[Turn { game: &self.game, id: self.id }])?.pop() {
            Some(Answer::Move(chosen)) => self.game.play(chosen),
            Some(Answer::Failed(error)) => return Err(error),
            _ => bail!("{} answered with an illegal move", self.opponent.name()),
        }
        Ok(true)
    }

    /// Lets the opponent learn from the game, if that is over.
    pub fn teach(&mut self) -> Result<()> {
        match self.ending() {
            Some(ending) if !std::mem::replace(&mut self.has_taught, true) => {
                self.opponent.learn(&[(&self.game, ending)], &[!self.human])
            }
            _ => Ok(()),
        }
    }

    /// Takes back a resignation, or else the human's last move. Says whether there was one.
    pub fn undo(&mut self) -> bool {
        if std::mem::take(&mut self.has_resigned) {
            return true;
        }
        let played = &self.game.positions()[..self.game.moves().len()];
        let Some(ply) = played.iter().rposition(|position| position.turn() == self.human) else {
            return false;
        };
        while self.game.moves().len() > ply {
            self.game.undo();
        }
        true
    }

    pub fn resign(&mut self) {
        self.has_resigned = true;
    }

    /// Starts again from the first position.
    pub fn restart(&mut self) {
        self.opponent.forget(self.id);
        self.game = Game::new(self.game.positions()[0].clone());
        (self.has_resigned, self.has_taught, self.id) = (false, false, hash([self.id]));
    }

    pub fn save(&self, file: &mut PgnFile) -> Result<()> {
        let [white, black] = [Color::White, Color::Black].map(|side| self.name_of(side));
        file.append(&self.game, [&white, &black], self.ending())
    }
}
