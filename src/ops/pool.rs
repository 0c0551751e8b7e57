//! One row for each position, from the rows of its tokens.

use candle_core::{D, Result, Tensor};

use super::Spans;
use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::{add_scaled, softmax};

/// The mean of each span of `x`, weighted by a softmax if there are `logits`.
pub struct Pool {
    /// `[rows, width]`
    pub x: Node,
    pub spans: Spans,
    /// `[rows, 1]`. They get no gradient, so that what reads the pool cannot bend the policy.
    pub logits: Option<Node>,
}

impl Op for Pool {
    fn shape(&self) -> (usize, usize) {
        (self.spans.count(), self.x.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        [self.x].into_iter().chain(self.logits).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let x = self.spans.pad(&tensors.get(self.x)?)?; // [positions, longest, width]
        let logits = match self.logits {
            Some(logits) => self.spans.pad_logits(&tensors.get(logits)?.detach())?,
            None => self.spans.mask(x.device())?,
        };
        x.broadcast_mul(&candle_nn::ops::softmax(&logits, D::Minus1)?.unsqueeze(2)?)?.sum(1)
    }

    /// The memo is each row's weight.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        let (x, width) = (&values[self.x], self.x.cols);
        *memo = match self.logits {
            Some(logits) => Buffer::copy_of(&values[logits]),
            None => Buffer::zeros(self.x.rows),
        };
        let mut y = Buffer::zeros(self.spans.count() * width);
        for (span, y) in self.spans.iter().zip(y.chunks_exact_mut(width)) {
            softmax(&mut memo[span.clone()]);
            span.for_each(|row| add_scaled(y, &x[row * width..][..width], memo[row]));
        }
        y
    }

    fn backward(&self, _: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (dx, width) = (gradients.of(self.x), self.x.cols);
        for (span, dy) in self.spans.iter().zip(dy.chunks_exact(width)) {
            span.for_each(|row| add_scaled(&mut dx[row * width..][..width], dy, memo[row]));
        }
    }
}
