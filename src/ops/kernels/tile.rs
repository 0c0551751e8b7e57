//! A product, one tile of registers at a time.
//!
//! A tile's sums stay in registers only while every loop over them is small enough to unroll.

use std::ops::Range;

use super::product::{Arithmetic, GROUP, Product, Scales};
use super::simd::*;
use super::{Onto, Target};

/// A tile is at most this many of the processor's vectors wide.
pub(super) const TILE_VECTORS: usize = 3;

type Sums<S, const ROWS: usize, const VECTORS: usize> = [[<S as Simd>::f32s; VECTORS]; ROWS];
type Array<S> = <<S as Simd>::f32s as SimdBase<S>>::Array;

/// A product whose target has been checked, as pointers that several threads may hold.
pub(super) struct Job<'a> {
    product: &'a Product<'a>,
    values: *mut f32,
    stride: usize,
    scale: f32,
    bias: Option<*const f32>,
    onto: Option<*const f32>,
}

// SAFETY: threads take different columns, and the target is borrowed for as long as the job lives.
unsafe impl Sync for Job<'_> {}

impl<'a> Job<'a> {
    pub fn new(
        product: &'a Product<'a>,
        Target { values, stride, scale, bias, onto, .. }: Target<'a>,
    ) -> Self {
        let &Product { rows, cols, runs, .. } = product;
        assert!(rows > 0 && (1..=stride).contains(&cols) && runs.len().is_power_of_two());
        let len = (rows - 1) * stride + cols;
        let values = values[..len].as_mut_ptr();
        let onto = match onto {
            Onto::Nothing => None,
            Onto::Itself => Some(values.cast_const()),
            Onto::Other(other) => Some(other[..len].as_ptr()),
        };
        Self { product, values, stride, scale, bias: bias.map(|bias| bias[..cols].as_ptr()), onto }
    }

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
                // A last vector that is not whole is stored number by number, so it goes alone.
                left @ (2 | 3) if !(cols.end - col).is_multiple_of(len) => left - 1,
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

    /// Returns `ROWS`. Rows past the end repeat the last one, and are stored over it.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        accumulate: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
    ) -> usize {
        let (Product { rows, cols, arithmetic, .. }, len) = (self.product, S::f32s::LEN);
        let mut lines = [0; ROWS];
        for (at, line) in lines.iter_mut().enumerate().skip(1) {
            *line = at.min(rows - row - 1);
        }
        // The target is seldom in a near cache, and arrives while the sums are made.
        for matrix in [self.values.cast_const()].into_iter().chain(self.onto) {
            for (line, vector) in (0..ROWS * VECTORS).map(|at| (at / VECTORS, at % VECTORS)) {
                prefetch(matrix.wrapping_add((row + line) * self.stride + col + vector * len));
            }
        }
        let mut sums = self.sums::<S, ROWS, VECTORS>(simd, (row, col), lines, accumulate);
        if let Arithmetic::Int8(_, scales) = arithmetic {
            apply_scales(simd, &mut sums, scales, (row, col), lines);
        }
        if col + VECTORS * len <= *cols {
            self.store(simd, sums, (row, col), lines);
            return ROWS;
        }
        let mut scaled = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        for (scaled, sums) in scaled.iter_mut().zip(&sums) {
            for (scaled, sum) in scaled.iter_mut().zip(sums) {
                *scaled = *sum * self.scale;
            }
        }
        for (row, vectors) in (row..*rows).zip(&scaled) {
            for (first, vector) in (col..*cols).step_by(len).zip(vectors) {
                for (col, &number) in (first..*cols).zip(vector.as_slice()) {
                    self.store_one(row, col, number);
                }
            }
        }
        ROWS
    }

    #[inline(always)]
    fn sums<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        mut lefts: [usize; ROWS],
        accumulate: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
    ) -> Sums<S, ROWS, VECTORS> {
        let (Product { left, right, runs, .. }, len) = (self.product, S::f32s::LEN);
        let (first_left, first_right, mut rights) =
            (left.start(row), right.start(col), [0; VECTORS]);
        lefts.iter_mut().for_each(|line| *line *= left.outer[0]);
        for (vector, offset) in rights.iter_mut().enumerate().skip(1) {
            *offset = right.start(col + vector * len) - first_right;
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
        sums
    }

    /// For a tile whose columns all lie within the target.
    #[inline(always)]
    fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: Sums<S, ROWS, VECTORS>,
        (row, col): (usize, usize),
        lines: [usize; ROWS],
    ) {
        let (&Self { values, stride, scale, bias, onto, .. }, len) = (self, S::f32s::LEN);
        let place = |line: usize, vector: usize| (row + line) * stride + col + vector * len;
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
        // All of it is read before any is written, since it may be the target, and rows may repeat.
        if let Some(onto) = onto {
            for (sums, line) in sums.iter_mut().zip(lines) {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: `onto` is as large as the target.
                    *sum += unsafe { read::<S>(simd, onto.add(place(line, vector))) };
                }
            }
        }
        for (sums, line) in sums.iter().zip(lines) {
            for (vector, sum) in sums.iter().enumerate() {
                // SAFETY: the tile lies within the rows and columns of the target.
                unsafe { values.add(place(line, vector)).cast::<Array<S>>().write(sum.to_array()) };
            }
        }
    }

    #[inline(always)]
    fn store_one(&self, row: usize, col: usize, scaled: f32) {
        let place = row * self.stride + col;
        // SAFETY: the caller's row and column lie within the target, as they do in these.
        unsafe {
            let bias = self.bias.map_or(0.0, |bias| *bias.add(col));
            *self.values.add(place) =
                scaled + bias + self.onto.map_or(0.0, |onto| *onto.add(place));
        }
    }
}

/// Turns sums of whole numbers into what they stand for.
#[inline(always)]
fn apply_scales<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut Sums<S, ROWS, VECTORS>,
    scales: &Scales,
    (row, col): (usize, usize),
    lines: [usize; ROWS],
) {
    let (mut of_rows, len) = ([0.0; ROWS], S::f32s::LEN);
    of_rows.iter_mut().zip(lines).for_each(|(scale, line)| *scale = scales.rows[row + line]);
    let [of_cols, offsets] =
        [scales.cols, scales.offsets].map(|all| all[col..][..VECTORS * len].as_ptr());
    for (sums, of_row) in sums.iter_mut().zip(of_rows) {
        for (vector, sum) in sums.iter_mut().enumerate() {
            // SAFETY: both slices above have the tile's columns.
            let (of_cols, offsets) = unsafe {
                (read(simd, of_cols.add(vector * len)), read::<S>(simd, offsets.add(vector * len)))
            };
            *sum = (S::f32s::float_from(sum.bitcast::<S::i32s>()) - offsets) * (of_cols * of_row);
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
    S::f32s::load_array(simd, unsafe { at.cast::<Array<S>>().read() })
}
