//! A player made of a network and a search.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use shakmaty::{Move, Position};

use super::search::{Oracle, Tree, run_together, search};
use super::{
    Answer, Choices, Evaluation, Evaluator, Findings, Player, Search, SearchOptions, Task, Turn,
    Watcher,
};
use crate::chess::{Clock, Game, has_legal_move, parse_fen, uci};
use crate::model::{Checkpoint, ModelConfig};
use crate::ops::Compute;

/// The longest that a person should wait for a move. Only large models reach it.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Enough games to fill every batch.
const CAPACITY: usize = 256;
/// What a move on the clock may take beyond its search.
const OVERHEAD: Duration = Duration::from_millis(10);

/// A chosen move, what the network said about the position itself, and what the search found.
#[derive(Clone, Debug, Default)]
pub struct Opinion {
    /// `None` in checkmate and stalemate.
    pub choice: Option<Move>,
    pub evaluation: Evaluation,
    /// Its first line is that of the choice.
    pub findings: Findings,
}

impl Opinion {
    /// The position's value for the mover, by the search if there was one.
    pub fn value(&self) -> f32 {
        self.findings.lines.first().map_or(self.evaluation.value, |line| line.value)
    }
}

pub struct NeuralPlayer {
    model_name: String,
    evaluator: Arc<Evaluator>,
    precisions: Option<Arc<Precisions>>,
    options: SearchOptions,
    patience: Option<Duration>,
    /// By game.
    trees: HashMap<u64, Tree>,
}

/// An automatic precision is exact for one pass and quick for a search, so one network may need
/// two evaluators. Each is made when it is first wanted.
struct Precisions {
    compute: Compute,
    /// By the name of what they compute on.
    evaluators: Mutex<HashMap<String, Arc<Evaluator>>>,
}

impl Watcher for Instant {
    fn allows(&self, _: usize) -> bool {
        Instant::now() < *self
    }
}

impl NeuralPlayer {
    /// `model` is `builtin`, a checkpoint or run folder, or `hf:OWNER/NAME`.
    pub fn open(model: &str, options: SearchOptions, compute: &Compute) -> Result<Self> {
        Self::of(model, Checkpoint::open(model)?, options, compute)
    }

    /// Like `open`, with a user's `choices` laid over `defaults`. A model that imitates someone
    /// has its own defaults, in place of a search or a level.
    pub fn chosen(
        model: &str,
        choices: Choices,
        defaults: SearchOptions,
        compute: &Compute,
    ) -> Result<Self> {
        let checkpoint = Checkpoint::open(model)?;
        let imitates = checkpoint.imitates && choices.is_open() && defaults != Default::default();
        let defaults = if imitates {
            SearchOptions { temperature: 1.0, ..Default::default() }
        } else {
            defaults
        };
        Self::of(model, checkpoint, choices.resolve(defaults)?, compute)
    }

    fn of(
        name: &str,
        checkpoint: Checkpoint,
        options: SearchOptions,
        compute: &Compute,
    ) -> Result<Self> {
        let settled = Self::compute_for(options.search, &checkpoint.config, compute);
        let player = Self::new(name, Evaluator::new(checkpoint, &settled)?, options);
        let evaluators = Mutex::new([(settled.to_string(), Arc::clone(&player.evaluator))].into());
        Ok(Self {
            precisions: Some(Precisions { compute: compute.clone(), evaluators }.into()),
            ..player
        })
    }

    fn compute_for(search: Search, model: &ModelConfig, compute: &Compute) -> Compute {
        if search == Search::None { compute.clone() } else { Self::quickest_for(model, compute) }
    }

    /// Settles an automatic precision for work that waits on many evaluations.
    pub(super) fn quickest_for(model: &ModelConfig, compute: &Compute) -> Compute {
        match model {
            // What int8 costs has been measured for this architecture alone.
            ModelConfig::Moveformer(_) => compute.clone().quantised(),
            _ => compute.clone().quickest(),
        }
    }

    pub fn new(name: &str, evaluator: Evaluator, options: SearchOptions) -> Self {
        let (model_name, evaluator) = (name.to_owned(), Arc::new(evaluator));
        Self {
            model_name,
            evaluator,
            precisions: None,
            options,
            patience: None,
            trees: HashMap::new(),
        }
    }

    /// Another player on the same weights.
    pub fn with_options(&self, options: SearchOptions) -> Result<Self> {
        let mut evaluator = Arc::clone(&self.evaluator);
        if let Some(Precisions { compute, evaluators }) = self.precisions.as_deref() {
            let compute = Self::compute_for(options.search, &evaluator.config, compute);
            let mut evaluators = evaluators.lock().expect("nothing panics while loading");
            evaluator = Arc::clone(match evaluators.entry(compute.to_string()) {
                Entry::Occupied(made) => made.into_mut(),
                Entry::Vacant(room) => room.insert(evaluator.on(&compute)?.into()),
            });
        }
        let (model_name, precisions) = (self.model_name.clone(), self.precisions.clone());
        Ok(Self {
            model_name,
            evaluator,
            precisions,
            options,
            patience: self.patience,
            trees: HashMap::new(),
        })
    }

