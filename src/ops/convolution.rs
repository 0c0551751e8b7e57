//! Convolution over the board, as a product with each square's neighbourhood.

use candle_core::{DType, Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::{add_row, vectorised};
use super::kernels::{Matrix, Prepared, multiply};

const SIDE: usize = 8;
pub const SQUARES: usize = SIDE * SIDE;
/// Neighbourhoods are spelled out for this many numbers at a time, which a core's cache holds.
const PATCH_FLOATS: usize = 80_000;

/// A square kernel over each board, with zeros beyond the edge.
pub struct Convolution {
    /// `[positions * SQUARES, inputs]`, rank by rank.
    pub x: Node,
    /// A parameter, `[outputs, kernel rank * kernel file * inputs]`.
    pub weight: Node,
    /// Whether `x` depends on any weight. The network's input needs no gradient.
    pub is_hidden: bool,
}

/// The part of one rank of a square's neighbourhood that lies on the board.
struct Run {
    in_patches: usize,
    in_board: usize,
    len: usize,
}

impl Convolution {
    pub(super) fn kernel_size(&self) -> usize {
        (self.weight.cols / self.x.cols).isqrt()
    }

    /// How many rows of `x` are taken at a time: whole boards.
    fn rows_at_once(&self) -> usize {
        ((PATCH_FLOATS / (SQUARES * self.weight.cols)).max(1) * SQUARES).min(self.x.rows)
    }

    /// The runs of `rows_at_once` rows, in order.
    fn runs(&self) -> Vec<Run> {
        let (size, inputs) = (self.kernel_size(), self.x.cols);
        let reach = size / 2;
        let around = |centre: usize| centre.saturating_sub(reach)..SIDE.min(centre + reach + 1);
        let mut runs = Vec::with_capacity(self.rows_at_once() * size);
        for row in 0..self.rows_at_once() {
            let (board, rank, file) = (row / SQUARES, row / SIDE % SIDE, row % SIDE);
            let files = around(file);
            runs.extend(around(rank).map(|other| Run {
                in_patches: ((row * size + other + reach - rank) * size + files.start + reach
                    - file)
                    * inputs,
                in_board: (board * SQUARES + other * SIDE + files.start) * inputs,
                len: files.len() * inputs,
            }));
        }
        runs
    }

    /// Spells out the neighbourhoods of `boards`. What lies off the board is left as it is: zero.
    fn patches<'a>(&self, runs: &[Run], boards: &[f32], patches: &'a mut [f32]) -> Matrix<'a> {
        let patches = &mut patches[..boards.len() / self.x.cols * self.weight.cols];
        for run in runs.iter().take_while(|run| run.in_board < boards.len()) {
            patches[run.in_patches..][..run.len]
                .copy_from_slice(&boards[run.in_board..][..run.len]);
        }
        Matrix::new(patches, self.weight.cols)
    }
}

impl Op for Convolution {
    fn shape(&self) -> (usize, usize) {
        (self.x.rows, self.weight.rows)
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
        let (rows, runs) = (self.rows_at_once(), self.runs());
        let weight = Matrix::new(&values[self.weight], self.weight.cols);
        let [prepared, _] = &values.weights[self.weight.id].prepared;
        let mut patches = Buffer::zeros(rows * weight.cols);
        let mut y = Buffer::dirty(self.x.rows * weight.rows);
        for (x, y) in
            values[self.x].chunks(rows * self.x.cols).zip(y.chunks_mut(rows * weight.rows))
        {
            multiply(y, self.patches(&runs, x, &mut patches), weight.t(), prepared.as_ref(), false);
        }
        y
    }

    /// The patches are made again, which is quicker than fetching them from main memory.
    fn backward(&self, values: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (rows, runs) = (self.rows_at_once(), self.runs());
        let weight = Matrix::new(&values[self.weight], self.weight.cols);
        let [_, prepared] = &values.weights[self.weight.id].prepared;
        let dy = || dy.chunks(rows * weight.rows).map(|dy| Matrix::new(dy, weight.rows));
        let mut patches = Buffer::zeros(rows * weight.cols);
        for (x, dy) in values[self.x].chunks(rows * self.x.cols).zip(dy()) {
            let patches = self.patches(&runs, x, &mut patches);
            let rounded = prepared.as_ref().and_then(|_| Prepared::new(patches));
            multiply(gradients.of(self.weight), dy.t(), patches, rounded.as_ref(), true);
        }
        if !self.is_hidden {
            return;
        }
        for (dx, dy) in gradients.of(self.x).chunks_mut(rows * self.x.cols).zip(dy()) {
            let (d_patches, end) = (&mut patches[..dy.rows * weight.cols], dx.len());
            multiply(d_patches, dy, weight, prepared.as_ref(), false);
            vectorised!(simd => for run in runs.iter().take_while(|run| run.in_board < end) {
                let part = &d_patches[run.in_patches..][..run.len];
                add_row(simd, &mut dx[run.in_board..][..run.len], part);
            });
        }
    }
}
