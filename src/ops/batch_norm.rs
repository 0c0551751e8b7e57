//! Normalisation of each column, by the slice's own moments or by running ones.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::add;
use super::kernels::simd::vectorised;

/// PyTorch's default.
const EPSILON: f32 = 1e-5;

/// `[2, width]`: the mean of each column, and then its variance.
pub struct Moments(pub Node);

impl Op for Moments {
    fn shape(&self) -> (usize, usize) {
        (2, self.0.cols)
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let mean = tensors.get(self.0)?.mean_keepdim(0)?;
        let variance = tensors.get(self.0)?.broadcast_sub(&mean)?.sqr()?.mean_keepdim(0)?;
        Tensor::cat(&[mean, variance], 0)
    }

    /// The memo is the mean.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (width, share) = (self.0.cols, (self.0.rows as f32).recip());
        let mut moments = Buffer::zeros(2 * width);
        let (mean, variance) = moments.split_at_mut(width);
        vectorised!(_ => {
            for x in values[self.0].chunks_exact(width) {
                mean.iter_mut().zip(x).for_each(|(mean, x)| *mean += x * share);
            }
            for x in values[self.0].chunks_exact(width) {
                for ((variance, x), mean) in variance.iter_mut().zip(x).zip(&*mean) {
                    *variance += (x - mean) * (x - mean) * share;
                }
            }
        });
        *memo = Buffer::copy_of(mean);
        moments
    }

    fn backward(&self, values: &Values, mean: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (width, share) = (self.0.cols, (self.0.rows as f32).recip());
        let (d_mean, d_variance) = dy.split_at(width);
        let rows =
            gradients.of(self.0).chunks_exact_mut(width).zip(values[self.0].chunks_exact(width));
        vectorised!(_ => for (dx, x) in rows {
            let (mean, d_mean, d_variance) = (&mean[..width], &d_mean[..width], &d_variance[..width]);
            for at in 0..width {
                dx[at] += (d_mean[at] + 2.0 * d_variance[at] * (x[at] - mean[at])) * share;
            }
        });
    }
}

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias`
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
}

impl BatchNorm {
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

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let moments = &tensors.get(self.moments)?;
        let moments = if self.is_running { moments.detach() } else { moments.clone() };
        let spread = (moments.narrow(0, 1, 1)? + f64::from(EPSILON))?.sqrt()?;
        let centred = tensors.get(self.x)?.broadcast_sub(&moments.narrow(0, 0, 1)?)?;
        centred
            .broadcast_mul(&(&tensors.get(self.gain)? / spread)?)?
            .broadcast_add(&tensors.get(self.bias)?)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (width, (mean, scale), bias) = (self.x.cols, self.columns(values), &values[self.bias]);
        let mut y = Buffer::dirty(self.x.size());
        let rows = y.chunks_exact_mut(width).zip(values[self.x].chunks_exact(width));
        vectorised!(_ => for (y, x) in rows {
            let (mean, scale, bias) = (&mean[..width], &scale[..width], &bias[..width]);
            for at in 0..width {
                y[at] = (x[at] - mean[at]) * scale[at] + bias[at];
            }
        });
        y
    }

    fn backward(&self, values: &Values, _: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        let (width, (mean, scale)) = (self.x.cols, self.columns(values));
        let (mut d_bias, mut d_scale) = (vec![0.0; width], vec![0.0; width]);
        let rows = dy.chunks_exact_mut(width).zip(values[self.x].chunks_exact(width));
        vectorised!(_ => for (dy, x) in rows {
            let (mean, scale) = (&mean[..width], &scale[..width]);
            let (d_bias, d_scale) = (&mut d_bias[..width], &mut d_scale[..width]);
            for at in 0..width {
                d_bias[at] += dy[at];
                d_scale[at] += dy[at] * (x[at] - mean[at]);
                dy[at] *= scale[at];
            }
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
