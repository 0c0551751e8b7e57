//! Root-mean-square normalisation of each row.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::*;

/// PyTorch's default, which ChessFormer's checkpoints were trained with.
const EPSILON: f32 = f32::EPSILON;

/// `x / sqrt(mean(x^2) + epsilon) * gain`
pub struct RmsNorm {
    /// `[rows, width]`
    pub x: Node,
    /// `[1, width]`
    pub gain: Node,
}

impl Op for RmsNorm {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        // candle's fused norm has no gradient.
        candle_nn::ops::rms_norm_slow(&tensors[self.x], &tensors[self.gain], EPSILON)
    }

    /// The memo is each row's scale.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (x, gain, width) = (&values[self.x], &values[self.gain], self.x.cols);
        let mut y = Buffer::dirty(x.len());
        *memo = Buffer::dirty(self.x.rows);
        vectorised!(simd => {
            for (x, scale) in x.chunks_exact(width).zip(memo.iter_mut()) {
                let mut squares = splat(simd, 0.0);
                for at in steps(width) {
                    let x = load(simd, &x[at..]);
                    squares = x.mul_add(x, squares);
                }
                *scale = sum(squares);
            }
            memo.iter_mut().for_each(|scale| *scale = 1.0 / (*scale / width as f32 + EPSILON).sqrt());
            for ((x, y), &scale) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)).zip(&**memo) {
                for at in steps(width) {
                    store(load(simd, &x[at..]) * scale * load(simd, &gain[at..width]), &mut y[at..]);
                }
            }
        });
        y
    }

    fn backward(&self, values: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (x, width) = (&values[self.x], self.x.cols);
        let mut dx = gradients.take(self.x).unwrap_or_else(|| Buffer::zeros(x.len()));
        let (gain, d_gain) = (&values[self.gain][..width], &mut gradients.of(self.gain)[..width]);
        let rows =
            x.chunks_exact(width).zip(dy.chunks_exact(width)).zip(dx.chunks_exact_mut(width));
        vectorised!(simd => for (((x, dy), dx), &scale) in rows.zip(memo) {
            let mut along_x = splat(simd, 0.0);
            for at in steps(width) {
                let x_dy = load(simd, &x[at..]) * load(simd, &dy[at..]);
                along_x = x_dy.mul_add(load(simd, &gain[at..]), along_x);
                store(x_dy.mul_add(scale, load(simd, &d_gain[at..])), &mut d_gain[at..]);
            }
            // A change along `x` itself is undone by the norm.
            let undone = -sum(along_x) * scale * scale * scale / width as f32;
            for at in steps(width) {
                let kept = load(simd, &x[at..]).mul_add(undone, load(simd, &dx[at..]));
                let direct = load(simd, &dy[at..]) * load(simd, &gain[at..]);
                store(direct.mul_add(scale, kept), &mut dx[at..]);
            }
        });
        gradients.add(self.x, dx);
    }
}
