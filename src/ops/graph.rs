//! A forward pass as a list of operations, and what an operation must provide.

use std::any::Any;
use std::ops::Index;

use candle_core::{DType, Device, Tensor};

use super::buffer::Buffer;
use super::dropout::{Dropout, Mask};
use super::kernels::{self, Onto, Target};
use super::weight::Weight;
use super::{Attention, AttentionWeights, Layout};
use crate::support::random::hash;

/// A matrix in a graph: a parameter, or the result of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// Parameters come first, then operations in order.
    pub(super) id: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Node {
    pub fn size(self) -> usize {
        self.rows * self.cols
    }
}

pub trait Op: Any + Send + Sync {
    /// The rows and columns of the result.
    fn shape(&self) -> (usize, usize);

    /// The nodes that it reads.
    fn inputs(&self) -> Vec<Node>;

    /// The definition, in operations that candle can differentiate.
    fn plain(&self, tensors: &Tensors) -> candle_core::Result<Tensor>;

    /// The tuned result. Whatever it puts in `memo` is handed to `backward`.
    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer;

    /// Adds to the gradients of the inputs, given the gradient `dy` of the result.
    fn backward(&self, values: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients);
}

/// What makes a graph one of training: dropout applies, and batch norm uses the slice's own moments.
#[derive(Clone, Copy)]
pub struct Training {
    /// Seeds dropout.
    pub seed: u64,
    /// The slice's share of its batch.
    pub share: f32,
}

/// The operations for one slice of positions. Recording computes nothing, so it can be done ahead.
pub struct Graph {
    parameters: usize,
    pub(super) ops: Vec<Box<dyn Op>>,
    pub(super) outputs: Vec<Node>,
    pub(super) objective: Vec<(Node, f32)>,
    pub(super) observations: Vec<Observation>,
    training: Option<Training>,
    last_attention: Option<Attention>,
}

/// A running statistic, and what one slice measured it as. In place of a gradient, the statistic
/// collects `share` times the measurement's distance from it.
pub(super) struct Observation {
    pub statistic: Node,
    pub measured: Node,
    pub share: f32,
}

impl Graph {
    pub fn new(layout: &Layout, training: Option<Training>) -> Self {
        Self {
            parameters: layout.parameters().len(),
            ops: Vec::new(),
            outputs: Vec::new(),
            objective: Vec::new(),
            observations: Vec::new(),
            training,
            last_attention: None,
        }
    }

    pub fn apply(&mut self, op: impl Op + 'static) -> Node {
        let (rows, cols) = op.shape();
        self.ops.push(Box::new(op));
        Node { id: self.parameters + self.ops.len() - 1, rows, cols }
    }

    /// Like `apply`, and remembers it for [`Self::last_attention_weights`].
    pub fn attend(&mut self, attention: Attention) -> Node {
        self.last_attention = Some(attention.clone());
        self.apply(attention)
    }

    pub fn last_attention_weights(&mut self) -> Option<Node> {
        self.last_attention.clone().map(|attention| self.apply(AttentionWeights(attention)))
    }

    /// A dropout mask for the next operation, unless it would change nothing.
    pub fn mask(&self, rate: f32) -> Option<Mask> {
        let Training { seed, .. } = self.training.filter(|_| rate > 0.0)?;
        Some(Mask { rate, seed: hash([seed, self.ops.len() as u64]) as u32 })
    }

    pub fn dropout(&mut self, x: Node, rate: f32) -> Node {
        self.mask(rate).map_or(x, |mask| self.apply(Dropout { x, mask, onto: None }))
    }

    /// In training, the result of `measurement`, which the running `statistic` then follows.
    pub fn observe(&mut self, statistic: Node, measurement: impl Op + 'static) -> Option<Node> {
        let Training { share, .. } = self.training?;
        let measured = self.apply(measurement);
        self.observations.push(Observation { statistic, measured, share });
        Some(measured)
    }

    /// Asks for a node's values, as the next of the run's outputs.
    pub fn output(&mut self, node: Node) {
        self.outputs.push(node);
    }

    /// Multiplies all that is minimised so far.
    pub fn weigh(&mut self, factor: f32) {
        self.objective.iter_mut().for_each(|(_, weight)| *weight *= factor);
    }

    /// Adds `weight` times the sum of a node to what training minimises.
    pub fn minimise(&mut self, node: Node, weight: f32) {
        self.objective.push((node, weight));
    }
}

/// The nodes so far, for a plain definition.
pub struct Tensors<'a> {
    pub(super) fetch: &'a dyn Fn(Node) -> candle_core::Result<Tensor>,
    pub(super) device: &'a Device,
    /// The type in which matrices are multiplied.
    pub(super) product_type: DType,
}

impl Tensors<'_> {
    /// In f32.
    pub(super) fn get(&self, node: Node) -> candle_core::Result<Tensor> {
        (self.fetch)(node)
    }
}

/// The tuned backend's nodes so far.
pub struct Values<'a> {
    pub(super) weights: &'a [Weight],
    pub(super) results: Vec<Buffer>,
    /// Otherwise no backward pass follows, and an operation may leave its memo out.
    pub(super) needs_memos: bool,
    /// The products are in int8, which an error of a few parts in ten thousand is lost in.
    pub(super) is_rough: bool,
    /// Idle threads may take part in a product.
    pub(super) is_shared: bool,
}

impl Values<'_> {
    pub(super) fn weight(&self, parameter: Node) -> &Weight {
        &self.weights[parameter.id]
    }
}

impl Index<Node> for Values<'_> {
    type Output = [f32];

    fn index(&self, node: Node) -> &[f32] {
        match node.id.checked_sub(self.weights.len()) {
            Some(result) => &self.results[result],
            None => self.weight(node).values(),
        }
    }
}

/// The gradient of each node that has one so far. Parameters always have.
pub struct Gradients(pub(super) Vec<Option<Buffer>>);

impl Gradients {
    /// The gradient of a node, to add to.
    pub(super) fn of(&mut self, node: Node) -> &mut [f32] {
        self.0[node.id].get_or_insert_with(|| Buffer::zeros(node.size()))
    }

    /// Takes a node's gradient out, so that another can be borrowed; `add` puts it back.
    pub(super) fn take(&mut self, node: Node) -> Option<Buffer> {
        self.0[node.id].take()
    }

    /// Lets a product add to a node's gradient, or start it.
    pub(super) fn write(&mut self, node: Node, product: impl FnOnce(Target)) {
        let gradient = &mut self.0[node.id];
        let onto = if gradient.is_some() { Onto::Itself } else { Onto::Nothing };
        let values = gradient.get_or_insert_with(|| Buffer::dirty(node.size()));
        product(Target::new(values, node.cols, onto));
    }

    pub(super) fn add(&mut self, node: Node, gradient: Buffer) {
        match &mut self.0[node.id] {
            Some(sum) => kernels::add(sum, &gradient),
            empty => *empty = Some(gradient),
        }
    }
}
