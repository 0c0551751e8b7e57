//! Matrix products in bf16 with f32 sums, on AVX-512, for which no Rust library has a kernel.
//!
//! The instruction multiplies pairs of bf16 numbers that are neighbours along the inner dimension.
//! Each pair fills the 32 bits of one `f32` slot in the buffers here.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::simd::{LANES, LEVEL};
use super::{Matrix, Strided, transpose};
use crate::ops::buffer::Buffer;

/// The columns of one panel: four vectors.
const PANEL: usize = 4 * LANES;
const PREFETCH_FLOATS: usize = 1024;

pub fn has_bf16() -> bool {
    LEVEL.as_avx512().is_some() && is_x86_feature_detected!("avx512bf16")
}

/// A right-hand factor as `[panel][pair of rows][PANEL]`. One exists only where [`has_bf16`].
pub struct Prepared {
    panels: Buffer,
    rows: usize,
    cols: usize,
}

impl Prepared {
    /// `None` where the processor or the shape rules the kernel out.
    pub fn new(b: Matrix) -> Option<Self> {
        let suits = b.cols.is_multiple_of(LANES) && (!b.is_transposed || b.rows.is_multiple_of(2));
        if !suits || !has_bf16() {
            return None;
        }
        // SAFETY: the processor has the instructions.
        let panels = unsafe {
            if b.is_transposed { transposed_panels(b) } else { pair_rows(b.values, b.cols) }
        };
        Some(Self { panels, rows: b.rows, cols: b.cols })
    }

    pub(super) fn multiply(&self, c: &mut [f32], a: Matrix, adds: bool) {
        assert!(a.cols == self.rows && c.len() == a.rows * self.cols);
        let pairs = self.rows.div_ceil(2);
        // SAFETY: `self` proves that the processor has the instructions. Each left factor holds
        // `pairs` slots, `STEP` apart, from the start that its closure gives for a row of `c`.
        unsafe {
            if a.is_transposed {
                let start = |row| row / PANEL * pairs * PANEL + row % PANEL;
                self.multiply_pairs::<PANEL>(c, &pair_rows(a.values, a.rows), start, adds);
            } else {
                self.multiply_pairs::<1>(
                    c,
                    &pair_columns(a.values, a.cols),
                    |row| row * pairs,
                    adds,
                );
            }
        }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    unsafe fn multiply_pairs<const STEP: usize>(
        &self,
        c: &mut [f32],
        a: &[f32],
        start: impl Fn(usize) -> usize,
        adds: bool,
    ) {
        let panels = self.panels.chunks_exact(self.rows.div_ceil(2) * PANEL);
        for (panel, col) in panels.zip((0..self.cols).step_by(PANEL)) {
            let c = (&mut *c, self.cols, col);
            // SAFETY: the caller's promise, and the vectors end within the columns of `c`.
            unsafe {
                match (self.cols - col) / LANES {
                    1 => multiply_panel::<8, 1, STEP>(c, a, &start, panel, adds),
                    2 => multiply_panel::<8, 2, STEP>(c, a, &start, panel, adds),
                    3 => multiply_panel::<8, 3, STEP>(c, a, &start, panel, adds),
                    _ => multiply_panel::<6, 4, STEP>(c, a, &start, panel, adds),
                }
            }
        }
    }
}

/// # Safety
/// `a` holds a slot for each pair of the panel, `STEP` apart, from `start(row)` for every row of
/// `c`, and `VECTORS` vectors fit in a row of `c` from `col`.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
#[inline(never)]
unsafe fn multiply_panel<const ROWS: usize, const VECTORS: usize, const STEP: usize>(
    (c, cols, col): (&mut [f32], usize, usize),
    a: &[f32],
    start: &impl Fn(usize) -> usize,
    panel: &[f32],
    adds: bool,
) {
    let rows = c.len() / cols;
    for first in (0..rows).step_by(ROWS) {
        // SAFETY: the caller's promises. Rows past the end repeat the last one and are not stored.
        unsafe {
            let left: [*const f32; ROWS] =
                std::array::from_fn(|row| a.as_ptr().add(start((first + row).min(rows - 1))));
            let mut sums = [[_mm512_setzero_ps(); VECTORS]; ROWS];
            for pair in 0..panel.len() / PANEL {
                let mut right = [_mm512_setzero_ps(); VECTORS];
                for (vector, right) in right.iter_mut().enumerate() {
                    *right = _mm512_loadu_ps(panel.as_ptr().add(pair * PANEL + vector * LANES));
                }
                for (sums, left) in sums.iter_mut().zip(left) {
                    let left = _mm512_set1_epi32(left.add(pair * STEP).cast::<i32>().read());
                    let left = transmute::<__m512i, __m512bh>(left);
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = _mm512_dpbf16_ps(*sum, left, transmute::<__m512, __m512bh>(right));
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                if first + row < rows {
                    for (vector, sum) in sums.into_iter().enumerate() {
                        let out = c.as_mut_ptr().add((first + row) * cols + col + vector * LANES);
                        let sum = if adds { _mm512_add_ps(sum, _mm512_loadu_ps(out)) } else { sum };
                        _mm512_storeu_ps(out, sum);
                    }
                }
            }
        }
    }
}

#[inline]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as __mmask16
}

/// Up to sixteen values from `at`, with zeros past the end.
#[target_feature(enable = "avx512f")]
#[inline]
fn load(values: &[f32], at: usize) -> __m512 {
    let mask = first_lanes(values.len().saturating_sub(at));
    let address = values.as_ptr().wrapping_add(at);
    // A backward pass reads what the forward pass wrote long ago, and has left the near caches.
    _mm_prefetch::<_MM_HINT_T0>(address.wrapping_add(PREFETCH_FLOATS).cast());
    // SAFETY: the mask leaves out every lane past the end of the slice.
    unsafe { _mm512_maskz_loadu_ps(mask, address) }
}

/// Rounds 32 values to bf16: `low`, then `high`.
#[target_feature(enable = "avx512f,avx512bf16")]
#[inline]
fn round(low: __m512, high: __m512) -> __m512i {
    // SAFETY: both types are 64 bytes in which every pattern is valid.
    unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high, low)) }
}

