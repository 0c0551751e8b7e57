//! Functions of each number alone.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use candle_core::{Result, Tensor};

use super::Mask;
use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::add_scaled;
use super::kernels::simd::*;

/// `factor * x`
pub struct Scale {
    pub x: Node,
    pub factor: f32,
}

impl Op for Scale {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        &tensors.get(self.x)? * f64::from(self.factor)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let mut y = Buffer::zeros(self.x.size());
        add_scaled(&mut y, &values[self.x], self.factor);
        y
    }

    fn backward(&self, _: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        add_scaled(gradients.of(self.x), &dy, self.factor);
    }
}

/// `max(x, 0)`
pub struct Relu(pub Node);

impl Op for Relu {
    fn shape(&self) -> (usize, usize) {
        (self.0.rows, self.0.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.0]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        tensors.get(self.0)?.relu()
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let mut y = Buffer::dirty(self.0.size());
        // Not `max`, which would hide a number that is not one.
        vectorised!(_ => for (y, &x) in y.iter_mut().zip(&values[self.0]) {
            *y = if x < 0.0 { 0.0 } else { x };
        });
        y
    }

    fn backward(&self, values: &Values, _: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        vectorised!(_ => for (dy, &x) in dy.iter_mut().zip(&values[self.0]) {
            *dy = if x < 0.0 { 0.0 } else { *dy };
        });
        gradients.add(self.0, dy);
    }
}

/// `x` times the normal distribution function of `x`: the exact GELU, not the tanh form.
pub struct Gelu(pub Node);

impl Op for Gelu {
    fn shape(&self) -> (usize, usize) {
        (self.0.rows, self.0.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.0]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        tensors.get(self.0)?.gelu_erf()
    }

    /// The memo is the slope, which shares its exponential with the value.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let x = &values[self.0];
        let mut y = Buffer::dirty(x.len());
        if values.is_rough {
            rough_gelu(&mut y, x);
            return y;
        }
        if values.needs_memos {
            *memo = Buffer::dirty(x.len());
        }
        let (out, slope) = (&mut y[..x.len()], &mut memo[..]);
        vectorised!(simd => for at in steps(x.len()) {
            let x = load(simd, &x[at..]);
            let bell = exp(simd, x * x * -0.5);
            // Abramowitz and Stegun's formula 7.1.26 for erf, good to 1.5e-7.
            let t = splat(simd, 1.0) / x.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, 1.0);
            let mut series = splat(simd, 1.061_405_4);
            for coefficient in [-1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
                series = series.mul_add(t, coefficient);
            }
            let below = (series * t).mul_add(-bell, 1.0).copysign(x).mul_add(0.5, 0.5);
            store(x * below, &mut out[at..]);
            if let Some(slope) = slope.get_mut(at..).filter(|slope| !slope.is_empty()) {
                store((x * bell).mul_add(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0, below), slope);
            }
        });
        y
    }

    fn backward(&self, _: &Values, memo: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        vectorised!(_ => dy.iter_mut().zip(memo).for_each(|(dy, slope)| *dy *= slope));
        gradients.add(self.0, dy);
    }
}

/// Within 2e-4, for under half the work: an odd polynomial that reaches one half at 4.
fn rough_gelu(y: &mut [f32], x: &[f32]) {
    const SERIES: [f32; 6] =
        [-1.588_85e-6, 4.776_431e-5, -8.121_912e-4, 8.763_705e-3, -6.455_443e-2, 0.397_870_27];
    vectorised!(simd => for at in steps(x.len()) {
        let x = load(simd, &x[at..]);
        let near = x.max(splat(simd, -4.0)).min(splat(simd, 4.0));
        let (square, mut series) = (near * near, splat(simd, 2.258_867e-8));
        for coefficient in SERIES {
            series = series.mul_add(square, coefficient);
        }
        store(x * near.mul_add(series, 0.5), &mut y[at..]);
    });
}

/// `silu(gate) * up` with dropout, from rows that hold `gate` and then `up`.
pub struct SwiGlu(pub Node, pub Option<Mask>);

impl Op for SwiGlu {
    fn shape(&self) -> (usize, usize) {
        (self.0.rows, self.0.cols / 2)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.0]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let y = candle_nn::ops::swiglu(&tensors.get(self.0)?)?;
        self.1.map_or(Ok(y.clone()), |mask| mask.plain(&y, 0..y.elem_count()))
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (rows, width) = self.shape();
        let mut y = Buffer::dirty(rows * width);
        let rows = values[self.0].chunks_exact(2 * width).zip(y.chunks_exact_mut(width));
        vectorised!(simd => for (x, y) in rows {
            let (gate, up) = x.split_at(width);
            for at in steps(width) {
                let gate = load(simd, &gate[at..]);
                store(gate * sigmoid(simd, gate) * load(simd, &up[at..]), &mut y[at..]);
            }
        });
        self.1.inspect(|mask| mask.apply(&mut y, 0));
        y
    }

    fn backward(&self, values: &Values, _: &[f32], mut dy: Buffer, gradients: &mut Gradients) {
        self.1.inspect(|mask| mask.apply(&mut dy, 0));
        let width = self.shape().1;
        let mut dx = Buffer::dirty(self.0.size());
        let rows = values[self.0].chunks_exact(2 * width).zip(dx.chunks_exact_mut(2 * width));
        vectorised!(simd => for ((x, dx), dy) in rows.zip(dy.chunks_exact(width)) {
            let ((gate, up), (d_gate, d_up)) = (x.split_at(width), dx.split_at_mut(width));
            for at in steps(width) {
                let (gate, dy) = (load(simd, &gate[at..]), load(simd, &dy[at..]));
                let open = sigmoid(simd, gate);
                let silu = gate * open;
                let slope = open + silu - silu * open;
                store(dy * slope * load(simd, &up[at..]), &mut d_gate[at..]);
                store(dy * silu, &mut d_up[at..]);
            }
        });
        gradients.add(self.0, dx);
    }
}

#[inline(always)]
fn sigmoid<S: Simd>(simd: S, x: Lanes<S>) -> Lanes<S> {
    splat(simd, 1.0) / (exp(simd, -x) + 1.0)
}