    /// Cuts each search short after this time, as a person who waits for a large model wants.
    pub fn with_patience(self, patience: Option<Duration>) -> Self {
        Self { patience, ..self }
    }

    pub fn options(&self) -> SearchOptions {
        self.options
    }

    pub fn evaluator(&self) -> &Evaluator {
        &self.evaluator
    }

    /// Its move in UCI notation, or `None` in checkmate and stalemate.
    pub fn best_move(&self, fen: &str) -> Result<Option<String>> {
        let game = Game::new(parse_fen(fen)?.position);
        let opinion = self.think(&[Turn { game: &game, id: game.id() }])?.remove(0);
        Ok(opinion.choice.map(|legal| uci(legal).to_string()))
    }

    /// An opinion on each game, even one that has no move left. Each search starts afresh.
    pub fn think(&self, turns: &[Turn]) -> Result<Vec<Opinion>> {
        self.think_on(turns, &mut turns.iter().map(|_| Tree::default()).collect::<Vec<_>>())
    }

    /// Like `think` for one game, on the task's own terms, and going on from that game's last search.
    pub fn solve(&mut self, task: Task) -> Result<Opinion> {
        let mut trees = [self.trees.remove(&task.turn.id).unwrap_or_default()];
        let opinion = self.run(&[task], &mut trees)?.remove(0);
        self.trees.extend([task.turn.id].into_iter().zip(trees));
        Ok(opinion)
    }

    fn think_on(&self, turns: &[Turn], trees: &mut [Tree]) -> Result<Vec<Opinion>> {
        let deadline = self.patience.map(|patience| Instant::now() + patience);
        let watcher = deadline.as_ref().map(|deadline| deadline as &dyn Watcher);
        let tasks: Vec<Task> =
            turns.iter().map(|&turn| Task { watcher, ..Task::new(turn, self.options) }).collect();
        self.run(&tasks, trees)
    }

    fn run(&self, tasks: &[Task], trees: &mut [Tree]) -> Result<Vec<Opinion>> {
        let oracles: Vec<Oracle> =
            tasks.iter().map(|&task| Oracle::new(task, Some(&self.evaluator))).collect();
        let searches = oracles
            .iter()
            .zip(trees)
            .map(|(oracle, tree)| (opinion(oracle, tree), &oracle.mailbox));
        run_together(Some(&self.evaluator), searches)?.into_iter().collect()
    }
}

async fn opinion(oracle: &Oracle<'_>, tree: &mut Tree) -> Result<Opinion> {
    let Task { turn, options, .. } = oracle.task;
    if !has_legal_move(turn.game.position()) {
        let value = if turn.game.position().is_check() { -1.0 } else { 0.0 };
        return Ok(Opinion {
            evaluation: Evaluation { policy: Vec::new(), value },
            ..Opinion::default()
        });
    }
    let (evaluation, mut findings) = search(oracle, tree).await;
    Ok(Opinion { choice: Some(findings.choose(options.temperature, turn)?), evaluation, findings })
}

impl Player for NeuralPlayer {
    fn name(&self) -> String {
        format!("{} ({})", self.model_name, self.options)
    }

    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let mut trees: Vec<Tree> =
            turns.iter().map(|turn| self.trees.remove(&turn.id).unwrap_or_default()).collect();
        let opinions = self.think_on(turns, &mut trees)?.into_iter();
        self.trees.extend(turns.iter().map(|turn| turn.id).zip(trees));
        Ok(opinions.map(|opinion| opinion.choice.map_or(Answer::Illegal, Answer::Move)).collect())
    }

    fn choose_in_time(&mut self, turn: Turn, clock: &Clock) -> Result<Answer> {
        let position = turn.game.position();
        let deadline = Instant::now() + clock.allowance(position.turn(), OVERHEAD, None);
        let most = if position.legal_moves().len() == 1 { 1 } else { usize::MAX };
        let options = SearchOptions { nodes: self.options.nodes.or(Some(most)), ..self.options };
        let opinion = self.solve(Task { watcher: Some(&deadline), ..Task::new(turn, options) })?;
        Ok(opinion.choice.map_or(Answer::Illegal, Answer::Move))
    }

    fn forget(&mut self, id: u64) {
        self.trees.remove(&id);
    }

    fn network(&self) -> Option<&Arc<Evaluator>> {
        Some(&self.evaluator)
    }
}
