//! Normalisation of each row.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::*;

/// PyTorch's defaults, which the originals' checkpoints were trained with.
pub(super) const RMS_EPSILON: f32 = f32::EPSILON;
pub(super) const LAYER_EPSILON: f32 = 1e-5;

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

    fn inputs(&self) -> Vec<Node> {
        vec![self.x, self.gain]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        // candle's fused norm has no gradient.
        candle_nn::ops::rms_norm_slow(&tensors.get(self.x)?, &tensors.get(self.gain)?, RMS_EPSILON)
    }

    /// The memo is each row's scale.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (x, gain, width) = (&values[self.x], &values[self.gain], self.x.cols);
        let mut y = Buffer::dirty(x.len());
        *memo = Buffer::dirty(self.x.rows);
        vectorised!(simd => {
            for (x, scale) in x.chunks_exact(width).zip(memo.iter_mut()) {
                *scale = dot(simd, x, x);
            }
            memo.iter_mut().for_each(|scale| *scale = 1.0 / (*scale / width as f32 + RMS_EPSILON).sqrt());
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

/// `(x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias`
pub struct LayerNorm {
    /// `[rows, width]`
    pub x: Node,
    /// `[1, width]`, as is `bias`.
    pub gain: Node,
    pub bias: Node,
}

impl Op for LayerNorm {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x, self.gain, self.bias]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let (gain, bias) = (&tensors.get(self.gain)?, &tensors.get(self.bias)?);
        candle_nn::ops::layer_norm_slow(&tensors.get(self.x)?, gain, bias, LAYER_EPSILON)
    }

    /// The memo is the normalised rows, and then each row's scale.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (x, width) = (&values[self.x], self.x.cols);
        let (gain, bias) = (&values[self.gain][..width], &values[self.bias][..width]);
        let mut y = Buffer::dirty(x.len());
        *memo = Buffer::dirty(x.len() + self.x.rows);
        let (normed, scales) = memo.split_at_mut(x.len());
        let rows = x.chunks_exact(width).zip(normed.chunks_exact_mut(width)).zip(scales);
        vectorised!(simd => for (((x, normed), scale), y) in rows.zip(y.chunks_exact_mut(width)) {
            let mean = total(simd, x) / width as f32;
            normed.iter_mut().zip(x).for_each(|(normed, x)| *normed = x - mean);
            *scale = 1.0 / (dot(simd, normed, normed) / width as f32 + LAYER_EPSILON).sqrt();
            for at in steps(width) {
                let unit = load(simd, &normed[at..]) * *scale;
                store(unit, &mut normed[at..]);
                store(unit.mul_add(load(simd, &gain[at..]), load(simd, &bias[at..])), &mut y[at..]);
            }
        });
        y
    }

    fn backward(&self, values: &Values, memo: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        let (width, (normed, scales)) = (self.x.cols, memo.split_at(self.x.size()));
        let (mut d_gain, mut d_bias) = (Buffer::zeros(width), Buffer::zeros(width));
        let gain = &values[self.gain][..width];
        let rows = dy.chunks_exact_mut(width).zip(normed.chunks_exact(width)).zip(scales);
        vectorised!(simd => for ((row, normed), &scale) in rows {
            add_row(simd, &mut d_bias, row);
            for at in steps(width) {
                let dy = load(simd, &row[at..]);
                store(dy.mul_add(load(simd, &normed[at..]), load(simd, &d_gain[at..])), &mut d_gain[at..]);
                store(dy * load(simd, &gain[at..]), &mut row[at..]);
            }
            // The norm undoes a shift of the whole row, and a change along the row itself.
            let (shift, along) = (total(simd, row) / width as f32, dot(simd, row, normed) / width as f32);
            for at in steps(width) {
                let kept = load(simd, &normed[at..]).mul_add(-along, load(simd, &row[at..]) - shift);
                store(kept * scale, &mut row[at..]);
            }
        });
        gradients.add(self.x, dy);
        gradients.add(self.gain, d_gain);
        gradients.add(self.bias, d_bias);
    }
}
