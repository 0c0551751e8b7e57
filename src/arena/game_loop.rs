//! The one game loop. It steps many games at once, so that each player gets a batch.

use std::time::Instant;

use anyhow::Result;
use shakmaty::{ByColor, Color, Position};

use crate::chess::{Clock, Ending, Game};
use crate::engine::{Answer, Player, Turn};
use crate::support::interrupt;
use crate::support::progress::warn;

/// A game to be played.
pub struct Fixture {
    /// Seeds whatever is random in the game. No two games share one.
    pub id: u64,
    pub game: Game,
    /// The index of each side's player.
    pub players: ByColor<usize>,
    /// The game is drawn once it has this many half-moves.
    pub max_plies: Option<usize>,
}

impl Fixture {
    /// The sides for game `number` of a match: the first player has White in the even ones.
    pub fn alternating(number: u64, players: [usize; 2]) -> ByColor<usize> {
        ByColor::new_with(|color| players[usize::from(color.is_white() == (number % 2 == 1))])
    }

    /// The side of player 0.
    pub fn first_players_side(&self) -> Color {
        Color::from_white(self.players.white == 0)
    }

    fn ending(&self) -> Option<Ending> {
        let is_too_long = self.max_plies.is_some_and(|most| self.game.moves().len() >= most);
        self.game.ending().or(is_too_long.then_some(Ending::MoveLimit))
    }
}

/// All that a match needs of a finished game.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// The same for two games with the same moves.
    pub game: u64,
    pub ending: Ending,
    pub fallbacks: ByColor<u32>,
}

impl Finished {
    pub fn outcome(&self) -> Outcome {
        Outcome { game: self.fixture.game.id(), ending: self.ending, fallbacks: self.fallbacks }
    }
}

pub struct Finished {
    /// Its game is now complete.
    pub fixture: Fixture,
    pub ending: Ending,
    /// Illegal answers, each of which was replaced by a random move.
    pub fallbacks: ByColor<u32>,
}

struct Table {
    fixture: Fixture,
    clock: Option<Clock>,
    ending: Option<Ending>,
    fallbacks: ByColor<u32>,
}

/// How the games are run.
#[derive(Clone, Copy)]
pub enum Pace {
    /// At most so many at once.
    Together(usize),
    /// One at a time, so that each player has the whole machine.
    Timed(Clock),
}

/// Plays every fixture to its end, with no adjudication by score. Ctrl-C abandons the games
/// in progress.
pub fn play_games(
    players: &mut [&mut dyn Player],
    fixtures: impl IntoIterator<Item = Fixture>,
    on_finished: impl FnMut(Finished) -> Result<()>,
) -> Result<()> {
    play_at(Pace::Together(usize::MAX), players, fixtures, on_finished)
}

pub fn play_at(
    pace: Pace,
    players: &mut [&mut dyn Player],
    fixtures: impl IntoIterator<Item = Fixture>,
    mut on_finished: impl FnMut(Finished) -> Result<()>,
) -> Result<()> {
    let (capacity, clock) = match pace {
        Pace::Together(most) => {
            (players.iter().map(|player| player.capacity()).fold(most, usize::min), None)
        }
        Pace::Timed(clock) => (1, Some(clock)),
    };
    let seat = |fixture: Fixture| Table {
        ending: fixture.ending(),
        fixture,
        clock,
        fallbacks: ByColor::default(),
    };
    let mut waiting = fixtures.into_iter().map(seat);
    let mut tables: Vec<Table> = Vec::new();
    while !interrupt::requested() {
        for table in waiting.by_ref().take(capacity - tables.len()) {
            if clock.is_some() {
                players.iter_mut().try_for_each(|player| player.prepare(table.fixture.id))?;
            }
            tables.push(table);
        }
        if tables.is_empty() {
            break;
        }
        for (index, player) in players.iter_mut().enumerate() {
            let to_move = |table: &&mut Table| {
                table.ending.is_none()
                    && table.fixture.players[table.fixture.game.position().turn()] == index
            };
            let due: Vec<&mut Table> = tables.iter_mut().filter(to_move).collect();
            if clock.is_some() {
                due.into_iter().try_for_each(|table| table.move_in_time(&mut **player))?;
                continue;
            }
            let answers =
                player.choose(&due.iter().map(|table| table.turn()).collect::<Vec<_>>())?;
            due.into_iter().zip(answers).for_each(|(table, answer)| table.apply(answer, &**player));
        }
        for Table { fixture, ending, fallbacks, .. } in
            tables.extract_if(.., |table| table.ending.is_some())
        {
            players.iter_mut().for_each(|player| player.forget(fixture.id));
            on_finished(Finished {
                fixture,
                ending: ending.expect("only ended games are taken"),
                fallbacks,
            })?;
        }
    }
    Ok(())
}

impl Table {
    fn turn(&self) -> Turn<'_> {
        Turn { game: &self.fixture.game, id: self.fixture.id }
    }

    fn move_in_time(&mut self, player: &mut dyn Player) -> Result<()> {
        let (mut clock, began) = (self.clock.expect("the game is timed"), Instant::now());
        let answer = player.choose_in_time(self.turn(), &clock)?;
        let position = self.fixture.game.position();
        let winner = !position.turn();
        if clock.charge(!winner, began.elapsed()) || matches!(answer, Answer::Failed(_)) {
            self.apply(answer, player);
        } else if position.has_insufficient_material(winner) {
            self.ending = Some(Ending::InsufficientMaterial);
        } else {
            self.ending = Some(Ending::OutOfTime { winner });
        }
        self.clock = Some(clock);
        Ok(())
    }

    fn apply(&mut self, answer: Answer, player: &dyn Player) {
        let position = self.fixture.game.position();
        let played = match answer {
            Answer::Move(chosen) if position.is_legal(chosen) => chosen,
            Answer::Move(_) | Answer::Illegal => {
                self.fallbacks[position.turn()] += 1;
                self.turn().random_move()
            }
            Answer::Failed(error) => {
                warn(format_args!("{} forfeits a game: {error:#}", player.name()));
                self.ending = Some(Ending::Forfeit { winner: !position.turn() });
                return;
            }
        };
        self.fixture.game.play(played);
        self.ending = self.fixture.ending();
    }
}
