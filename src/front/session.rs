//! One game in which each side is a person or a player, whatever shows it.

use anyhow::{Result, bail};
use shakmaty::{ByColor, Color, Move, Position};

use crate::chess::{Ending, Game};
use crate::engine::{Answer, Player, Turn};
use crate::formats::PgnFile;
use crate::support::random::hash;

pub struct Session {
    game: Game,
    /// `None` is a person.
    seats: ByColor<Option<Box<dyn Player>>>,
    /// What a person is called.
    pub name: String,
    resigned: Option<Color>,
    id: u64,
    /// The players have been shown how this game ended. An undo does not let them learn twice.
    has_taught: bool,
}

impl Session {
    pub fn new(game: Game, human: Color, opponent: Box<dyn Player>, seed: u64) -> Self {
        let mut seats = ByColor::default();
        seats[!human] = Some(opponent);
        Self::between(game, seats, seed)
    }

    pub fn between(game: Game, seats: ByColor<Option<Box<dyn Player>>>, seed: u64) -> Self {
        Self { game, seats, name: "You".into(), resigned: None, id: seed, has_taught: false }
    }

    pub fn game(&self) -> &Game {
        &self.game
    }

    pub fn is_human(&self, side: Color) -> bool {
        self.seats[side].is_none()
    }

    /// The person's side, which is the mover's if both are people.
    pub fn human(&self) -> Option<Color> {
        let mover = self.game.position().turn();
        [mover, !mover].into_iter().find(|&side| self.is_human(side))
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn { game: &self.game, id: self.id }
    }

    pub fn name_of(&self, side: Color) -> String {
        self.seats[side].as_ref().map_or(self.name.clone(), |player| player.name())
    }

    pub fn ending(&self) -> Option<Ending> {
        self.game.ending().or(self.resigned.map(|loser| Ending::Resignation { winner: !loser }))
    }

    /// Plays a person's move, which must be legal.
    pub fn play(&mut self, legal: Move) {
        self.game.play(legal);
    }

    /// Lets a player move, if it is its turn, and says whether it did.
    pub fn reply(&mut self) -> Result<bool> {
        let is_open = self.ending().is_none();
        let Some(player) = self.seats[self.game.position().turn()].as_mut().filter(|_| is_open)
        else {
            return Ok(false);
        };
        match player.choose(&[Turn { game: &self.game, id: self.id }])?.pop() {
            Some(Answer::Move(chosen)) => self.game.play(chosen),
            Some(Answer::Failed(error)) => return Err(error),
            _ => bail!("{} answered with an illegal move", player.name()),
        }
        Ok(true)
    }

    /// Lets the players learn from the game, if that is over.
    pub fn teach(&mut self) -> Result<()> {
        let Some(ending) = self.ending().filter(|_| !std::mem::replace(&mut self.has_taught, true))
        else {
            return Ok(());
        };
        Color::ALL.into_iter().try_for_each(|side| {
            self.seats[side]
                .as_mut()
                .map_or(Ok(()), |player| player.learn(&[(&self.game, ending)], &[side]))
        })
    }

    /// The half-moves before a person's last move.
    fn before_last_human_move(&self) -> Option<usize> {
        let played = &self.game.positions()[..self.game.moves().len()];
        played.iter().rposition(|position| self.is_human(position.turn()))
    }

    pub fn can_undo(&self) -> bool {
        self.resigned.is_some() || self.before_last_human_move().is_some()
    }

    /// Takes back a resignation, or else a person's last move. Says whether there was one.
    pub fn undo(&mut self) -> bool {
        if self.resigned.take().is_some() {
            return true;
        }
        let earlier = self.before_last_human_move().and_then(|ply| self.game.stage(ply));
        earlier.map(|earlier| self.game = earlier).is_some()
    }

    /// Says whether there was a person to resign.
    pub fn resign(&mut self) -> bool {
        self.resigned = self.human();
        self.resigned.is_some()
    }

    /// Starts again from the first position.
    pub fn restart(&mut self) {
        self.seats.iter_mut().flatten().for_each(|player| player.forget(self.id));
        self.game = Game::new(self.game.positions()[0].clone());
        (self.resigned, self.has_taught, self.id) = (None, false, hash([self.id]));
    }

    pub fn save(&self, file: &mut PgnFile) -> Result<()> {
        let [white, black] = Color::ALL.map(|side| self.name_of(side));
        file.append(&self.game, [&white, &black], self.ending(), Vec::new())
    }
}
