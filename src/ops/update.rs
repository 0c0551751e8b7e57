//! One optimizer step on one parameter: AdamW, or Muon for a hidden matrix.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::kernels::simd::vectorised;
use super::kernels::{Format, Matrix, Onto, Packed, Target, add_scaled, multiply, sum_of_squares};
use super::layout::{Parameter, Role};

pub(super) const ADAM_EPSILON: f32 = 1e-8;
pub(super) const MUON_MOMENTUM: f32 = 0.95;
/// Keller Jordan's quintic, which brings every singular value near 1 in five rounds.
pub(super) const NEWTON_SCHULZ: [f32; 3] = [3.4445, -4.775, 2.0315];
pub(super) const NEWTON_SCHULZ_ROUNDS: usize = 5;
/// How far a running statistic moves towards each batch's.
pub(super) const STATISTIC_MOMENTUM: f32 = 0.1;
pub(super) const NORM_FLOOR: f64 = 1e-7;

/// The settings of one step.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// Counted from 1.
    pub step: u64,
    pub rate: f32,
    pub betas: [f32; 2],
    pub weight_decay: f32,
    pub uses_muon: bool,
    /// What gradients are multiplied by, to clip them.
    pub gradient_scale: f32,
}

impl Update {
    pub(super) fn is_muon(&self, parameter: &Parameter) -> bool {
        self.uses_muon && parameter.role == Role::Hidden
    }

    /// The share of a weight that its decay leaves.
    pub(super) fn kept(&self, parameter: &Parameter) -> f32 {
        if parameter.role == Role::Vector { 1.0 } else { 1.0 - self.rate * self.weight_decay }
    }

    /// Sized so that Muon's steps are as large as AdamW's, and one rate serves both.
    pub(super) fn muon_rate(&self, parameter: &Parameter) -> f32 {
        self.rate * 0.2 * (parameter.node.rows.max(parameter.node.cols) as f32).sqrt()
    }

    /// What undoes the pull of each moment towards its start at zero.
    pub(super) fn corrections(&self) -> [f32; 2] {
        self.betas.map(|beta| (1.0 - f64::from(beta).powf(self.step as f64)).recip() as f32)
    }

    /// Returns the new weight, and replaces the moments.
    pub(super) fn plain(
        &self,
        parameter: &Parameter,
        weight: &Tensor,
        gradient: &Tensor,
        [mean, square]: &mut [Tensor; 2],
    ) -> Result<Tensor> {
        let scaled = |x: &Tensor, factor: f32| x * f64::from(factor);
        let blend =
            |old: &Tensor, new: &Tensor, beta: f32| scaled(old, beta)? + scaled(new, 1.0 - beta)?;
        if !parameter.is_learned() {
            return weight + scaled(gradient, STATISTIC_MOMENTUM)?;
        }
        let gradient = scaled(gradient, self.gradient_scale)?;
        let change = if self.is_muon(parameter) {
            *mean = blend(mean, &gradient, MUON_MOMENTUM)?;
            let ahead = blend(mean, &gradient, MUON_MOMENTUM)?;
            scaled(&plain_orthogonalise(&ahead)?, self.muon_rate(parameter))?
        } else {
            let corrections = self.corrections();
            *mean = blend(mean, &gradient, self.betas[0])?;
            *square = blend(square, &gradient.sqr()?, self.betas[1])?;
            let spread = (scaled(square, corrections[1])?.sqrt()? + f64::from(ADAM_EPSILON))?;
            (scaled(mean, self.rate * corrections[0])? / spread)?
        };
        scaled(weight, self.kept(parameter))? - change
    }

