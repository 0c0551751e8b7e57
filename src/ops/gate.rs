//! The excitation of squeeze-and-excitation: each board's channels, scaled by its own gates.

use candle_core::{Result, Tensor};

use super::SQUARES;
use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::vectorised;

/// `onto + x * sigmoid(logits)`
pub struct Gate {
    /// `[positions * SQUARES, width]`, as is `onto`.
    pub x: Node,
    /// `[positions, width]`
    pub logits: Node,
    pub onto: Node,
}

impl Op for Gate {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x, self.logits, self.onto]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let gates = candle_nn::ops::sigmoid(&tensors.get(self.logits)?)?.unsqueeze(1)?;
        let gated =
            tensors.get(self.x)?.reshape(((), SQUARES, self.x.cols))?.broadcast_mul(&gates)?;
        gated.reshape(self.shape())? + &tensors.get(self.onto)?
    }

    /// The memo is the gates.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let width = self.x.cols;
        *memo = Buffer::copy_of(&values[self.logits]);
        memo.iter_mut().for_each(|gate| *gate = 1.0 / (1.0 + (-*gate).exp()));
        let mut y = Buffer::copy_of(&values[self.onto]);
        let rows = y.chunks_exact_mut(width).zip(values[self.x].chunks_exact(width));
        vectorised!(_ => for (row, (y, x)) in rows.enumerate() {
            let gates = &memo[row / SQUARES * width..][..width];
            y.iter_mut().zip(x).zip(gates).for_each(|((y, x), gate)| *y += x * gate);
        });
        y
    }

    fn backward(&self, values: &Values, gates: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let width = self.x.cols;
        let (mut dx, mut d_logits) = (Buffer::copy_of(&dy), Buffer::zeros(gates.len()));
        let rows = dx.chunks_exact_mut(width).zip(values[self.x].chunks_exact(width));
        vectorised!(_ => for (row, (dx, x)) in rows.enumerate() {
            let first = row / SQUARES * width;
            let (gates, d_logits) = (&gates[first..][..width], &mut d_logits[first..][..width]);
            for at in 0..width {
                dx[at] *= gates[at];
                d_logits[at] += dx[at] * x[at] * (1.0 - gates[at]);
            }
        });
        gradients.add(self.x, dx);
        gradients.add(self.logits, d_logits);
        gradients.add(self.onto, dy);
    }
}
