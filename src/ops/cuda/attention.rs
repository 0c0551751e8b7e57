//! Attention, on tensor cores unless it is in f32.

use std::sync::Arc;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use candle_core::DType;

use super::elementwise::words_of;
use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::graph::Op;
use crate::ops::kernels::gpu::{Argument, Array, Gpu, Grid, WARP, launch};
use crate::ops::kernels::simd::LANES;
use crate::ops::{Attention, BIAS_COLUMNS, Pairing};

/// The head widths that have kernels. A narrower head is padded.
const WIDTHS: [usize; 4] = [16, 32, 64, 80];
const TILE: usize = 16;
const MOST_WARPS: usize = 8;

/// A [`Pairing`] on the card.
#[derive(Clone)]
pub struct Pairs {
    positions: Array,
    columns: Option<Array>,
}

impl Pairs {
    fn upload(gpu: &mut Gpu, Pairing { queries, keys, geometry }: &Pairing) -> Result<Self> {
        let has_geometry = geometry.link_spans.count() > 0;
        let mut places = 0;
        let describe = |position| {
            let (queries, keys) = (queries.get(position), keys.get(position));
            let links = if has_geometry { geometry.link_spans.get(position) } else { 0..0 };
            // Dropout counts a position's weights as the CPU's kernel lays them out.
            let (first_place, lanes) = (places, queries.len().next_multiple_of(LANES));
            places += keys.len() * lanes;
            let spans = [queries, keys, links].map(|span| [span.start, span.len()]);
            [spans[0], spans[1], spans[2], [first_place, lanes]].map(|pair| pair.map(|n| n as u32))
        };
        let positions = gpu.upload(&(0..keys.count()).map(describe).collect::<Vec<_>>())?;
        if !has_geometry {
            return Ok(Self { positions, columns: None });
        }
        // Two bytes a pair.
        let columns = gpu.dirty((queries.rows(), keys.longest().div_ceil(2)), DType::F32)?;
        let (query_codes, key_codes) =
            (gpu.upload(&geometry.query_codes)?, gpu.upload(&geometry.key_codes)?);
        let (links, grid) =
            (gpu.upload(&geometry.links)?, Grid { blocks: keys.count(), ..Grid::of(1) });
        launch!(
            gpu,
            "pair_columns",
            grid,
            &columns,
            2 * columns.cols,
            &positions,
            &query_codes,
            &key_codes,
            &links
        )?;
        Ok(Self { positions, columns: Some(columns) })
    }
}

/// The kernels' `Attention`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Described {
    addresses: [u64; 7],
    sizes: [u32; 5],
    mask: [u32; 3],
}

impl Attention {
    fn kernel_width(&self) -> Option<usize> {
        let own = self.head_width();
        WIDTHS.into_iter().find(|&width| own <= width && own.is_multiple_of(8))
    }

    /// The kernel for a pass, and its threads.
    fn kernel(&self, gpu: &Gpu, is_backward: bool) -> Option<(String, Grid)> {
        let (width, Pairing { queries, keys, .. }) = (self.kernel_width()?, &*self.pairing);
        let [most_queries, most_keys] =
            [queries, keys].map(|spans| spans.longest().next_multiple_of(TILE));
        let row_bytes = width * gpu.real.size_in_bytes() + 16;
        let mut shared_bytes = (most_queries + 2 * most_keys) * row_bytes;
        if is_backward {
            shared_bytes += most_queries * (row_bytes + 8) + BIAS_COLUMNS * size_of::<f32>();
        }
        let warps = queries.rows().div_ceil(queries.count() * TILE).min(MOST_WARPS);
        let grid = Grid { blocks: keys.count() * self.heads, threads: warps * WARP, shared_bytes };
        Some((format!("attend{}_{width}", if is_backward { "_backward" } else { "" }), grid))
    }

    fn describe(&self, pass: &mut Pass, memo: &[Array]) -> Result<Argument> {
        let known = pass.pairings.iter().find(|(pairing, _)| Arc::ptr_eq(pairing, &self.pairing));
        let Pairs { positions, columns } = if let Some((_, pairs)) = known {
            pairs.clone()
        } else {
            let pairs = Pairs::upload(pass.gpu, &self.pairing)?;
            pass.pairings.push((Arc::clone(&self.pairing), pairs.clone()));
            pairs
        };
        let [queries, memory, y, normalisers] = [0, 1, 2, 3].map(|at| memo[at].address);
        let table = self.bias.map_or(0, |bias| pass.value(bias).address);
        let (columns, most_keys) = columns.map_or((0, 0), |array| (array.address, 2 * array.cols));
        let sizes = [self.queries.cols, self.memory.cols, self.heads, self.head_width(), most_keys];
        Ok(Argument::of(Described {
            addresses: [queries, memory, y, normalisers, positions.address, columns, table],
            sizes: sizes.map(|size| size as u32),
            mask: words_of(self.mask),
        }))
    }
}

impl Fused for Attention {
    fn fits(&self, gpu: &Gpu) -> bool {
        self.kernel(gpu, true).is_some_and(|(_, grid)| grid.shared_bytes <= gpu.shared_bytes)
    }

    /// The memo is the queries, the keys and values, the result, and each softmax's normaliser.
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        let (real, (kernel, grid)) =
            (pass.gpu.real, self.kernel(pass.gpu, false).expect("it fits"));
        for input in [self.queries, self.memory] {
            memo.push(pass.in_type(&pass.value(input), real)?);
        }
        memo.push(pass.gpu.dirty(self.shape(), real)?);
        memo.push(pass.gpu.dirty((self.queries.rows, self.heads), DType::F32)?);
        let described = self.describe(pass, memo)?;
        launch!(pass.gpu, &kernel, grid, described).map(|()| memo[2].clone())
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        let (real, (kernel, grid)) = (pass.gpu.real, self.kernel(pass.gpu, true).expect("it fits"));
        let (dy, described) = (pass.in_type(&dy, real)?, self.describe(pass, memo)?);
        let room = |x: &Array| pass.gpu.dirty((x.rows, x.cols), real);
        let own_queries = (self.queries != self.memory).then(|| room(&memo[0])).transpose()?;
        let d_memory = room(&memo[1])?;
        let d_table = self.bias.map(|bias| pass.summed_gradient(bias)).transpose()?;
        let d_queries = own_queries.as_ref().unwrap_or(&d_memory);
        launch!(pass.gpu, &kernel, grid, described, &dy, d_queries, &d_memory, d_table.as_ref())?;
        pass.add_gradient(self.memory, d_memory)?;
        own_queries.map_or(Ok(()), |gradient| pass.add_gradient(self.queries, gradient))
    }
}
