//! A linear layer, with its bias and the residual connection fused in.

use candle_core::{DType, Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::{Matrix, Onto, Packed, Target, add_rows, multiply};

/// `x * weight^T + bias + onto`
pub struct Linear {
    /// `[rows, inputs]`
    pub x: Node,
    /// A parameter, `[outputs, inputs]`.
    pub weight: Node,
    /// `[1, outputs]`
    pub bias: Option<Node>,
    /// `[rows, outputs]`
    pub onto: Option<Node>,
}

impl Op for Linear {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.weight.rows)
    }

    fn inputs(&self) -> Vec<Node> {
        [self.x, self.weight].into_iter().chain(self.bias).chain(self.onto).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let rounded = |node: Node| tensors.get(node)?.to_dtype(tensors.product_type);
        let product = rounded(self.x)?.matmul(&rounded(self.weight)?.t()?)?.to_dtype(DType::F32)?;
        let mut added = self.bias.into_iter().chain(self.onto);
        added.try_fold(product, |sum, node| sum.broadcast_add(&tensors.get(node)?))
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (rows, outputs) = self.shape();
        let mut y = Buffer::dirty(rows * outputs);
        let onto = self.onto.map_or(Onto::Nothing, |onto| Onto::Other(&values[onto]));
        let (bias, is_shared) = (self.bias.map(|bias| &values[bias]), values.is_shared);
        let target = Target { bias, is_shared, ..Target::new(&mut y, outputs, onto) };
        let (x, weight) = (&values[self.x], values.weight(self.weight));
        match weight.quantised() {
            Some(quantised) => quantised.multiply(target, x),
            None => multiply(target, Matrix::new(x, self.x.cols), weight.transposed()),
        }
        y
    }

    fn backward(&self, values: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (weight, inputs) = (values.weight(self.weight), self.x.cols);
        let dy_matrix = Matrix::new(&dy, self.weight.rows);
        gradients.write(self.x, |dx| multiply(dx, dy_matrix, weight.straight()));
        let x = Packed::new(Matrix::new(&values[self.x], inputs), weight.format);
        gradients.write(self.weight, |d_weight| multiply(d_weight, dy_matrix.t(), &x));
        if let Some(bias) = self.bias {
            add_rows(gradients.of(bias), &dy);
        }
        if let Some(onto) = self.onto {
            gradients.add(onto, dy);
        }
    }
}