#[target_feature(enable = "avx512f")]
#[inline]
fn store(pairs: __m512i, slots: &mut [f32]) {
    // SAFETY: the mask leaves out every lane past the end of the slice.
    unsafe { _mm512_mask_storeu_epi32(slots.as_mut_ptr().cast(), first_lanes(slots.len()), pairs) }
}

/// `[rows, cols]` to `[rows, pairs of columns]`.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
fn pair_columns(values: &[f32], cols: usize) -> Buffer {
    let mut paired = Buffer::dirty(values.len() / cols * cols.div_ceil(2));
    // With an even width no pair straddles two rows, so the matrix is one long row.
    let cols = if cols.is_multiple_of(2) { values.len() } else { cols };
    for (row, slots) in values.chunks_exact(cols).zip(paired.chunks_exact_mut(cols.div_ceil(2))) {
        for (at, slots) in (0..cols).step_by(2 * LANES).zip(slots.chunks_mut(LANES)) {
            store(round(load(row, at), load(row, at + LANES)), slots);
        }
    }
    paired
}

/// `[rows, cols]` to `[panel][pair of rows][PANEL]`. An odd last row is paired with zeros.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
fn pair_rows(values: &[f32], cols: usize) -> Buffer {
    let order: [u16; 2 * LANES] = std::array::from_fn(|at| (at / 2 + at % 2 * LANES) as u16);
    // SAFETY: both types are 64 bytes in which every pattern is valid.
    let interleave = unsafe { transmute::<[u16; 2 * LANES], __m512i>(order) };
    let pairs = (values.len() / cols).div_ceil(2);
    let mut panels = Buffer::dirty(cols.div_ceil(PANEL) * pairs * PANEL);
    let slots = &mut panels[..];
    for (pair, rows) in values.chunks(2 * cols).enumerate() {
        let (even, odd) = rows.split_at(cols);
        for col in super::simd::steps(cols) {
            let paired =
                _mm512_permutexvar_epi16(interleave, round(load(even, col), load(odd, col)));
            store(
                paired,
                &mut slots[(col / PANEL * pairs + pair) * PANEL + col % PANEL..][..LANES],
            );
        }
    }
    panels
}

/// What [`pair_rows`] gives, for a factor that is stored as its transpose.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
fn transposed_panels(b: Matrix) -> Buffer {
    let pairs = b.rows / 2;
    let mut paired = Buffer::zeros(b.cols.next_multiple_of(PANEL) * pairs);
    paired[..b.cols * pairs].copy_from_slice(&pair_columns(b.values, b.rows));
    let mut panels = Buffer::dirty(paired.len());
    for (panel, block) in panels.chunks_exact_mut(pairs * PANEL).zip(paired.chunks(pairs * PANEL)) {
        transpose(panel, Strided::rows(block, pairs), (PANEL, pairs));
    }
    panels
}
