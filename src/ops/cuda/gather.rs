//! Operations that look rows up, or pool them.

use anyhow::Result;
use candle_core::DType;

use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::graph::Op;
use crate::ops::kernels::gpu::{Array, Grid, WARP, launch};
use crate::ops::{Gather, Node, Pick, Pool};

/// Sums of the table's rows, which are taken to be `width` wide.
struct Lookup<'a> {
    table: Node,
    width: usize,
    ids: &'a [u32],
    ids_per_row: usize,
    onto: Option<Node>,
}

impl Lookup<'_> {
    /// The memo is the ids.
    fn forward(self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        memo.push(pass.gpu.upload(self.ids)?);
        let y = pass.gpu.dirty((self.ids.len() / self.ids_per_row, self.width), DType::F32)?;
        let (table, onto) = (pass.value(self.table), self.onto.map(|onto| pass.value(onto)));
        launch!(
            pass.gpu,
            "gather",
            Grid::of(y.size()),
            &y,
            &table,
            self.width,
            &memo[0],
            self.ids_per_row,
            onto.as_ref()
        )?;
        Ok(y)
    }

    fn backward(self, pass: &mut Pass, ids: &Array, dy: Array) -> Result<()> {
        let (d_table, grid) = (pass.summed_gradient(self.table)?, Grid::of(dy.size()));
        launch!(pass.gpu, "scatter", grid, &d_table, &dy, self.width, ids, self.ids_per_row)?;
        self.onto.map_or(Ok(()), |onto| pass.add_gradient(onto, dy))
    }
}

impl Gather {
    fn lookup(&self) -> Lookup<'_> {
        let Self { table, ref ids, ids_per_row, onto } = *self;
        Lookup { table, width: table.cols, ids, ids_per_row, onto }
    }
}

impl Fused for Gather {
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        self.lookup().forward(pass, memo)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        self.lookup().backward(pass, &memo[0], dy)
    }
}

impl Pick {
    fn lookup(&self) -> Lookup<'_> {
        Lookup { table: self.x, width: 1, ids: &self.places, ids_per_row: 1, onto: self.onto }
    }
}

impl Fused for Pick {
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        self.lookup().forward(pass, memo)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        self.lookup().backward(pass, &memo[0], dy)
    }
}

impl Pool {
    fn launch(&self, pass: &Pass, y: &Array, ends: &Array, dx: Option<&Array>) -> Result<()> {
        let threads = y.cols.next_multiple_of(WARP).min(8 * WARP);
        let grid = Grid { blocks: y.rows, threads, shared_bytes: 0 };
        let (x, logits) = (pass.value(self.x), self.logits.map(|logits| pass.value(logits)));
        launch!(pass.gpu, "pool", grid, y, &x, y.cols, ends, logits.as_ref(), dx)
    }
}

impl Fused for Pool {
    /// The memo is the ends of the spans.
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        memo.push(pass.gpu.upload(&self.spans.ends())?);
        let y = pass.gpu.dirty(self.shape(), DType::F32)?;
        self.launch(pass, &y, &memo[0], None).map(|()| y)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        let dx = pass.summed_gradient(self.x)?;
        self.launch(pass, &dy, &memo[0], Some(&dx))
    }
}
