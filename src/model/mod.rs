//! The architectures, and their checkpoints.

mod batch;
mod board_heads;
mod card;
mod checkpoint;
mod chessformer;
mod cnn;
mod config;
mod heads;
mod layers;
mod moveformer;
mod recurrent;
mod resnet;
mod tensor_files;
#[cfg(test)]
mod tests;
mod transformer;

pub use batch::{Batch, Figures, Place, Totals};
pub use checkpoint::{BEST, Checkpoint, LATEST};
pub use config::ModelConfig;
pub use heads::{Heads, Lesson, Loss};
pub use tensor_files::{Float, Numbers, open_safetensors, read_safetensors, write_safetensors};

use shakmaty::{Chess, Move, Square};

use crate::chess::{Score, Situation};
use crate::ops::{Graph, Layout, ValueMeasure};

/// An architecture at one size. It holds no weights: a backend does.
pub trait Model: Send + Sync {
    fn layout(&self) -> &Layout;

    /// How many positions a CPU thread should take at once, to stay within its cache.
    fn slice_len(&self) -> usize;

    /// Records the one forward pass that training and play share. Every position has a legal move.
    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads;

    /// Records the supervised losses.
    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss>;

    /// In its last attention over one position: the token that speaks for a move, and the token of
    /// each square. `None` for a model without attention.
    fn attention_tokens(
        &self,
        _position: &Chess,
        _legal: Move,
    ) -> Option<(usize, Vec<(Square, usize)>)> {
        None
    }

    /// Whether training should show it positions mirrored left to right.
    fn learns_from_mirrors(&self) -> bool {
        false
    }

    /// Whether its input holds the clocks and the repetition count.
    fn sees_history(&self) -> bool {
        false
    }

    /// The value head's output, by default a logit, as a value for the mover from -1 to 1.
    fn value(&self, output: f32) -> f32 {
        (output / 2.0).tanh()
    }

    /// How the value head is taught a value from -1 to 1: the loss, and the target for it.
    fn value_lesson(&self) -> (ValueMeasure, fn(f32) -> f32) {
        (ValueMeasure::Logistic, |value| (value + 1.0) / 2.0)
    }

    /// The slope of the logistic curve on which it reads centipawns.
    fn value_slope(&self) -> f32 {
        Score::SLOPE
    }

    /// The value, from -1 to 1, that the model is taught for a score.
    fn value_of_score(&self, score: Score) -> f32 {
        2.0 * score.logistic(self.value_slope()) - 1.0
    }

    /// Whether it has a policy head, and a value head.
    fn heads(&self) -> (bool, bool) {
        let start = Situation::from(Chess::default());
        let heads = self.forward(&mut Graph::new(self.layout(), None), &[&start]);
        (heads.logits.is_some(), heads.value.is_some())
    }
}
