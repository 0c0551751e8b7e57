//! The one kernel behind every matrix product on a CPU, in f32 or in bf16 with f32 sums.
//!
//! No library has bf16, keeps a weight packed between products, or reads a convolution's
//! neighbourhoods in place, and together those are most of a step.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::*;
use super::{Format, bf16};

/// The rows of a tile lie within one group of this many.
pub(super) const GROUP: usize = 8;
/// A tile is at most this many of the processor's vectors wide.
const TILE_VECTORS: usize = 3;
/// Threads share a product in parts of this many columns, which are whole tiles on any processor.
const PART_COLS: usize = TILE_VECTORS * LANES;

/// Where a factor's slots are. A slot is one f32, or two bf16 that lie along the inner dimension.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a> {
    pub slots: &'a [f32],
    /// The step to the next slot along the inner dimension.
    pub inner: usize,
    /// The steps of one, eight and sixteen along the other. A right factor's first two are 1 and 8.
    pub outer: [usize; 3],
}

impl<'a> Factor<'a> {
    pub fn strided(slots: &'a [f32], outer: usize, inner: usize) -> Self {
        Self { slots, inner, outer: [outer, GROUP * outer, LANES * outer] }
    }

    #[inline(always)]
    fn start(&self, at: usize) -> usize {
        let [one, eight, sixteen] = self.outer;
        at % GROUP * one + at / GROUP % 2 * eight + at / LANES * sixteen
    }
}

/// A stretch of the inner dimension: `len` slots, from an offset in each factor.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub left: isize,
    pub right: usize,
    pub len: usize,
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Nothing,
    /// What the result held before.
    Itself,
    /// A matrix that is laid out like the result.
    Other(&'a [f32]),
}

/// The result is `scale * product + bias + onto`.
pub struct Target<'a> {
    pub values: &'a mut [f32],
    pub stride: usize,
    pub scale: f32,
    pub bias: Option<&'a [f32]>,
    pub onto: Onto<'a>,
    /// Idle threads may take part, which changes no bit of the result.
    pub is_shared: bool,
}

impl<'a> Target<'a> {
    pub fn new(values: &'a mut [f32], stride: usize, onto: Onto<'a>) -> Self {
        Self { values, stride, scale: 1.0, bias: None, onto, is_shared: false }
    }
}

pub(super) struct Product<'a> {
    pub format: Format,
    pub rows: usize,
    pub cols: usize,
    pub left: Factor<'a>,
    /// It is read in whole vectors of sixteen, even past the last column.
    pub right: Factor<'a>,
    /// The groups of rows take these in turn. There are a power of two of them.
    pub runs: &'a [&'a [Run]],
}

/// A product whose target has been checked, as pointers that several threads may hold.
pub(super) struct Job<'a> {
    product: &'a Product<'a>,
    values: *mut f32,
    stride: usize,
    scale: f32,
    bias: Option<*const f32>,
    onto: Option<*const f32>,
}

// SAFETY: threads take different columns, and the target is borrowed until they are done.
unsafe impl Sync for Job<'_> {}

impl Product<'_> {
    pub fn write(&self, Target { values, stride, scale, bias, onto, is_shared }: Target) {
        let (rows, cols) = (self.rows, self.cols);
        assert!(rows > 0 && (1..=stride).contains(&cols) && self.runs.len().is_power_of_two());
        let len = (rows - 1) * stride + cols;
        let values = values[..len].as_mut_ptr();
        let onto = match onto {
            Onto::Nothing => None,
            Onto::Itself => Some(values.cast_const()),
            Onto::Other(other) => Some(other[..len].as_ptr()),
        };
        let bias = bias.map(|bias| bias[..cols].as_ptr());
        let job = &Job { product: self, values, stride, scale, bias, onto };
        let write = |cols: Range<usize>| match self.format {
            Format::Bf16(unit) => bf16::tiles(unit, job, cols),
            Format::F32 => vectorised!(simd => job.tiles(
                simd,
                cols,
                #[inline(always)]
                |sum, left, right| right.mul_add(left, sum),
            )),
        };
        if is_shared {
            let firsts = (0..cols).into_par_iter().step_by(PART_COLS);
            firsts.for_each(|first| write(first..cols.min(first + PART_COLS)));
        } else {
            write(0..cols);
        }
    }
}