    /// Updates the weight and the moments in place, and clears the gradient.
    pub(super) fn tuned(
        &self,
        parameter: &Parameter,
        weight: &mut [f32],
        gradient: &mut [f32],
        [mean, square]: &mut [Buffer; 2],
        format: Format,
    ) {
        let (kept, scale) = (self.kept(parameter), self.gradient_scale);
        if !parameter.is_learned() {
            add_scaled(weight, gradient, STATISTIC_MOMENTUM);
        } else if self.is_muon(parameter) {
            vectorised!(_ => for (gradient, mean) in gradient.iter_mut().zip(mean.iter_mut()) {
                *mean = blend(*mean, *gradient * scale, MUON_MOMENTUM);
                *gradient = blend(*mean, *gradient * scale, MUON_MOMENTUM);
            });
            let change = orthogonalise(gradient, parameter.node.cols, format);
            let rate = self.muon_rate(parameter);
            vectorised!(_ => for (weight, change) in weight.iter_mut().zip(change.iter()) {
                *weight = *weight * kept - rate * change;
            });
        } else {
            let (betas, corrections) = (self.betas, self.corrections());
            let rate = self.rate * corrections[0];
            let moments = mean.iter_mut().zip(square.iter_mut());
            let entries = weight.iter_mut().zip(gradient.iter()).zip(moments);
            vectorised!(_ => for ((weight, gradient), (mean, square)) in entries {
                let gradient = gradient * scale;
                *mean = blend(*mean, gradient, betas[0]);
                *square = blend(*square, gradient * gradient, betas[1]);
                let spread = (*square * corrections[1]).sqrt() + ADAM_EPSILON;
                *weight = *weight * kept - rate * *mean / spread;
            });
        }
        gradient.fill(0.0);
    }
}

/// A moving average. The moments of unused embeddings would decay into slow subnormal numbers.
#[inline(always)]
fn blend(old: f32, new: f32, beta: f32) -> f32 {
    let blended = old * beta + new * (1.0 - beta);
    if blended.abs() < 1e-30 { 0.0 } else { blended }
}

fn plain_orthogonalise(matrix: &Tensor) -> Result<Tensor> {
    if matrix.dim(0)? > matrix.dim(1)? {
        return plain_orthogonalise(&matrix.t()?.contiguous()?)?.t()?.contiguous();
    }
    let [a, b, c] = NEWTON_SCHULZ.map(f64::from);
    let mut x = matrix.broadcast_div(&(matrix.sqr()?.sum_all()?.sqrt()? + NORM_FLOOR)?)?;
    for _ in 0..NEWTON_SCHULZ_ROUNDS {
        let gram = x.matmul(&x.t()?)?;
        let polynomial = ((&gram * b)? + (gram.matmul(&gram)? * c)?)?;
        x = ((&x * a)? + polynomial.matmul(&x)?)?;
    }
    Ok(x)
}

fn orthogonalise(matrix: &[f32], cols: usize, format: Format) -> Buffer {
    let product = |a: Matrix, b: Matrix| {
        let mut c = Buffer::dirty(a.rows * b.cols);
        multiply(Target::new(&mut c, b.cols, Onto::Nothing), a, &Packed::new(b, format));
        c
    };
    let [a, b, c] = NEWTON_SCHULZ;
    let mut x = Buffer::zeros(matrix.len());
    add_scaled(&mut x, matrix, (sum_of_squares(matrix).sqrt() + NORM_FLOOR).recip() as f32);
    for _ in 0..NEWTON_SCHULZ_ROUNDS {
        // The Gram matrix of the shorter side is the cheaper one.
        let m = Matrix::new(&x, cols);
        let (is_tall, side) = (m.rows > m.cols, m.rows.min(m.cols));
        let gram = if is_tall { product(m.t(), m) } else { product(m, m.t()) };
        let mut polynomial = product(Matrix::new(&gram, side), Matrix::new(&gram, side));
        vectorised!(_ => for (squared, gram) in polynomial.iter_mut().zip(gram.iter()) {
            *squared = b * gram + c * *squared;
        });
        let polynomial = Matrix::new(&polynomial, side);
        let mut next = if is_tall { product(m, polynomial) } else { product(polynomial, m) };
        add_scaled(&mut next, &x, a);
        x = next;
    }
    x
}
