//! A network as a teacher: its whole policy and its value, from one pass or from a search.

use std::collections::VecDeque;

use anyhow::Result;

use super::{NeuralPlayer, Opinion, Player, Search, SearchOptions, Turn};
use crate::chess::{Game, Label, Situation};
use crate::data::annotate::Teacher;
use crate::formats::Annotation;
use crate::model::Checkpoint;
use crate::ops::Compute;

/// A label gives probabilities in parts of this, and leaves out a move that gets none.
const PRECISION: f32 = 1e5;

pub struct NetworkTeacher {
    name: String,
    player: NeuralPlayer,
    /// Below 1 it sharpens the policy, and above 1 it flattens it.
    temperature: f32,
    asked: Vec<Situation>,
    answered: VecDeque<Annotation>,
}

impl NetworkTeacher {
    pub fn open(source: &str, options: SearchOptions, compute: &Compute) -> Result<Self> {
        let checkpoint = Checkpoint::open(source)?;
        let compute = NeuralPlayer::quickest_for(&checkpoint.config, compute);
        // Its weights name it, since a folder can be moved, or trained on.
        let (architecture, weights) = (checkpoint.config.architecture(), checkpoint.fingerprint());
        let name = format!("{architecture} {weights:016x}, {options}");
        let temperature = if options.temperature > 0.0 { options.temperature as f32 } else { 1.0 };
        // A label is about its position alone, and steering away from draws is about a game.
        let options = SearchOptions { temperature: 0.0, raw: true, ..options };
        let player =
            NeuralPlayer::new(source, super::Evaluator::new(checkpoint, &compute)?, options);
        Ok(Self { name, player, temperature, asked: Vec::new(), answered: VecDeque::new() })
    }

    fn label(&self, situation: Situation, Opinion { findings, .. }: Opinion) -> Annotation {
        let mut policy = findings.policy_at(self.temperature);
        policy.iter_mut().for_each(|(_, share)| *share = (*share * PRECISION).round() / PRECISION);
        policy.retain(|&(_, share)| share > 0.0);
        let (network, best) = (self.player.evaluator(), &findings.lines[0]);
        let has_searched = self.player.options().search != Search::None;
        let score = (network.knows_values || has_searched).then(|| network.score_of(best));
        Label { best: Some(best.moves[0]), score, policy, ..Label::blank(situation) }.into()
    }

    fn answer_all(&mut self, situations: Vec<Situation>) -> Result<()> {
        let games: Vec<_> =
            situations.iter().map(|each| Game::new(each.position.clone())).collect();
        let turns: Vec<_> = games.iter().map(|game| Turn { game, id: 0 }).collect();
        for (situation, opinion) in situations.into_iter().zip(self.player.think(&turns)?) {
            self.answered.push_back(self.label(situation, opinion));
        }
        Ok(())
    }
}

impl Teacher for NetworkTeacher {
    fn name(&self) -> &str {
        &self.name
    }

    fn capacity(&self) -> usize {
        self.player.capacity()
    }

    fn ask(&mut self, situation: Situation) {
        self.asked.push(situation);
    }

    fn answer(&mut self) -> Option<Result<Annotation>> {
        if self.answered.is_empty() && !self.asked.is_empty() {
            if let Err(error) = self.answer_all(self.asked.clone()) {
                // The oldest question takes the blame, so that the others keep their places.
                self.asked.remove(0);
                return Some(Err(error));
            }
            self.asked.clear();
        }
        self.answered.pop_front().map(Ok)
    }
}
