//! A UCI engine as a player, with a process for each game in progress.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::{Answer, Player, Turn};
use crate::stockfish::{Budget, Engine, Launcher};

/// More games than threads, so that a short search does not leave its thread idle.
const GAMES_PER_THREAD: usize = 3;

pub struct ExternalPlayer {
    name: String,
    launcher: Launcher,
    budget: Budget,
    idle: Vec<Engine>,
    /// By game.
    playing: HashMap<u64, Engine>,
}

impl ExternalPlayer {
    /// Starts one process at once, so that a wrong program or option fails before any game.
    /// `strength` describes the options.
    pub fn start(launcher: Launcher, budget: Budget, strength: Option<String>) -> Result<Self> {
        let engine = Engine::start(launcher.clone())?;
        let settings: Vec<String> = strength.into_iter().chain([budget.to_string()]).collect();
        let name = format!("{} ({})", engine.name(), settings.join(", "));
        Ok(Self { name, launcher, budget, idle: vec![engine], playing: HashMap::new() })
    }
}

impl Player for ExternalPlayer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn capacity(&self) -> usize {
        GAMES_PER_THREAD * rayon::current_num_threads()
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let assign = |turn: &Turn| match self.playing.remove(&turn.id) {
            Some(engine) => (Some(engine), false),
            None => (self.idle.pop(), true),
        };
        let engines: Vec<(Option<Engine>, bool)> = turns.iter().map(assign).collect();
        let ask = |(turn, (engine, is_new_game)): (&Turn, (Option<Engine>, bool))| {
            let mut engine = engine.map_or_else(|| Engine::start(self.launcher.clone()), Ok)?;
            let answer = match engine.best_move(turn.game, self.budget, is_new_game) {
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

    fn forget(&mut self, id: u64) {
        self.idle.extend(self.playing.remove(&id));
    }
}
