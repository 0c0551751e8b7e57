//! The classic player's learning file: a weight for each move that it has played in a position.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shakmaty::fen::Epd;
use shakmaty::{Chess, Color, EnPassantMode, Move, Position};

use crate::chess::{Ending, Game, uci};
use crate::support::files;

const FORMAT_VERSION: u32 = 1;
/// How much more a game's last move counts than its first.
const LATE_BONUS: f32 = 0.25;
/// The most value that a weight can add or take: about half a pawn in a level position.
const LARGEST_BIAS: f32 = 0.1;
/// The weight at which three quarters of that is reached.
const WEIGHT_SCALE: f32 = 4.0;

#[derive(Debug, Serialize, Deserialize)]
pub struct Learning {
    format_version: u32,
    pub games: u64,
    /// By a FEN without its counters, and then by UCI move.
    weights: BTreeMap<String, BTreeMap<String, f32>>,
}

fn name(position: &Chess) -> String {
    Epd::from_position(position, EnPassantMode::Legal).to_string()
}

impl Learning {
    /// `CHESSFORMER_LEARNING`, or else a file among the user's application data.
    pub fn default_path() -> Result<PathBuf> {
        let chosen = std::env::var_os("CHESSFORMER_LEARNING").filter(|path| !path.is_empty());
        let path = chosen
            .map(PathBuf::from)
            .or_else(|| Some(dirs::data_dir()?.join("chessformer/learning.json")));
        path.context(
            "there is no folder for the learning file; name the file in CHESSFORMER_LEARNING",
        )
    }

    /// A file that is not there has learned nothing yet.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self { format_version: FORMAT_VERSION, games: 0, weights: BTreeMap::new() });
        }
        let parse = |bytes: Vec<u8>| {
            let value: serde_json::Value = serde_json::from_slice(&bytes)?;
            let is_known = value["format_version"].as_u64() <= Some(FORMAT_VERSION.into());
            ensure!(is_known, "it was written by a later version of chessformer");
            Ok(serde_json::from_value(value)?)
        };
        parse(files::read(path)?).with_context(|| {
            format!("the learning file {} cannot be read, and is left as it is", path.display())
        })
    }

    /// Applies `change` to what the file holds now, which another process may have added to.
    pub fn update(path: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
        files::create_parent(path)?;
        let lock = files::with_suffix(path, ".lock");
        let lock =
            File::create(&lock).with_context(|| format!("cannot write {}", lock.display()))?;
        // Some network file systems have no locks, which is no reason to learn nothing.
        let _ = lock.lock();
        let mut learning = Self::read(path)?;
        change(&mut learning);
        files::write_atomically(path, &serde_json::to_vec(&learning)?)?;
        Ok(learning)
    }

    /// Gives each move that `sides` made in a finished game its side's result.
    pub fn add(&mut self, game: &Game, ending: Ending, sides: &[Color]) {
        self.games += 1;
        for (ply, (position, &played)) in game.positions().iter().zip(game.moves()).enumerate() {
            let result = ending.value_for(position.turn());
            if result != 0.0 && sides.contains(&position.turn()) {
                let moves = self.weights.entry(name(position)).or_default();
                let lateness = (ply + 1) as f32 / game.moves().len() as f32;
                *moves.entry(uci(played).to_string()).or_default() +=
                    result * (1.0 + LATE_BONUS * lateness);
            }
        }
    }

    pub fn positions(&self) -> usize {
        self.weights.len()
    }

    /// What is added to the value of a move.
    pub(super) fn bias(&self, position: &Chess, legal: Move) -> f32 {
        let weight =
            self.weights.get(&name(position)).and_then(|moves| moves.get(&uci(legal).to_string()));
        weight.map_or(0.0, |weight| LARGEST_BIAS * (weight / WEIGHT_SCALE).tanh())
    }
}
