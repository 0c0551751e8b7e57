//! The one kernel behind every matrix product on a CPU, in f32, bf16 or int8.
//!
//! No library has bf16, keeps a weight packed between products, or reads a convolution's
//! neighbourhoods in place, and together those are most of a step.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::*;
use super::{Format, Int8, bf16, int8};

/// The rows of a tile lie within one group of this many.
pub(super) const GROUP: usize = 8;
/// A tile is at most this many of the processor's vectors wide.
const TILE_VECTORS: usize = 3;
/// Threads share a product in parts of this many columns, which are whole tiles on any processor.
const PART_COLS: usize = TILE_VECTORS * LANES;

/// Where a factor's slots are. A slot is one f32, or two bf16 or four bytes of the inner dimension.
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

#[derive(Clone, Copy)]
pub(super) enum Arithmetic<'a> {
    Float(Format),
    Int8(Int8, Scales<'a>),
}

/// A sum of whole numbers stands for `(sum - offsets[col]) * rows[row] * cols[col]`.
#[derive(Clone, Copy)]
pub(super) struct Scales<'a> {
    pub rows: &'a [f32],
    pub cols: &'a [f32],
    pub offsets: &'a [f32],
}

pub(super) struct Product<'a> {
    pub arithmetic: Arithmetic<'a>,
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
        let write = |cols: Range<usize>| match self.arithmetic {
            Arithmetic::Int8(unit, _) => int8::tiles(unit, job, cols),
            Arithmetic::Float(Format::Bf16(unit)) => bf16::tiles(unit, job, cols),
            Arithmetic::Float(Format::F32) => vectorised!(simd => job.tiles(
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
        let (first_left, first_right) = (left.start(row), right.start(col));
        let (mut lefts, mut rights) = ([0; ROWS], [0; VECTORS]);
        for (line, offset) in lefts.iter_mut().enumerate().skip(1) {
            *offset = line.min(rows - row - 1) * left.outer[0];
        }
        for (vector, offset) in rights.iter_mut().enumerate().skip(1) {
            *offset = right.start(col + vector * len) - first_right;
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
            let mut a = left.slots[first_left.wrapping_add_signed(run.left)..]
                [..=lefts[ROWS - 1] + (run.len - 1) * left.inner]
                .as_ptr();
            let mut b = right.slots[first_right + run.right..]
                [..rights[VECTORS - 1] + (run.len - 1) * right.inner + len]
                .as_ptr();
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
                (a, b) = (opaque(a.wrapping_add(left.inner)), opaque(b.wrapping_add(right.inner)));
            }
        }

        // The sums stay in registers only while every loop over them is small enough to unroll.
        if let Arithmetic::Int8(_, scales) = self.product.arithmetic {
            let mut of_rows = [0.0; ROWS];
            of_rows.iter_mut().zip(&scales.rows[row..]).for_each(|(own, scale)| *own = *scale);
            let [of_cols, offsets] =
                [scales.cols, scales.offsets].map(|all| all[col..][..VECTORS * len].as_ptr());
            for (sums, of_row) in sums.iter_mut().zip(of_rows) {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: both slices above have the tile's columns.
                    let (of_cols, offsets) = unsafe {
                        (
                            read(simd, of_cols.add(vector * len)),
                            read::<S>(simd, offsets.add(vector * len)),
                        )
                    };
                    *sum = (S::f32s::float_from(sum.bitcast::<S::i32s>()) - offsets)
                        * (of_cols * of_row);
                }
            }
        }
        if row + ROWS > *rows || col + VECTORS * len > *cols {
            let mut scaled = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
            for (scaled, sums) in scaled.iter_mut().zip(&sums) {
                for (scaled, sum) in scaled.iter_mut().zip(sums) {
                    *scaled = *sum * scale;
                }
            }
            self.store_ragged(simd, scaled.as_flattened(), VECTORS, (row, col));
            return ROWS;
        }
        let mut biases = [S::f32s::splat(simd, 0.0); VECTORS];
        if let Some(bias) = bias {
            for (vector, lanes) in biases.iter_mut().enumerate() {
                // SAFETY: the bias has the product's columns.
                *lanes = unsafe { read(simd, bias.add(col + vector * len)) };
            }
        }
        for sums in &mut sums {
            for (sum, bias) in sums.iter_mut().zip(biases) {
                *sum = sum.mul_add(scale, bias);
            }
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
                unsafe {
                    values
                        .add(place(line, vector))
                        .cast::<<S::f32s as SimdBase<S>>::Array>()
                        .write(sum.to_array())
                };
            }
        }
        ROWS
    }

    /// Stores the part of a scaled tile that lies within the target.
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
                let result = *sum + parts[0] + parts[1];
                // SAFETY: and within the target.
                copy_lanes(
                    unsafe { std::slice::from_raw_parts_mut(self.values.add(place), width) },
                    result.as_slice(),
                );
            }
        }
    }
}

/// The same address. Left to itself, the compiler keeps a pointer for every row and vector of a tile,
/// which are more than x86 has registers for.
#[inline(always)]
fn opaque(address: *const f32) -> *const f32 {
    #[cfg(target_arch = "x86_64")]
    let address = {
        let mut address = address;
        // SAFETY: there is no instruction.
        unsafe {
            std::arch::asm!("/* {0} */", inout(reg) address, options(pure, readonly, nostack, preserves_flags))
        };
        address
    };
    address
}

/// # Safety
/// A whole vector lies at the address.
#[inline(always)]
unsafe fn read<S: Simd>(simd: S, at: *const f32) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::load_array(simd, unsafe { at.cast::<<S::f32s as SimdBase<S>>::Array>().read() })
}

/// Copies as many as both have, in one instruction when that is a whole vector.
#[inline(always)]
fn copy_lanes(target: &mut [f32], source: &[f32]) {
    match (target.first_chunk_mut::<LANES>(), source.first_chunk()) {
        (Some(target), Some(source)) => *target = *source,
        _ => target.iter_mut().zip(source).for_each(|(target, source)| *target = *source),
    }
}
