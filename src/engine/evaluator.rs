//! A network that is ready to answer, many positions at a time, with a cache of its answers.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use shakmaty::{Move, Position, Square};

use super::{Line, classic};
use crate::chess::{Label, Score, Situation, has_legal_move, position_key};
use crate::model::{Checkpoint, Model, ModelConfig};
use crate::ops::{Backend, Compute, Graph, Store, softmax};
use crate::support::random::hash;

/// Bounds the memory of a call, however many positions it brings.
const POSITIONS_AT_ONCE: usize = 2048;
/// Fewer positions than this are not worth waking another thread for.
const SHORTEST_SLICE: usize = 2;
const LONGEST_SLICE: usize = 4;
const REPEATABLE_THREADS: usize = 2;
const GPU_SLICE: usize = 256;
/// About what one position takes in the cache and in a search's tree together.
const BYTES_PER_POSITION: usize = 1024;

/// What one pass of the network says about a position.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// Every legal move with its probability, the likeliest first.
    pub policy: Vec<(Move, f32)>,
    /// For the mover, from -1 to 1.
    pub value: f32,
}

impl Evaluation {
    /// With a softmax of the moves' logits as its policy.
    pub(super) fn of_logits(moves: &[Move], mut logits: Vec<f32>, value: f32) -> Self {
        softmax(&mut logits);
        let mut policy: Vec<_> = moves.iter().copied().zip(logits).collect();
        policy.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { policy, value }
    }
}

type Slot = Option<(u64, Arc<Evaluation>)>;

pub struct Evaluator {
    pub(super) config: ModelConfig,
    /// Of its weights.
    pub(super) fingerprint: u64,
    model: Box<dyn Model>,
    backend: Box<dyn Backend>,
    pub has_policy_head: bool,
    pub has_value_head: bool,
    /// Otherwise every value is the classic evaluation's.
    pub(super) knows_values: bool,
    /// The threads among which a batch is divided, if not those of the pool.
    threads: Option<usize>,
    /// A position has one slot, and replaces what is there. It never pauses a search to grow.
    cache: Mutex<Vec<Slot>>,
}

impl Evaluator {
    /// What the cache and one search's tree may take, unless [`Self::set_memory`] says otherwise.
    pub const DEFAULT_MEGABYTES: usize = 128;

    /// `source` is whatever [`Checkpoint::open`] takes.
    pub fn open(source: &str, compute: &Compute) -> Result<Self> {
        Self::new(Checkpoint::open(source)?, compute)
    }

    pub fn new(checkpoint: Checkpoint, compute: &Compute) -> Result<Self> {
        let fingerprint = checkpoint.fingerprint();
        let Checkpoint { config, weights, has_untrained_value, .. } = checkpoint;
        let model = config.build()?;
        let (has_policy_head, has_value_head) = model.heads();
        let evaluator = Self {
            backend: compute.load(model.layout(), weights)?,
            config,
            fingerprint,
            model,
            has_policy_head,
            has_value_head,
            knows_values: has_value_head && !has_untrained_value,
            threads: None,
            cache: Mutex::default(),
        };
        evaluator.set_memory(Self::DEFAULT_MEGABYTES);
        Ok(evaluator)
    }

    /// The same network in another precision.
    pub(super) fn on(&self, compute: &Compute) -> Result<Self> {
        let (config, weights) = (self.config.clone(), self.backend.read(Store::Weights)?);
        let has_untrained_value = !self.knows_values;
        Self::new(Checkpoint { config, weights, has_untrained_value, imitates: false }, compute)
    }

    /// Slices batches alike on any number of threads, so that even the rounding is the same.
    pub fn repeatable(self) -> Self {
        Self { threads: Some(REPEATABLE_THREADS), ..self }
    }

    /// Empties the cache, and sizes it.
    pub fn set_memory(&self, megabytes: usize) {
        *self.slots() = vec![None; (megabytes.max(1) << 20) / BYTES_PER_POSITION];
    }

    /// How many positions the cache holds, and a search's tree may.
    pub(super) fn capacity(&self) -> usize {
        self.slots().len()
    }

