//! Dropout. Its mask is a hash, so it is never stored and a resume repeats it.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::vectorised;

/// An endless run of factors: zero at the given rate, and otherwise what keeps the mean.
#[derive(Clone, Copy)]
pub struct Mask {
    pub(super) rate: f32,
    pub(super) seed: u32,
}

impl Mask {
    /// A number is dropped if its hash is below this.
    pub(super) fn threshold(self) -> u32 {
        (self.rate * u32::MAX as f32) as u32
    }

    pub(super) fn scale(self) -> f32 {
        1.0 / (1.0 - self.rate)
    }

    /// Multiplies `x` by the factors from `first` on.
    pub(super) fn apply(self, x: &mut [f32], first: usize) {
        let (threshold, scale) = (self.threshold(), self.scale());
        vectorised!(_ => for (index, x) in x.iter_mut().enumerate() {
            let mut bits = ((first + index) as u32).wrapping_mul(0x9e37_79b9) ^ self.seed;
            bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
            bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
            *x = if bits < threshold { 0.0 } else { *x * scale };
        });
    }

    /// `x` with dropout, where `places` gives the place in the run of each of its numbers.
    pub(super) fn plain(self, x: &Tensor, places: impl Iterator<Item = usize>) -> Result<Tensor> {
        // Here a GPU draws its own mask, since sending it one would take longer than the layer.
        if !x.device().is_cpu() {
            return candle_nn::ops::dropout(x, self.rate);
        }
        let factors = places.map(|place| {
            let mut factor = [1.0];
            self.apply(&mut factor, place);
            factor[0]
        });
        x * Tensor::from_iter(factors, x.device())?.reshape(x.shape())?
    }
}

/// `mask * x + onto`
pub struct Dropout {
    pub x: Node,
    pub mask: Mask,
    pub onto: Option<Node>,
}

impl Op for Dropout {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        [self.x].into_iter().chain(self.onto).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let dropped = self.mask.plain(&tensors.get(self.x)?, 0..self.x.size())?;
        self.onto.into_iter().try_fold(dropped, |sum, onto| sum + &tensors.get(onto)?)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let mut y = Buffer::copy_of(&values[self.x]);
        self.mask.apply(&mut y, 0);
        if let Some(onto) = self.onto {
            super::kernels::add(&mut y, &values[onto]);
        }
        y
    }

    fn backward(&self, _: &Values, _: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        if let Some(onto) = self.onto {
            gradients.add(onto, Buffer::copy_of(&dy));
        }
        self.mask.apply(&mut dy, 0);
        gradients.add(self.x, dy);
    }
}
