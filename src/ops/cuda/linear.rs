//! Linear layers and convolutions, by cuBLAS.

use anyhow::Result;
use candle_core::DType;

use super::elementwise::Sum;
use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::kernels::gpu::{Array, Gpu, Grid, ROW_STEP, launch};
use crate::ops::{Convolution, Linear, Node};

/// The rows that one thread adds up for a bias.
const ROWS_PER_THREAD: usize = 32;

/// The arrays with their spare rows, if they all have them.
fn padded<const N: usize>(arrays: [&Array; N]) -> [Array; N] {
    let room = arrays[0].rows.next_multiple_of(ROW_STEP);
    let have_room = arrays.iter().all(|array| array.room() >= room);
    arrays.map(|array| array.first_of((if have_room { room } else { array.rows }, array.cols)))
}

/// `x * weight^T`
fn project(gpu: &Gpu, x: &Array, weight: &Array, dtype: DType) -> Result<Array> {
    let y = gpu.dirty((x.rows, weight.rows), dtype)?;
    let [x, whole] = padded([x, &y]);
    gpu.multiply(&whole, x.n(), weight.t(), false).map(|()| y)
}

fn add_weight_gradient(pass: &mut Pass, weight: Node, x: &Array, dy: &Array) -> Result<()> {
    let [whole_x, whole_dy] = padded([x, dy]);
    if whole_x.rows > x.rows {
        // This product sums over the rows, so the spare ones must add nothing.
        let grid = Grid::of((whole_x.rows - x.rows) * x.cols.max(dy.cols));
        launch!(pass.gpu, "clear_padding", grid, x, whole_x.size(), dy, whole_dy.size())?;
    }
    let d_weight = pass.summed_gradient(weight)?;
    pass.gpu.multiply(&d_weight, whole_dy.t(), whole_x.n(), true)
}

impl Fused for Linear {
    /// The memo is `x` in the type of products.
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        let weight = pass.parameters.factor(self.weight);
        memo.push(pass.in_type(&pass.value(self.x), weight.dtype())?);
        let product = project(pass.gpu, &memo[0], weight, weight.dtype())?;
        // The residual stream stays in f32.
        let y = self.onto.map_or(Ok(product.clone()), |onto| pass.like(onto))?;
        let [bias, onto] = [self.bias, self.onto].map(|term| term.map(|term| pass.value(term)));
        if bias.is_some() || onto.is_some() {
            Sum { bias: bias.as_ref(), onto: onto.as_ref(), ..Sum::of(&product) }
                .write(pass.gpu, &y)?;
        }
        Ok(y)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        let weight = pass.parameters.factor(self.weight);
        let rounded = pass.in_type(&dy, weight.dtype())?;
        let (dx, adds) = pass.gradient(self.x, weight.dtype() == DType::F32)?;
        let [dx, whole] = padded([&dx, &rounded]);
        pass.gpu.multiply(&dx, whole.n(), weight.n(), adds)?;
        add_weight_gradient(pass, self.weight, &memo[0], &rounded)?;
        if let Some(bias) = self.bias {
            let d_bias = pass.summed_gradient(bias)?;
            let grid = Grid::of(dy.rows.div_ceil(ROWS_PER_THREAD) * dy.cols);
            launch!(pass.gpu, "add_rows", grid, &d_bias, &dy, ROWS_PER_THREAD)?;
        }
        self.onto.map_or(Ok(()), |onto| pass.add_gradient(onto, dy))
    }
}

impl Convolution {
    fn spell_out(&self, gpu: &Gpu, x: &Array) -> Result<Array> {
        let patches = gpu.dirty((x.rows, self.weight.cols), gpu.real)?;
        let grid = Grid::of(patches.size());
        launch!(gpu, "spell_out_patches", grid, &patches, x, x.cols, self.kernel_size())?;
        Ok(patches)
    }
}

impl Fused for Convolution {
    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        let patches = self.spell_out(pass.gpu, &pass.value(self.x))?;
        project(pass.gpu, &patches, pass.parameters.factor(self.weight), DType::F32)
    }

    /// The patches are made again, since they are many times as large as the boards.
    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        let dy = pass.in_type(&dy, pass.gpu.real)?;
        let patches = self.spell_out(pass.gpu, &pass.value(self.x))?;
        add_weight_gradient(pass, self.weight, &patches, &dy)?;
        if !self.is_hidden {
            return Ok(());
        }
        pass.gpu.multiply(&patches, dy.n(), pass.parameters.factor(self.weight).n(), false)?;
        let (dx, size) = (pass.like(self.x)?, self.kernel_size());
        launch!(pass.gpu, "collect_patches", Grid::of(dx.size()), &dx, &patches, dx.cols, size)?;
        pass.add_gradient(self.x, dx)
    }
}
