//! A UCI engine as a player, with a process for each game in progress.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::{Answer, Player, Turn};
use crate::chess::Clock;
use crate::stockfish::{Budget, Engine, Launcher};

pub struct ExternalPlayer {
    name: String,
    launcher: Launcher,
    /// On a clock it needs none.
    budget: Option<Budget>,
    idle: Vec<Engine>,
    /// By game.
    playing: HashMap<u64, Engine>,
}

impl ExternalPlayer {
    /// Starts one process at once, so that a wrong program or option fails before any game.
    /// `settings` describe its setup.
    pub fn start(
        launcher: Launcher,
        budget: Option<Budget>,
        mut settings: Vec<String>,
    ) -> Result<Self> {
        let engine = Engine::start(launcher.clone())?;
        settings.push(budget.map_or("on the clock".into(), |budget| budget.to_string()));
        let name = format!("{} ({})", engine.name(), settings.join(", "));
        Ok(Self { name, launcher, budget, idle: vec![engine], playing: HashMap::new() })
    }

    /// Each game's process, and whether it is new to the game.
    fn assign(&mut self, id: u64) -> (Option<Engine>, bool) {
        match self.playing.remove(&id) {
            Some(engine) => (Some(engine), false),
            None => (self.idle.pop(), true),
        }
    }

    fn ask(&mut self, turns: &[Turn], clock: Option<&Clock>) -> Result<Vec<Answer>> {
        let engines: Vec<_> = turns.iter().map(|turn| self.assign(turn.id)).collect();
        let ask = |(turn, (engine, is_new_game)): (&Turn, (Option<Engine>, bool))| {
            let mut engine = engine.map_or_else(|| Engine::start(self.launcher.clone()), Ok)?;
            let ready = if is_new_game { engine.new_game() } else { Ok(()) };
            let answer = match ready.and_then(|()| engine.best_move(turn.game, self.budget, clock))
            {
                Ok(found) => found.map_or(Answer::Illegal, Answer::Move),
                Err(error) => Answer::Failed(error),
            };
            Ok(((turn.id, engine), answer))
        };
        let asked = turns.par_iter().zip(engines).with_max_len(1).map(ask);
        let (engines, answers): (Vec<_>, Vec<_>) = asked.collect::<Result<_>>()?;
        self.playing.extend(engines);
        Ok(answers)
    }
}

impl Player for ExternalPlayer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn capacity(&self) -> usize {
        // A process may take hundreds of megabytes.
        rayon::current_num_threads()
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        self.ask(turns, None)
    }

    fn prepare(&mut self, id: u64) -> Result<()> {
        let mut engine =
            self.assign(id).0.map_or_else(|| Engine::start(self.launcher.clone()), Ok)?;
        engine.new_game()?;
        self.playing.insert(id, engine);
        Ok(())
    }

    fn choose_in_time(&mut self, turn: Turn, clock: &Clock) -> Result<Answer> {
        Ok(self.ask(&[turn], Some(clock))?.remove(0))
    }

    fn forget(&mut self, id: u64) {
        self.idle.extend(self.playing.remove(&id));
    }
}
