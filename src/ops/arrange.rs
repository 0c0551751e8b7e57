//! Operations that bring numbers in or move them about.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};

/// A matrix that no weight bears on.
pub struct Input {
    pub values: Vec<f32>,
    pub cols: usize,
}

impl Op for Input {
    fn shape(&self) -> (usize, usize) {
        (self.values.len() / self.cols, self.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        Vec::new()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        Tensor::from_slice(&self.values, self.shape(), tensors.device)
    }

    fn forward(&self, _: &Values, _: &mut Buffer) -> Buffer {
        Buffer::copy_of(&self.values)
    }

    fn backward(&self, _: &Values, _: &[f32], _: Buffer, _: &mut Gradients) {}
}

/// The same numbers in the same order, in rows of `cols`.
pub struct Reshape {
    pub x: Node,
    pub cols: usize,
}

impl Op for Reshape {
    fn shape(&self) -> (usize, usize) {
        (self.x.size() / self.cols, self.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        tensors.get(self.x)?.reshape(self.shape())
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        Buffer::copy_of(&values[self.x])
    }

    fn backward(&self, _: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        gradients.add(self.x, dy);
    }
}

/// A column of single numbers picked from `x`, plus `onto`.
pub struct Pick {
    pub x: Node,
    /// Counted through the whole of `x`, row by row.
    pub places: Vec<u32>,
    /// `[places, 1]`
    pub onto: Option<Node>,
}

impl Op for Pick {
    fn shape(&self) -> (usize, usize) {
        (self.places.len(), 1)
    }

    fn inputs(&self) -> Vec<Node> {
        [self.x].into_iter().chain(self.onto).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let x = tensors.get(self.x)?.reshape((self.x.size(), 1))?;
        let picked = x.index_select(&Tensor::new(&self.places[..], x.device())?, 0)?;
        self.onto.into_iter().try_fold(picked, |sum, onto| sum + &tensors.get(onto)?)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (x, len) = (&values[self.x], self.places.len());
        let mut y =
            self.onto.map_or_else(|| Buffer::zeros(len), |onto| Buffer::copy_of(&values[onto]));
        y.iter_mut().zip(&self.places).for_each(|(y, &place)| *y += x[place as usize]);
        y
    }

    fn backward(&self, _: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let dx = gradients.of(self.x);
        dy.iter().zip(&self.places).for_each(|(dy, &place)| dx[place as usize] += dy);
        if let Some(onto) = self.onto {
            gradients.add(onto, dy);
        }
    }
}
