//! A linear layer, with its bias and the residual connection fused in.

use candle_core::{DType, Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::vectorised;
use super::kernels::{Matrix, Prepared, multiply};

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

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let rounded = |node: Node| tensors.get(node)?.to_dtype(tensors.product_type);
        let product = rounded(self.x)?.matmul(&rounded(self.weight)?.t()?)?.to_dtype(DType::F32)?;
        let mut added = self.bias.into_iter().chain(self.onto);
        added.try_fold(product, |sum, node| sum.broadcast_add(&tensors.get(node)?))
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (rows, outputs) = self.shape();
        let mut y = match self.onto {
            Some(onto) => Buffer::copy_of(&values[onto]),
            None => Buffer::dirty(rows * outputs),
        };
        let x = Matrix::new(&values[self.x], self.x.cols);
        let weight = Matrix::new(&values[self.weight], self.weight.cols);
        let [prepared, _] = &values.weights[self.weight.id].prepared;
        multiply(&mut y, x, weight.t(), prepared.as_ref(), self.onto.is_some());
        if let Some(bias) = self.bias {
            let bias = &values[bias];
            vectorised!(_ => for row in y.chunks_exact_mut(outputs) {
                row.iter_mut().zip(bias).for_each(|(y, bias)| *y += bias);
            });
        }
        y
    }

    fn backward(&self, values: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let outputs = self.weight.rows;
        let x = Matrix::new(&values[self.x], self.x.cols);
        let weight = Matrix::new(&values[self.weight], self.weight.cols);
        let [_, prepared] = &values.weights[self.weight.id].prepared;
        let dy_matrix = Matrix::new(&dy, outputs);

        let earlier = gradients.take(self.x);
        let adds = earlier.is_some();
        let mut dx = earlier.unwrap_or_else(|| Buffer::dirty(self.x.size()));
        multiply(&mut dx, dy_matrix, weight, prepared.as_ref(), adds);
        gradients.add(self.x, dx);

        let prepared_x = prepared.as_ref().and_then(|_| Prepared::new(x));
        multiply(gradients.of(self.weight), dy_matrix.t(), x, prepared_x.as_ref(), true);
        if let Some(bias) = self.bias {
            let d_bias = gradients.of(bias);
            vectorised!(_ => for row in dy.chunks_exact(outputs) {
                d_bias.iter_mut().zip(row).for_each(|(sum, dy)| *sum += dy);
            });
        }
        if let Some(onto) = self.onto {
            gradients.add(onto, dy);
        }
    }
}
