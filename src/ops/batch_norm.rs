//! Normalisation of each column, by the slice's own moments or by running ones.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::add;
use super::kernels::simd::*;

/// PyTorch's default.
const EPSILON: f32 = 1e-5;

/// `[2, width]`: the mean of each column, and then its variance.
pub struct Moments(pub Node);

impl Op for Moments {
    fn shape(&self) -> (usize, usize) {
        (2, self.0.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.0]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let mean = tensors.get(self.0)?.mean_keepdim(0)?;
        let variance = tensors.get(self.0)?.broadcast_sub(&mean)?.sqr()?.mean_keepdim(0)?;
        Tensor::cat(&[mean, variance], 0)
    }

    /// The memo is the mean.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (width, share) = (self.0.cols, (self.0.rows as f32).recip());
        let (x, mut moments) = (&values[self.0], Buffer::dirty(2 * width));
        let (mean, variance) = moments.split_at_mut(width);
        vectorised!(simd => for at in steps(width) {
            let mut sum = splat(simd, 0.0);
            for row in x.chunks_exact(width) {
                sum += load(simd, &row[at..]);
            }
            let (centre, mut squares) = (sum * share, splat(simd, 0.0));
            for row in x.chunks_exact(width) {
                let distance = load(simd, &row[at..]) - centre;
                squares += distance * distance;
            }
            store(centre, &mut mean[at..]);
            store(squares * share, &mut variance[at..]);
        });
        *memo = Buffer::copy_of(mean);
        moments
    }

    fn backward(&self, values: &Values, mean: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (width, share) = (self.0.cols, (self.0.rows as f32).recip());
        let (d_mean, d_variance) = dy.split_at(width);
        let (x, dx) = (&values[self.0], gradients.of(self.0));
        vectorised!(simd => for at in steps(width) {
            let (mean, shift) = (load(simd, &mean[at..]), load(simd, &d_mean[at..]) * share);
            let slope = load(simd, &d_variance[at..]) * (2.0 * share);
            for (dx, x) in dx.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
                let change = (load(simd, &x[at..]) - mean).mul_add(slope, shift);
                store(load(simd, &dx[at..]) + change, &mut dx[at..]);
            }
        });
    }
}

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias`, and perhaps a ReLU.
pub struct BatchNorm {
    /// `[rows, width]`
    pub x: Node,
    /// `[2, width]`: the [`Moments`] of `x`, or running ones.
    pub moments: Node,
    /// Running moments get no gradient.
    pub is_running: bool,
    /// `[1, width]`
    pub gain: Node,
    /// `[1, width]`
    pub bias: Node,
    pub rectifies: bool,
}

impl BatchNorm {
    fn floor(&self) -> f32 {
        if self.rectifies { 0.0 } else { f32::NEG_INFINITY }
    }

    /// The mean, and what the distance from it is multiplied by.
    fn columns<'a>(&self, values: &'a Values) -> (&'a [f32], Vec<f32>) {
        let (mean, variance) = values[self.moments].split_at(self.x.cols);
        let scale = |(gain, variance): (&f32, &f32)| gain / (variance + EPSILON).sqrt();
        (mean, values[self.gain].iter().zip(variance).map(scale).collect())
    }
}

impl Op for BatchNorm {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x, self.moments, self.gain, self.bias]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let moments = &tensors.get(self.moments)?;
        let moments = if self.is_running { moments.detach() } else { moments.clone() };
        let spread = (moments.narrow(0, 1, 1)? + f64::from(EPSILON))?.sqrt()?;
        let centred = tensors.get(self.x)?.broadcast_sub(&moments.narrow(0, 0, 1)?)?;
        let y = centred
            .broadcast_mul(&(&tensors.get(self.gain)? / spread)?)?
            .broadcast_add(&tensors.get(self.bias)?)?;
        if self.rectifies { y.relu() } else { Ok(y) }
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (width, (mean, scale), bias) = (self.x.cols, self.columns(values), &values[self.bias]);
        let mut y = Buffer::dirty(self.x.size());
        let (x, out) = (&values[self.x], &mut y[..]);
        vectorised!(simd => for at in steps(width) {
            let (mean, scale, bias) = (load(simd, &mean[at..]), load(simd, &scale[at..]), load(simd, &bias[at..]));
            let floor = splat(simd, self.floor());
            for (y, x) in out.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
                let normed = (load(simd, &x[at..]) - mean).mul_add(scale, bias);
                // Not `max`, which would hide a number that is not one.
                store(normed.simd_lt(floor).select(floor, normed), &mut y[at..]);
            }
        });
        y
    }

    fn backward(&self, values: &Values, _: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        let (width, (mean, scale), bias) = (self.x.cols, self.columns(values), &values[self.bias]);
        let (mut d_bias, mut d_scale) = (vec![0.0; width], vec![0.0; width]);
        let (x, rows) = (&values[self.x], &mut dy[..]);
        vectorised!(simd => for at in steps(width) {
            let (mean, scale, bias) = (load(simd, &mean[at..]), load(simd, &scale[at..]), load(simd, &bias[at..]));
            let (floor, zero) = (splat(simd, self.floor()), splat(simd, 0.0));
            let (mut sum, mut along_x) = (zero, zero);
            for (row, x) in rows.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
                let centred = load(simd, &x[at..]) - mean;
                let is_cut = centred.mul_add(scale, bias).simd_lt(floor);
                let dy = is_cut.select(zero, load(simd, &row[at..]));
                sum += dy;
                along_x += dy * centred;
                store(dy * scale, &mut row[at..]);
            }
            store(sum, &mut d_bias[at..]);
            store(along_x, &mut d_scale[at..]);
        });
        gradients.add(self.x, dy);
        add(gradients.of(self.bias), &d_bias);
        for (at, variance) in values[self.moments][width..].iter().enumerate() {
            gradients.of(self.gain)[at] += d_scale[at] / (variance + EPSILON).sqrt();
            if !self.is_running {
                let d_moments = gradients.of(self.moments);
                d_moments[at] -= d_bias[at] * scale[at];
                d_moments[width + at] -= 0.5 * d_scale[at] * scale[at] / (variance + EPSILON);
            }
        }
    }
}
