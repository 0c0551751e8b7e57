//! Losses. Each is a single number: the sum over the positions of a slice.

use candle_core::{D, Result, Tensor};

use super::Spans;
use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::softmax;

#[derive(Clone, Debug)]
pub enum PolicyMeasure {
    /// `-sum(target * log(softmax))`. A position whose targets are all zero adds nothing.
    CrossEntropy,
    /// `sum(target * softmax)`: the probability given to the marked actions.
    Mass,
    /// The mass, or this cap of its position if that is less. PPO's clipped objective is one.
    CappedMass(Vec<f32>),
    /// `-sum(softmax * log(softmax))`. It reads no targets.
    Entropy,
}

/// A loss on a softmax over each span of the logits.
pub struct PolicyLoss {
    /// `spans.rows()` numbers, in any shape.
    pub logits: Node,
    pub spans: Spans,
    /// One for each logit.
    pub target: Vec<f32>,
    pub measure: PolicyMeasure,
}

impl PolicyLoss {
    pub(super) fn caps(&self) -> Option<&[f32]> {
        if let PolicyMeasure::CappedMass(caps) = &self.measure { Some(caps) } else { None }
    }
}

impl Op for PolicyLoss {
    fn shape(&self) -> (usize, usize) {
        (1, 1)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.logits]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let logits = self.spans.pad_logits(&tensors.get(self.logits)?)?; // [positions, longest]
        let column = |values: &[f32]| Tensor::from_slice(values, (values.len(), 1), tensors.device);
        let targets = || self.spans.pad(&column(&self.target)?)?.squeeze(2);
        let logarithms = candle_nn::ops::log_softmax(&logits, D::Minus1)?;
        let masses = || (logarithms.exp()? * targets()?)?.sum_keepdim(1);
        let terms = match &self.measure {
            PolicyMeasure::CrossEntropy => (logarithms.neg()? * targets()?)?,
            PolicyMeasure::Mass => masses()?,
            PolicyMeasure::CappedMass(caps) => masses()?.minimum(&column(caps)?)?,
            PolicyMeasure::Entropy => (logarithms.exp()? * logarithms.neg()?)?,
        };
        terms.sum_all()?.reshape((1, 1))
    }

    /// The memo is the gradient of the loss.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        *memo = Buffer::copy_of(&values[self.logits]);
        let mut loss = 0.0;
        for (position, span) in self.spans.iter().enumerate() {
            let logits = &values[self.logits][span.clone()];
            let target = self.target.get(span.clone()).unwrap_or_default();
            let policy = &mut memo[span];
            let normaliser = softmax(policy);
            match &self.measure {
                PolicyMeasure::CrossEntropy => {
                    let total: f32 = target.iter().sum();
                    loss +=
                        target.iter().zip(logits).map(|(t, z)| t * (normaliser - z)).sum::<f32>();
                    policy.iter_mut().zip(target).for_each(|(p, t)| *p = *p * total - t);
                }
                PolicyMeasure::Mass | PolicyMeasure::CappedMass(_) => {
                    let mass: f32 = target.iter().zip(&*policy).map(|(t, p)| t * p).sum();
                    match self.caps().map(|caps| caps[position]).filter(|&cap| cap < mass) {
                        Some(cap) => {
                            loss += cap;
                            policy.fill(0.0);
                        }
                        None => {
                            loss += mass;
                            policy.iter_mut().zip(target).for_each(|(p, t)| *p *= t - mass);
                        }
                    }
                }
                PolicyMeasure::Entropy => {
                    let entropy: f32 =
                        policy.iter().zip(logits).map(|(p, z)| p * (normaliser - z)).sum();
                    loss += entropy;
                    policy.iter_mut().zip(logits).for_each(|(p, z)| *p *= normaliser - z - entropy);
                }
            }
        }
        Buffer::copy_of(&[loss])
    }

    fn backward(&self, _: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients) {
        super::kernels::add_scaled(gradients.of(self.logits), memo, dy[0]);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ValueMeasure {
    /// Binary cross-entropy between `sigmoid(x)` and a probability.
    Logistic,
    /// `(x - target)^2`
    Squared,
}

/// A loss on one number for each position.
pub struct ValueLoss {
    /// `[positions, 1]`
    pub x: Node,
    /// A position without a target adds nothing.
    pub target: Vec<Option<f32>>,
    pub measure: ValueMeasure,
}

impl Op for ValueLoss {
    fn shape(&self) -> (usize, usize) {
        (1, 1)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let x = tensors.get(self.x)?.flatten_all()?;
        let target = Tensor::from_iter(self.target.iter().map(|t| t.unwrap_or(0.0)), x.device())?;
        let known =
            Tensor::from_iter(self.target.iter().map(|t| f32::from(t.is_some())), x.device())?;
        let terms = match self.measure {
            // `log(1 + e^x) - x * target`, as a two-way softmax, which cannot overflow.
            ValueMeasure::Logistic => {
                let softplus = Tensor::stack(&[&x, &x.zeros_like()?], 1)?;
                let softplus = candle_nn::ops::log_softmax(&softplus, 1)?.narrow(1, 1, 1)?.neg()?;
                (softplus.flatten_all()? - (x * target)?)?
            }
            ValueMeasure::Squared => (x - target)?.sqr()?,
        };
        (terms * known)?.sum_all()?.reshape((1, 1))
    }

    /// The memo is the gradient of the loss.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        *memo = Buffer::dirty(self.target.len());
        let mut loss = 0.0;
        for ((&x, &target), slope) in values[self.x].iter().zip(&self.target).zip(memo.iter_mut()) {
            let term;
            (term, *slope) = match (target, self.measure) {
                (None, _) => (0.0, 0.0),
                (Some(target), ValueMeasure::Logistic) => {
                    let softplus = x.max(0.0) + (-x.abs()).exp().ln_1p();
                    (softplus - x * target, 1.0 / (1.0 + (-x).exp()) - target)
                }
                (Some(target), ValueMeasure::Squared) => ((x - target).powi(2), 2.0 * (x - target)),
            };
            loss += term;
        }
        Buffer::copy_of(&[loss])
    }

    fn backward(&self, _: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients) {
        super::kernels::add_scaled(gradients.of(self.x), memo, dy[0]);
    }
}
