//! The architectures, and their checkpoints.

mod checkpoint;
mod chessformer;
mod config;
mod layers;
mod moveformer;
#[cfg(test)]
mod tests;

use shakmaty::Move;

pub use checkpoint::{BEST, Checkpoint, LATEST, read_tensors, tensor_bytes};
pub use config::ModelConfig;

use crate::chess::{Label, Score, Situation};
use crate::ops::{Graph, Layout, Node, Spans};

/// An architecture at one size. It holds no weights: a backend does.
pub trait Model: Send + Sync {
    fn layout(&self) -> &Layout;

    /// How many positions a CPU thread should take at once, to stay within its cache.
    fn slice_len(&self) -> usize;

    /// Whether training should show it positions mirrored left to right.
    fn learns_from_mirrors(&self) -> bool;

    /// Records the one forward pass that training and play share. Every position has a legal move.
    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads;

    /// Records the supervised losses.
    fn losses(&self, graph: &mut Graph, heads: &Heads, labels: &[Label]) -> Vec<Loss>;

    /// The value head's output as a value for the mover, from -1 to 1.
    fn value(&self, output: f32) -> f32;

    /// The value, from -1 to 1, that the model is taught for a score.
    fn value_of_score(&self, score: Score) -> f32;
}

/// Where a forward pass leaves its answers.
pub struct Heads {
    /// In the model's own arrangement.
    pub logits: Node,
    /// `[positions, 1]`
    pub value: Node,
    pub legal: LegalMoves,
}

/// The legal moves of some positions, and where each one's logit is.
pub struct LegalMoves {
    spans: Spans,
    moves: Vec<Move>,
    places: Vec<usize>,
}

impl LegalMoves {
    /// The moves of one position, each with its logit.
    pub fn with_logits(
        &self,
        position: usize,
        logits: &[f32],
    ) -> impl Iterator<Item = (Move, f32)> {
        self.spans.get(position).map(move |at| (self.moves[at], logits[self.places[at]]))
    }
}

/// One term of the supervised loss.
pub struct Loss {
    pub name: &'static str,
    /// The sum over the positions.
    pub node: Node,
    /// How many of the positions it applies to.
    pub positions: usize,
    pub weight: f32,
}

impl Loss {
    fn policy(node: Node, labels: &[Label]) -> Self {
        let positions = labels.iter().filter(|label| label.best.is_some()).count();
        Self { name: "policy_loss", node, positions, weight: 1.0 }
    }

    fn value(node: Node, labels: &[Label], weight: f64) -> Self {
        let positions = labels.iter().filter(|label| label.score.is_some()).count();
        Self { name: "value_loss", node, positions, weight: weight as f32 }
    }
}
