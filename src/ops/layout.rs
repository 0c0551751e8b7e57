//! A model's parameters: their shapes, their starting values and their names in a checkpoint.

use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::Node;
use crate::support::random::generator;

/// One number for each weight, parameter by parameter.
pub type Weights = Vec<Vec<f32>>;

/// What a parameter does, which decides how it is optimized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The `[outputs, inputs]` matrix of a hidden layer. Muon takes these.
    Hidden,
    /// The matrix of an output layer.
    Head,
    /// Rows that are looked up.
    Table,
    /// A bias or a gain, which is never decayed.
    Vector,
    /// A running mean of what training observes. It is not learned.
    Statistic,
}

#[derive(Clone, Copy, Debug)]
pub enum Init {
    Constant(f32),
    /// Normal, with this standard deviation.
    Normal(f32),
    /// A row of zeros and a row of ones: the mean and variance of a standard normal.
    Moments,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub node: Node,
    pub role: Role,
    init: Init,
    /// The checkpoint's tensors that make up the parameter, in order, with their shapes.
    pub parts: Vec<(String, Vec<usize>)>,
}

impl Parameter {
    pub(super) fn is_learned(&self) -> bool {
        self.role != Role::Statistic
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    parameters: Vec<Parameter>,
}

impl Layout {
    /// Adds a parameter that a checkpoint holds as one tensor. A vector becomes a single row.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        shape: &[usize],
        role: Role,
        init: Init,
    ) -> Node {
        self.add_stacked(vec![(name.into(), shape.to_vec())], role, init)
    }

    /// Adds one parameter whose rows are those of several equally wide tensors.
    pub fn add_stacked(
        &mut self,
        parts: Vec<(String, Vec<usize>)>,
        role: Role,
        init: Init,
    ) -> Node {
        let cols = *parts[0].1.last().expect("a tensor has a shape");
        let len: usize = parts.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum();
        let node = Node { id: self.parameters.len(), rows: len / cols, cols };
        self.parameters.push(Parameter { node, role, init, parts });
        node
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    pub fn has_statistics(&self) -> bool {
        !self.parameters.iter().all(Parameter::is_learned)
    }

    /// The number of weights that are learned.
    pub fn size(&self) -> usize {
        let learned = self.parameters.iter().filter(|parameter| parameter.is_learned());
        learned.map(|parameter| parameter.node.size()).sum()
    }

    /// Starting weights, which depend on the seed alone.
    pub fn initial_weights(&self, seed: u64) -> Weights {
        let initial = |Parameter { node, init, .. }: &Parameter| match *init {
            Init::Constant(value) => vec![value; node.size()],
            Init::Moments => [vec![0.0; node.cols], vec![1.0; node.cols]].concat(),
            Init::Normal(deviation) => {
                let normal = generator([seed, node.id as u64]).sample_iter(StandardNormal);
                normal.take(node.size()).map(|x: f32| x * deviation).collect()
            }
        };
        self.parameters.par_iter().map(initial).collect()
    }
}
