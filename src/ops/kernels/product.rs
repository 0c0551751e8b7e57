//! The one kernel behind every matrix product on a CPU, in f32, bf16 or int8.
//!
//! No library has bf16, keeps a weight packed between products, or reads a convolution's
//! neighbourhoods in place, and together those are most of a step.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::*;
use super::tile::{Job, TILE_VECTORS};
use super::{Format, Int8, bf16, int8};

/// The rows of a tile lie within one group of this many.
pub(super) const GROUP: usize = 8;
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

    /// For `[strip][slot][sixteen columns]`, with `depth` slots in a strip.
    pub fn strips(slots: &'a [f32], depth: usize) -> Self {
        Self { slots, inner: LANES, outer: [1, GROUP, depth * LANES] }
    }

    #[inline(always)]
    pub fn start(&self, at: usize) -> usize {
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

impl Product<'_> {
    pub fn write(&self, target: Target) {
        let (cols, is_shared) = (self.cols, target.is_shared);
        let job = &Job::new(self, target);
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
