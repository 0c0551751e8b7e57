//! Norms of rows.

use anyhow::Result;

use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::kernels::gpu::{Array, Gpu, Grid, USUAL_SHARED_BYTES, WARP, launch};
use crate::ops::norm::{LAYER_EPSILON, RMS_EPSILON};
use crate::ops::{LayerNorm, Node, RmsNorm};

/// Of the backward pass: the warps of a block, and the rows of a warp.
const WARPS: usize = 4;
const ROWS_PER_WARP: usize = 4;

/// With a bias it is LayerNorm.
struct Terms {
    x: Node,
    gain: Node,
    bias: Option<Node>,
    epsilon: f32,
}

impl Terms {
    fn shared_bytes(&self) -> usize {
        WARPS * (1 + usize::from(self.bias.is_some())) * self.x.cols * size_of::<f32>()
    }
}

trait RowNorm {
    fn terms(&self) -> Terms;
}

impl RowNorm for RmsNorm {
    fn terms(&self) -> Terms {
        Terms { x: self.x, gain: self.gain, bias: None, epsilon: RMS_EPSILON }
    }
}

impl RowNorm for LayerNorm {
    fn terms(&self) -> Terms {
        Terms { x: self.x, gain: self.gain, bias: Some(self.bias), epsilon: LAYER_EPSILON }
    }
}

impl<T: RowNorm> Fused for T {
    fn fits(&self, _: &Gpu) -> bool {
        let terms = self.terms();
        terms.x.cols.is_multiple_of(4) && terms.shared_bytes() <= USUAL_SHARED_BYTES
    }

    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        let Terms { x, gain, bias, epsilon } = self.terms();
        let y = pass.gpu.dirty((x.rows, x.cols), pass.gpu.real)?;
        let (x, gain, bias) = (pass.value(x), pass.value(gain), bias.map(|bias| pass.value(bias)));
        launch!(
            pass.gpu,
            "row_norm",
            Grid::of(x.rows * WARP),
            &y,
            &x,
            &gain,
            bias.as_ref(),
            epsilon
        )?;
        Ok(y)
    }

    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        let terms @ Terms { x, gain, bias, epsilon } = self.terms();
        let ((dx, adds), d_gain) = (pass.gradient(x, false)?, pass.summed_gradient(gain)?);
        let d_bias = bias.map(|bias| pass.summed_gradient(bias)).transpose()?;
        let blocks = x.rows.div_ceil(WARPS * ROWS_PER_WARP);
        let grid = Grid { blocks, threads: WARPS * WARP, shared_bytes: terms.shared_bytes() };
        let (earlier, x, gain) = (adds.then_some(&dx), pass.value(x), pass.value(gain));
        launch!(
            pass.gpu,
            "row_norm_backward",
            grid,
            &dx,
            earlier,
            &d_gain,
            d_bias.as_ref(),
            &x,
            &dy,
            &gain,
            epsilon,
            ROWS_PER_WARP
        )
    }
}
