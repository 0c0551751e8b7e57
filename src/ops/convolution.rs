//! Convolution over the board.

use candle_core::{DType, Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::{Boards, Format, Matrix, Onto, Packed, SIDE, Target};

/// A square kernel over each board, with zeros beyond the edge.
pub struct Convolution {
    /// `[positions * SQUARES, inputs]`, rank by rank.
    pub x: Node,
    /// A parameter, `[outputs, kernel rank * kernel file * inputs]`.
    pub weight: Node,
    /// Whether `x` depends on any weight. The network's input needs no gradient.
    pub is_hidden: bool,
}

impl Convolution {
    pub(super) fn kernel_size(&self) -> usize {
        (self.weight.cols / self.x.cols).isqrt()
    }

    /// The kernel that takes the result's gradient to that of `x`, as `[square * outputs, inputs]`:
    /// the same one, turned half way round.
    fn reversed(&self, weight: &[f32]) -> Buffer {
        let (inputs, outputs) = (self.x.cols, self.weight.rows);
        let mut reversed = Buffer::dirty(weight.len());
        for (output, kernel) in weight.chunks_exact(self.weight.cols).enumerate() {
            for (square, row) in kernel.chunks_exact(inputs).rev().enumerate() {
                reversed[(square * outputs + output) * inputs..][..inputs].copy_from_slice(row);
            }
        }
        reversed
    }
}

impl Op for Convolution {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.weight.rows)
    }

    fn inputs(&self) -> Vec<Node> {
        vec![self.x, self.weight]
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        // The gradient of candle's `conv2d` is slow on every device, and that of a product is not.
        let (size, rounded) =
            (self.kernel_size(), |node| tensors.get(node)?.to_dtype(tensors.product_type));
        let mut patches = rounded(self.x)?.reshape(((), SIDE, SIDE, self.x.cols))?;
        for axis in [2, 1] {
            let padded = patches.pad_with_zeros(axis, size / 2, size / 2)?;
            let shifted = (0..size).map(|shift| padded.narrow(axis, shift, SIDE));
            patches = Tensor::cat(&shifted.collect::<Result<Vec<_>>>()?, 3)?;
        }
        let patches = patches.reshape((self.x.rows, self.weight.cols))?;
        patches.matmul(&rounded(self.weight)?.t()?)?.to_dtype(DType::F32)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (weight, outputs) = (values.weight(self.weight), self.weight.rows);
        let x = Boards { values: &values[self.x], channels: self.x.cols };
        let mut y = Buffer::dirty(self.x.rows * outputs);
        let is_shared = values.is_shared;
        let target = Target { is_shared, ..Target::new(&mut y, outputs, Onto::Nothing) };
        if x.suits(weight.format) {
            x.convolve(target, weight.transposed());
        } else {
            x.convolve(target, &Packed::new(weight.matrix().t(), Format::F32));
        }
        y
    }

    fn backward(&self, values: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let weight = values.weight(self.weight);
        let x = Boards { values: &values[self.x], channels: self.x.cols };
        let dy = Boards { values: &dy, channels: self.weight.rows };
        x.add_kernel_gradient(gradients.of(self.weight), dy, weight.format);
        if self.is_hidden {
            let format = if dy.suits(weight.format) { weight.format } else { Format::F32 };
            let kernel =
                Packed::new(Matrix::new(&self.reversed(weight.values()), x.channels), format);
            gradients.write(self.x, |dx| dy.convolve(dx, &kernel));
        }
    }
}
