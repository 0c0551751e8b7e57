//! One graph's way through the card, forwards and backwards.

use std::sync::Arc;

use anyhow::Result;
use candle_core::DType;

use super::attention::Pairs;
use super::elementwise::{Sum, convert};
use super::parameters::Parameters;
use super::unfused::Unfused;
use super::{Fused, Memo, fused};
use crate::ops::graph::Observation;
use crate::ops::kernels::gpu::{Array, Gpu, Grid, launch};
use crate::ops::{Graph, Node, Pairing, Store};

pub struct Pass<'a> {
    pub gpu: &'a mut Gpu,
    pub parameters: &'a Parameters,
    /// Of the parameters, and then of the operations so far.
    pub values: Vec<Array>,
    gradients: Vec<Option<Array>>,
    /// Layers share these.
    pub pairings: Vec<(Arc<Pairing>, Pairs)>,
}

enum Way<'a> {
    Fused(&'a dyn Fused, Memo),
    Unfused(Unfused),
}

impl<'a> Pass<'a> {
    pub fn new(gpu: &'a mut Gpu, parameters: &'a Parameters) -> Self {
        let values = (0..parameters.count()).map(|at| parameters.get(Store::Weights, at).clone());
        let values = values.collect();
        Self { gpu, parameters, values, gradients: Vec::new(), pairings: Vec::new() }
    }

    /// Returns the outputs in f32. With a scale for the loss, it also adds to the gradients.
    pub fn run(mut self, graph: &Graph, loss_scale: Option<f32>) -> Result<Vec<Array>> {
        let mut ways = Vec::new();
        for op in &graph.ops {
            let (result, way) = if let Some(fused) = fused(&**op, self.gpu) {
                let mut memo = Memo::new();
                (fused.forward(&mut self, &mut memo)?, Way::Fused(fused, memo))
            } else {
                let (result, unfused) = Unfused::forward(&self, &**op)?;
                (result, Way::Unfused(unfused))
            };
            self.values.push(result);
            ways.extend(loss_scale.map(|_| way));
        }
        let outputs = graph.outputs.iter().map(|&node| self.in_type(&self.value(node), DType::F32));
        let outputs = outputs.collect::<Result<_>>()?;
        let Some(loss_scale) = loss_scale else { return Ok(outputs) };

        let own = |at| self.parameters.get(Store::Gradients, at).clone();
        self.gradients = (0..self.parameters.count()).map(own).map(Some).collect();
        self.gradients.resize(self.values.len(), None);
        for &(node, weight) in &graph.objective {
            let seed = self.gpu.upload(&vec![weight * loss_scale; node.size()])?;
            self.add_gradient(node, seed.first_of((node.rows, node.cols)))?;
        }
        for &Observation { statistic, measured, share } in &graph.observations {
            let (sum, grid) = (self.summed_gradient(statistic)?, Grid::of(statistic.size()));
            launch!(self.gpu, "nudge", grid, &sum, &self.value(measured), share, 1.0)?;
            launch!(self.gpu, "nudge", grid, &sum, &self.value(statistic), -share, 1.0)?;
        }
        while let Some(way) = ways.pop() {
            self.values.pop();
            match (self.gradients.pop().flatten(), way) {
                (Some(dy), Way::Fused(fused, memo)) => fused.backward(&mut self, &memo, dy)?,
                (Some(dy), Way::Unfused(unfused)) => unfused.backward(&mut self, &dy)?,
                (None, _) => {}
            }
        }
        Ok(outputs)
    }

    pub fn value(&self, node: Node) -> Array {
        self.values[node.id].clone()
    }

    /// Room for an array like a node's value.
    pub fn like(&self, node: Node) -> Result<Array> {
        self.gpu.dirty((node.rows, node.cols), self.values[node.id].dtype())
    }

    /// The array itself if it has the type, and otherwise a copy.
    pub fn in_type(&self, x: &Array, dtype: DType) -> Result<Array> {
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        let copy = self.gpu.dirty((x.rows, x.cols), dtype)?;
        convert(self.gpu, &copy, x).map(|()| copy)
    }

    /// A node's gradient, and whether it holds anything yet. If not, all of it must be written.
    pub fn gradient(&mut self, node: Node, needs_f32: bool) -> Result<(Array, bool)> {
        let earlier = self.gradients[node.id].take();
        let own = earlier.as_ref().unwrap_or(&self.values[node.id]).dtype();
        let dtype = if needs_f32 { DType::F32 } else { own };
        let gradient = match &earlier {
            Some(earlier) => self.in_type(earlier, dtype)?,
            None => self.gpu.dirty((node.rows, node.cols), dtype)?,
        };
        Ok((self.gradients[node.id].insert(gradient).clone(), earlier.is_some()))
    }

    /// A node's gradient in f32, to add to.
    pub fn summed_gradient(&mut self, node: Node) -> Result<Array> {
        let (sum, holds_anything) = self.gradient(node, true)?;
        if !holds_anything {
            self.gpu.clear(&sum)?;
        }
        Ok(sum)
    }

    /// Takes `gradient` over: it may be added to in place.
    pub fn add_gradient(&mut self, node: Node, gradient: Array) -> Result<()> {
        match &mut self.gradients[node.id] {
            Some(sum) => Sum { onto: Some(sum), ..Sum::of(&gradient) }.write(self.gpu, sum)?,
            empty => *empty = Some(gradient),
        }
        Ok(())
    }
}