    fn slots(&self) -> std::sync::MutexGuard<'_, Vec<Slot>> {
        self.cache.lock().expect("nothing panics with the cache in hand")
    }

    /// The same for two situations that the model cannot tell apart.
    pub(super) fn key(&self, Situation { position, repetitions }: &Situation) -> u64 {
        let key = position_key(position);
        let history = [position.halfmoves(), position.fullmoves().get(), (*repetitions).into()];
        if self.model.sees_history() { hash([key, hash(history.map(u64::from))]) } else { key }
    }

    /// A line's mate, or its value in centipawns on the curve that the model was taught.
    pub fn score_of(&self, line: &Line) -> Score {
        let slope = if self.knows_values { self.model.value_slope() } else { Score::SLOPE };
        line.mate().map_or_else(|| Score::of_value(line.value.into(), slope), Score::Mate)
    }

    /// Every position must have a legal move. Without a policy head, each policy is empty.
    pub fn evaluate(&self, situations: &[&Situation]) -> Result<Vec<Arc<Evaluation>>> {
        let keys: Vec<u64> = situations.iter().map(|situation| self.key(situation)).collect();
        let slots = self.slots();
        let recall = |&key: &u64| {
            let slot = slots[key as usize % slots.len()].as_ref();
            slot.filter(|(held, _)| *held == key).map(|(_, evaluation)| Arc::clone(evaluation))
        };
        let mut answers: Vec<_> = keys.iter().map(recall).collect();
        drop(slots);
        let missing: Vec<usize> = (0..keys.len()).filter(|&at| answers[at].is_none()).collect();
        for batch in missing.chunks(POSITIONS_AT_ONCE) {
            let computed =
                self.compute(&batch.iter().map(|&at| situations[at]).collect::<Vec<_>>())?;
            let mut slots = self.slots();
            for (&at, evaluation) in batch.iter().zip(computed) {
                let slot = keys[at] as usize % slots.len();
                slots[slot] =
                    Some((keys[at], Arc::clone(answers[at].insert(Arc::new(evaluation)))));
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Short enough that every CPU thread gets as many slices as the next.
    fn slice_len(&self, positions: usize) -> usize {
        // No gradient is added up after a slice, so it may be shorter than in training, and cached.
        let slices = positions
            .div_ceil(self.model.slice_len().min(LONGEST_SLICE))
            .next_multiple_of(self.threads.unwrap_or_else(rayon::current_num_threads));
        let even = positions.div_ceil(slices.max(1)).max(SHORTEST_SLICE);
        // A GPU wants long slices, and threads to encode them side by side.
        self.backend.slice_len(even).min(even.max(GPU_SLICE))
    }

    /// Like `evaluate`, past the cache. Its answers depend on nothing that was asked before.
    pub fn compute(&self, situations: &[&Situation]) -> Result<Vec<Evaluation>> {
        let run = |slice: &[&Situation]| {
            ensure!(
                slice.iter().all(|situation| has_legal_move(&situation.position)),
                "a position without a legal move cannot be evaluated"
            );
            let mut graph = Graph::new(self.model.layout(), None);
            let heads = self.model.forward(&mut graph, slice);
            heads.output(&mut graph);
            let outputs = self.backend.evaluate(&[graph])?.remove(0);
            ensure!(
                outputs.iter().flatten().all(|number| number.is_finite()),
                "the model's output is not finite"
            );
            let read = |(at, situation): (usize, &&Situation)| {
                let own = heads.value_of(at, &outputs).filter(|_| self.knows_values);
                let value = own.map_or_else(
                    || classic::value(&situation.position),
                    |own| self.model.value(own),
                );
                let (moves, logits) = heads.logits_of(at, &outputs).unwrap_or_default();
                Evaluation::of_logits(moves, logits.to_vec(), value)
            };
            Ok(slice.iter().enumerate().map(read).collect())
        };
        let slices = situations.par_chunks(self.slice_len(situations.len())).map(run);
        Ok(slices.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect())
    }

    /// For each of `moves`, the share of the last layer's attention that it gives to each piece.
    /// A model without attention gives nothing.
    pub fn attention(
        &self,
        situation: &Situation,
        moves: &[Move],
    ) -> Result<Vec<Vec<(Square, f32)>>> {
        let position = &situation.position;
        let tokens: Vec<_> = moves
            .iter()
            .filter_map(|&legal| self.model.attention_tokens(position, legal))
            .collect();
        if tokens.is_empty() {
            return Ok(Vec::new());
        }
        let mut graph = Graph::new(self.model.layout(), None);
        self.model.forward(&mut graph, &[situation]);
        let node = graph.last_attention_weights().context("the model has no attention")?;
        graph.output(node);
        let weights = self.backend.evaluate(&[graph])?.remove(0).remove(0);
        let shares = |(query, keys): (usize, Vec<(Square, usize)>)| {
            let pieces = keys
                .into_iter()
                .filter(|&(square, _)| position.board().occupied().contains(square));
            pieces.map(|(square, key)| (square, weights[query * node.cols + key])).collect()
        };
        Ok(tokens.into_iter().map(shares).collect())
    }

    /// How far an evaluation is from a label, in terms that depend on no model's config: the
    /// cross-entropy of its move, and the error of the value on the curve of [`Score`].
    pub fn errors(&self, evaluation: &Evaluation, label: &Label) -> [Option<f32>; 2] {
        let chance = evaluation.policy.iter().find(|(legal, _)| Some(*legal) == label.best);
        let value = Score::of_value(evaluation.value.into(), self.model.value_slope());
        let score = label.score.filter(|_| self.knows_values);
        [
            chance.map(|(_, chance)| -chance.max(f32::MIN_POSITIVE).ln()),
            score.map(|score| 2.0 * (value.win_probability() - score.win_probability()).abs()),
        ]
    }
}