impl Job<'_> {
    /// `accumulate` adds the product of a left slot, in every lane, and a vector of right slots.
    #[inline(always)]
    pub fn tiles<S: Simd>(
        &self,
        simd: S,
        cols: Range<usize>,
        accumulate: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy,
    ) {
        let (rows, len) = (self.product.rows, S::f32s::LEN);
        // With 32 registers a tile has a whole group of rows, and with 16 half of one.
        let is_tall = len == LANES || cfg!(target_arch = "aarch64");
        let mut col = cols.start;
        while col < cols.end {
            let vectors = match (cols.end - col).div_ceil(len) {
                // Two tiles of two are quicker than one of three and one of one.
                4 => 2,
                left => left.min(TILE_VECTORS),
            };
            let mut row = 0;
            while row < rows {
                let (at, add) = ((row, col), accumulate);
                row += match (is_tall && rows - row > GROUP / 2, vectors) {
                    (true, 3) => self.tile::<S, 8, 3>(simd, at, add),
                    (true, 2) => self.tile::<S, 8, 2>(simd, at, add),
                    (true, _) => self.tile::<S, 8, 1>(simd, at, add),
                    (false, 3) => self.tile::<S, 4, 3>(simd, at, add),
                    (false, 2) => self.tile::<S, 4, 2>(simd, at, add),
                    (false, _) => self.tile::<S, 4, 1>(simd, at, add),
                };
            }
            col += vectors * len;
        }
    }

    /// Returns `ROWS`. Rows past the end repeat the last one, and are not stored.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        accumulate: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
    ) -> usize {
        let (Product { rows, cols, left, right, runs, .. }, len) = (self.product, S::f32s::LEN);
        let (mut lefts, mut rights) = ([left.start(row); ROWS], [0; VECTORS]);
        for (line, start) in lefts.iter_mut().enumerate() {
            *start += line.min(rows - row - 1) * left.outer[0];
        }
        for (vector, start) in rights.iter_mut().enumerate() {
            *start = right.start(col + vector * len);
        }
        let &Self { values, stride, scale, bias, onto, .. } = self;
        let place = |line: usize, vector: usize| (row + line) * stride + col + vector * len;
        // The target is seldom in a near cache, and arrives while the sums are made.
        for matrix in [values.cast_const()].into_iter().chain(onto) {
            for (line, vector) in (0..ROWS * VECTORS).map(|at| (at / VECTORS, at % VECTORS)) {
                prefetch(matrix.wrapping_add(place(line, vector)));
            }
        }
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        for run in runs[(row / GROUP) & (runs.len() - 1)] {
            let last_left = lefts[ROWS - 1] + (run.len - 1) * left.inner;
            let last_right = rights[VECTORS - 1] + (run.len - 1) * right.inner + run.right;
            assert!(lefts[0].checked_add_signed(run.left).is_some());
            assert!(last_left.wrapping_add_signed(run.left) < left.slots.len());
            assert!(last_right + len <= right.slots.len());
            let mut a = left.slots.as_ptr().wrapping_offset(run.left);
            let mut b = right.slots.as_ptr().wrapping_add(run.right);
            for _ in 0..run.len {
                let mut vectors = [S::f32s::splat(simd, 0.0); VECTORS];
                for (vector, start) in vectors.iter_mut().zip(rights) {
                    // SAFETY: the last vector of the run was checked.
                    *vector = unsafe { read(simd, b.wrapping_add(start)) };
                }
                for (sums, start) in sums.iter_mut().zip(lefts) {
                    // SAFETY: it lies between the first and last slots, which were checked.
                    let slot = S::f32s::splat(simd, unsafe { *a.wrapping_add(start) });
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = accumulate(*sum, slot, vector);
                    }
                }
                (a, b) = (a.wrapping_add(left.inner), b.wrapping_add(right.inner));
            }
        }

        if row + ROWS > *rows || col + VECTORS * len > *cols {
            // A copy, so that the sums above can stay in registers.
            let ragged = sums;
            self.store_ragged(simd, ragged.as_flattened(), VECTORS, (row, col));
            return ROWS;
        }
        for vector in 0..VECTORS {
            let col = col + vector * len;
            let mut offset = S::f32s::splat(simd, 0.0);
            if let Some(bias) = bias {
                // SAFETY: the bias has the product's columns.
                offset = unsafe { read(simd, bias.add(col)) };
            }
            sums.iter_mut().for_each(
                #[inline(always)]
                |sums| sums[vector] = sums[vector].mul_add(scale, offset),
            );
        }
        if let Some(onto) = onto {
            for (line, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: `onto` is as large as the target.
                    *sum += unsafe { read::<S>(simd, onto.add(place(line, vector))) };
                }
            }
        }
        for (line, sums) in sums.iter().enumerate() {
            for (vector, sum) in sums.iter().enumerate() {
                // SAFETY: the tile lies within the rows and columns of the target.
                let out =
                    unsafe { std::slice::from_raw_parts_mut(values.add(place(line, vector)), len) };
                sum.store_slice(out);
            }
        }
        ROWS
    }

    /// Stores the part of a tile that lies within the target, rounded as a whole tile is.
    #[inline(always)]
    fn store_ragged<S: Simd>(
        &self,
        simd: S,
        sums: &[S::f32s],
        vectors: usize,
        (first_row, first_col): (usize, usize),
    ) {
        let (Product { rows, cols, .. }, len) = (self.product, S::f32s::LEN);
        for (row, sums) in (first_row..*rows).zip(sums.chunks_exact(vectors)) {
            for (col, sum) in (first_col..*cols).step_by(len).zip(sums) {
                let (width, place) = (len.min(cols - col), row * self.stride + col);
                let mut parts = [S::f32s::splat(simd, 0.0); 2];
                for (part, (source, at)) in
                    parts.iter_mut().zip([(self.bias, col), (self.onto, place)])
                {
                    if let Some(source) = source {
                        // SAFETY: these columns lie within the bias, or within `onto`.
                        copy_lanes(part.as_mut_slice(), unsafe {
                            std::slice::from_raw_parts(source.add(at), width)
                        });
                    }
                }
                let result = sum.mul_add(self.scale, parts[0]) + parts[1];
                // SAFETY: and within the target.
                copy_lanes(
                    unsafe { std::slice::from_raw_parts_mut(self.values.add(place), width) },
                    result.as_slice(),
                );
            }
        }
    }
}

/// # Safety
/// A whole vector lies at the address.
#[inline(always)]
unsafe fn read<S: Simd>(simd: S, at: *const f32) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::from_slice(simd, unsafe { std::slice::from_raw_parts(at, S::f32s::LEN) })
}

/// Copies as many as both have, in one instruction when that is a whole vector.
#[inline(always)]
fn copy_lanes(target: &mut [f32], source: &[f32]) {
    match (target.first_chunk_mut::<LANES>(), source.first_chunk()) {
        (Some(target), Some(source)) => *target = *source,
        _ => target.iter_mut().zip(source).for_each(|(target, source)| *target = *source),
    }
}
