//! Dropout on a residual branch. The mask is a hash, so it is never stored and a resume repeats it.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::vectorised;

/// `onto + dropout(x)`
pub struct Dropout {
    pub x: Node,
    pub onto: Node,
    pub rate: f32,
    pub seed: u32,
}

impl Dropout {
    /// `sum += mask * x`
    fn add_masked(&self, sum: &mut [f32], x: &[f32]) {
        let (threshold, scale) = ((self.rate * u32::MAX as f32) as u32, 1.0 / (1.0 - self.rate));
        vectorised!(_ => for (index, (sum, x)) in sum.iter_mut().zip(x).enumerate() {
            let mut bits = (index as u32).wrapping_mul(0x9e37_79b9) ^ self.seed;
            bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
            bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
            *sum += if bits < threshold { 0.0 } else { x * scale };
        });
    }
}

impl Op for Dropout {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let x = &tensors[self.x];
        // A GPU draws its own mask, since sending it one would take longer than the layer.
        if !x.device().is_cpu() {
            return candle_nn::ops::dropout(x, self.rate)? + &tensors[self.onto];
        }
        let mut mask = vec![0.0; self.x.size()];
        self.add_masked(&mut mask, &vec![1.0; self.x.size()]);
        (x * Tensor::from_vec(mask, self.shape(), x.device())?)? + &tensors[self.onto]
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let mut y = Buffer::copy_of(&values[self.onto]);
        self.add_masked(&mut y, &values[self.x]);
        y
    }

    fn backward(&self, _: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        self.add_masked(gradients.of(self.x), &dy);
        gradients.add(self.onto, dy);
    }
}
