//! A score for every pair of squares: the 4,096 from-to logits of a convolutional network.

use candle_core::{Result, Tensor};

use super::SQUARES;
use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::{Strided, small_product, transpose};

/// Takes `[positions * SQUARES, 2 * width]`, each square as a source and then as a destination.
/// Gives `[positions * SQUARES, SQUARES]`: `source * destination^T / sqrt(width)`.
pub struct SquarePairs(pub Node);

impl SquarePairs {
    fn width(&self) -> usize {
        self.0.cols / 2
    }

    fn scale(&self) -> f32 {
        (self.width() as f32).sqrt().recip()
    }
}

impl Op for SquarePairs {
    fn shape(&self) -> (usize, usize) {
        (self.0.rows, SQUARES)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.0]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let x = tensors.get(self.0)?.reshape(((), SQUARES, self.0.cols))?;
        let half = |first| x.narrow(2, first, self.width())?.contiguous();
        (half(0)?.matmul(&half(self.width())?.t()?)? * f64::from(self.scale()))?
            .reshape(self.shape())
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (width, stride) = (self.width(), self.0.cols);
        let mut y = Buffer::dirty(self.0.rows * SQUARES);
        let mut transposed = Buffer::dirty(width * SQUARES);
        let boards = values[self.0].chunks_exact(SQUARES * stride);
        for (x, y) in boards.zip(y.chunks_exact_mut(SQUARES * SQUARES)) {
            transpose(&mut transposed, Strided::rows(&x[width..], stride), (SQUARES, width));
            let (from, to) = (Strided::rows(x, stride), Strided::rows(&transposed, SQUARES));
            small_product((y, SQUARES), from, to, (SQUARES, width, SQUARES), self.scale());
        }
        y
    }

    fn backward(&self, values: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (width, stride, scale) = (self.width(), self.0.cols, self.scale());
        let mut dx = Buffer::dirty(self.0.size());
        let boards =
            values[self.0].chunks_exact(SQUARES * stride).zip(dy.chunks_exact(SQUARES * SQUARES));
        for ((x, dy), dx) in boards.zip(dx.chunks_exact_mut(SQUARES * stride)) {
            let (from, to) = (Strided::rows(x, stride), Strided::rows(&x[width..], stride));
            let (dy, shape) = (Strided::rows(dy, SQUARES), (SQUARES, SQUARES, width));
            small_product((dx, stride), dy, to, shape, scale);
            small_product((&mut dx[width..], stride), dy.transposed(), from, shape, scale);
        }
        gradients.add(self.0, dx);
    }
}
