//! A player made of a network and a search.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};
use candle_core::{Device, Tensor};
use candle_transformers::generation::LogitsProcessor;
use shakmaty::{Move, Position};

use super::{Answer, Evaluation, Evaluator, Player, Turn, one_pass, value_search};
use crate::chess::Game;
use crate::ops::Compute;

/// Enough games to fill every batch.
const CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// One pass of the network.
    #[default]
    None,
    /// Every legal move, one ply deep.
    Value,
}

impl FromStr for Search {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "none" => Self::None,
            "value" => Self::Value,
            _ => bail!("the searches are none and value"),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SearchOptions {
    pub search: Search,
    /// The most network evaluations for one move.
    pub nodes: Option<usize>,
    /// 0 takes the best move.
    pub temperature: f64,
    /// Leaves the network to itself, without steering it away from draws.
    pub raw: bool,
}

impl fmt::Display for SearchOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.search, self.nodes) {
            (Search::None, _) => write!(f, "one pass")?,
            (Search::Value, None) => write!(f, "value search")?,
            (Search::Value, Some(nodes)) => write!(f, "value search, nodes {nodes}")?,
        }
        if self.temperature > 0.0 {
            write!(f, ", temperature {}", self.temperature)?;
        }
        f.write_str(if self.raw { ", raw" } else { "" })
    }
}

/// A chosen move, and what the network said about the position itself.
#[derive(Clone, Debug, Default)]
pub struct Opinion {
    /// `None` in checkmate and stalemate.
    pub choice: Option<Move>,
    pub evaluation: Evaluation,
}

pub struct NeuralPlayer {
    model_name: String,
    evaluator: Arc<Evaluator>,
    options: SearchOptions,
}

impl NeuralPlayer {
    pub fn open(model: &str, options: SearchOptions, compute: &Compute) -> Result<Self> {
        Ok(Self {
            model_name: model.to_owned(),
            evaluator: Arc::new(Evaluator::open(model, compute)?),
            options,
        })
    }

    /// Another player on the same weights.
    pub fn with_options(&self, options: SearchOptions) -> Self {
        Self {
            model_name: self.model_name.clone(),
            evaluator: Arc::clone(&self.evaluator),
            options,
        }
    }

    /// An opinion on each game, even one that has no move left.
    pub fn think(&self, turns: &[Turn]) -> Result<Vec<Opinion>> {
        let has_move = |turn: &Turn| !turn.game.position().legal_moves().is_empty();
        let games: Vec<&Game> =
            turns.iter().filter(|turn| has_move(turn)).map(|turn| turn.game).collect();
        let situations: Vec<_> = games.iter().map(|game| game.situation()).collect();
        let roots = self.evaluator.evaluate(&situations.iter().collect::<Vec<_>>())?;
        let preferences = match self.options.search {
            Search::None => {
                let prefer = |(game, root): (&&Game, _)| {
                    one_pass::preferences(game, root, !self.options.raw)
                };
                games.iter().zip(&roots).map(prefer).collect()
            }
            Search::Value => {
                value_search::preferences(&self.evaluator, &games, &roots, &self.options)?
            }
        };
        let mut searched = roots.into_iter().zip(preferences);
        let opinion = |turn: &Turn| {
            let Some((evaluation, preferences)) = has_move(turn).then(|| searched.next()).flatten()
            else {
                let value = if turn.game.position().is_check() { -1.0 } else { 0.0 };
                return Ok(Opinion {
                    choice: None,
                    evaluation: Evaluation { policy: Vec::new(), value },
                });
            };
            Ok(Opinion { choice: Some(self.sample(&preferences, turn.seed())?), evaluation })
        };
        turns.iter().map(opinion).collect()
    }

    fn sample(&self, preferences: &[(Move, f32)], seed: u64) -> Result<Move> {
        let logits = Tensor::from_iter(preferences.iter().map(|&(_, logit)| logit), &Device::Cpu)?;
        let chosen =
            LogitsProcessor::new(seed, Some(self.options.temperature), None).sample(&logits)?;
        Ok(preferences[chosen as usize].0)
    }
}

impl Player for NeuralPlayer {
    fn name(&self) -> String {
        format!("{} ({})", self.model_name, self.options)
    }

    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let opinions = self.think(turns)?.into_iter();
        Ok(opinions.map(|opinion| opinion.choice.map_or(Answer::Illegal, Answer::Move)).collect())
    }
}
