//! Sums of looked-up rows: embeddings from a table, or tokens picked from other tokens.

use candle_core::{Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::*;

/// Stands for a row of zeros, here and in candle's `index_select`.
pub const NO_ROW: u32 = u32::MAX;

/// Row `i` is `onto[i]` plus the rows of `table` that its ids name.
pub struct Gather {
    /// `[entries, width]`
    pub table: Node,
    /// `[rows, ids_per_row]`
    pub ids: Vec<u32>,
    pub ids_per_row: usize,
    /// `[rows, width]`
    pub onto: Option<Node>,
}

impl Gather {
    /// The given rows of `table`.
    pub fn rows(table: Node, ids: Vec<u32>) -> Self {
        Self { table, ids, ids_per_row: 1, onto: None }
    }
}

impl Op for Gather {
    fn shape(&self) -> (usize, usize) {
        (self.ids.len() / self.ids_per_row, self.table.cols)
    }

    fn inputs(&self) -> Vec<Node> {
        [self.table].into_iter().chain(self.onto).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let (table, rows) = (&tensors.get(self.table)?, self.shape().0);
        let ids = Tensor::new(&self.ids[..], table.device())?;
        let sum = if self.ids_per_row == 1 {
            table.contiguous()?.index_select(&ids, 0)?
        } else {
            // As a product, since on CUDA the gradient of `index_select` takes one id at a time.
            let (ids, counts) = (ids.reshape((rows, ()))?, (rows, self.table.rows));
            let counts = Tensor::zeros(counts, table.dtype(), table.device())?;
            counts
                .scatter_add(&ids, &ids.ones_like()?.to_dtype(table.dtype())?, 1)?
                .matmul(table)?
        };
        self.onto.into_iter().try_fold(sum, |sum, onto| sum + &tensors.get(onto)?)
    }

    fn forward(&self, values: &Values, _: &mut Buffer) -> Buffer {
        let (table, (rows, width)) = (&values[self.table], self.shape());
        let (mut y, onto) = (Buffer::dirty(rows * width), self.onto.map(|onto| &values[onto]));
        let rows = y.chunks_exact_mut(width).zip(self.ids.chunks_exact(self.ids_per_row));
        vectorised!(simd => for (row, (y, ids)) in rows.enumerate() {
            for at in steps(width) {
                // Lanes past the end of a row hold the next row, and are not stored.
                let mut sum = splat(simd, 0.0);
                if let Some(onto) = onto {
                    sum = load(simd, &onto[row * width + at..]);
                }
                for &id in ids.iter().filter(|&&id| id != NO_ROW) {
                    sum += load(simd, &table[id as usize * width + at..]);
                }
                store(sum, &mut y[at..]);
            }
        });
        y
    }

    fn backward(&self, _: &Values, _: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (d_table, width) = (gradients.of(self.table), self.table.cols);
        let rows = dy.chunks_exact(width).zip(self.ids.chunks_exact(self.ids_per_row));
        vectorised!(simd => for (dy, ids) in rows {
            for &id in ids.iter().filter(|&&id| id != NO_ROW) {
                add_row(simd, &mut d_table[id as usize * width..][..width], dy);
            }
        });
        if let Some(onto) = self.onto {
            gradients.add(onto, dy);
        }
    }
}
