//! Where a model's weights live and its graphs run.

mod device;
mod plain;
mod scaled;
mod tuned;

use anyhow::Result;

pub use device::{Compute, DeviceChoice, Precision};

use super::{Graph, Layout, Update, Weights};

/// The values of the nodes that one graph asked for, in order.
pub type Outputs = Vec<Vec<f32>>;

/// The numbers that a backend keeps for each weight.
#[derive(Clone, Copy, Debug)]
pub enum Store {
    Weights,
    Gradients,
    /// The optimizer's first or second moment: 0 or 1.
    Moment(usize),
}

pub trait Backend: Send + Sync {
    /// How many positions one graph should hold, given the model's choice for a CPU's cache.
    fn slice_len(&self, cache_sized: usize) -> usize;

    /// Runs the graphs forwards.
    fn evaluate(&self, graphs: &[Graph]) -> Result<Vec<Outputs>>;

    /// Runs the graphs forwards and backwards, at most `at_once` of them at a time, for the
    /// gradients of one step. On a CPU they do not depend on the number of threads.
    fn accumulate(&mut self, graphs: &[Graph], at_once: usize) -> Result<Vec<Outputs>>;

    /// Clears the gradients, and from now on multiplies the objective by `scale`. Only backends
    /// that compute in f16 are asked.
    fn scale_loss(&mut self, _scale: f32) -> Result<()> {
        anyhow::bail!("this backend has no loss scaling")
    }

    /// Of the weights that are learned.
    fn gradient_norm(&self) -> Result<f32>;

    /// Takes an optimizer step and clears the gradients.
    fn update(&mut self, update: &Update) -> Result<()>;

    /// A copy of one parameter's numbers.
    fn read_one(&self, store: Store, parameter: usize) -> Result<Vec<f32>>;

    fn layout(&self) -> &Layout;

    fn read(&self, store: Store) -> Result<Weights> {
        (0..self.layout().parameters().len()).map(|index| self.read_one(store, index)).collect()
    }

    fn write(&mut self, store: Store, values: Weights) -> Result<()>;
}

/// The distance between two vectors, as a share of the length of `expected`. Not a number if
/// either holds one, so test it with `<`.
pub fn relative_difference(found: &[f32], expected: &[f32]) -> f32 {
    // Keeps rounding noise from looking large beside a gradient that is zero.
    const FLOOR: f64 = 1e-5;
    assert_eq!(found.len(), expected.len());
    let difference: Vec<f32> = found.iter().zip(expected).map(|(a, b)| a - b).collect();
    let length = |values: &[f32]| super::kernels::sum_of_squares(values).sqrt();
    (length(&difference) / length(expected).max(FLOOR)) as f32
}
