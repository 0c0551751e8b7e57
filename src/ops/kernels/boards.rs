//! Convolution as a product that reads each square's neighbourhood where it lies.
//!
//! Ranks get empty squares at both ends. The squares that a kernel covers in one rank are then one
//! run of the inner dimension, and ranks beyond the edge are simply left out.

use super::product::{Arithmetic, Factor, GROUP, Product, Run};
use super::simd::LANES;
use super::{Format, Onto, Packed, Target};
use crate::ops::buffer::Buffer;

/// A rank is one group of a product's rows.
pub const SIDE: usize = GROUP;
pub const SQUARES: usize = SIDE * SIDE;

/// `[boards * SQUARES, channels]`, rank by rank.
#[derive(Clone, Copy)]
pub struct Boards<'a> {
    pub values: &'a [f32],
    pub channels: usize,
}

impl Boards<'_> {
    /// The format itself, unless its slots would straddle two squares.
    pub fn suits(&self, format: Format) -> bool {
        self.channels.is_multiple_of(format.per_slot())
    }

    /// Each rank as slots, `per_square` to a square, between `reach` empty squares on either side.
    /// `fill` is given the place of a rank's own squares, and the rank's number.
    fn padded(
        ranks: usize,
        per_square: usize,
        reach: usize,
        fill: impl Fn(&mut [f32], usize),
    ) -> Buffer {
        let (margin, own) = (reach * per_square, SIDE * per_square);
        // Neighbouring ranks share a margin, and a whole vector can be read from the last slot.
        let mut slots = Buffer::dirty(margin + ranks * (own + margin) + LANES);
        slots[..margin].fill(0.0);
        slots[margin + ranks * (own + margin)..].fill(0.0);
        for (rank, slots) in slots[margin..].chunks_exact_mut(own + margin).take(ranks).enumerate()
        {
            fill(&mut slots[..own], rank);
            slots[own..].fill(0.0);
        }
        slots
    }

    fn rank(&self, rank: usize) -> &[f32] {
        let len = SIDE * self.channels;
        self.values.get(rank * len..(rank + 1) * len).unwrap_or(&self.values[..0])
    }

    fn ranks(&self) -> usize {
        self.values.len() / (SIDE * self.channels)
    }

    /// Writes the convolution with `kernel`, which is `[kernel rank * kernel file * channels, outputs]`.
    pub fn convolve(self, target: Target, kernel: &Packed) {
        let (format, size) = (kernel.format, (kernel.rows / self.channels).isqrt());
        assert!(self.suits(format));
        let (per_square, reach) = (self.channels / format.per_slot(), size / 2);
        let slots = Self::padded(self.ranks(), per_square, reach, |slots, rank| {
            format.along(slots, self.rank(rank));
        });
        let (per_rank, len) = ((SIDE + reach) * per_square, size * per_square);
        let run = |kernel_rank: usize| Run {
            left: (kernel_rank as isize - reach as isize) * per_rank as isize,
            right: kernel_rank * len * LANES,
            len,
        };
        let all: Vec<Run> = (0..size).map(run).collect();
        let on_board =
            |rank: usize| &all[reach.saturating_sub(rank)..size.min(SIDE + reach - rank)];
        Product {
            arithmetic: Arithmetic::Float(format),
            rows: self.ranks() * SIDE,
            cols: kernel.cols,
            left: Factor { slots: &slots, inner: 1, outer: [per_square, per_rank, 2 * per_rank] },
            right: kernel.factor(),
            runs: &std::array::from_fn::<_, SIDE, _>(on_board),
        }
        .write(target);
    }

    /// Adds to `[outputs, kernel rank * kernel file * channels]` the kernel's gradient, given that of
    /// the convolution's result.
    pub fn add_kernel_gradient(self, d_kernel: &mut [f32], dy: Boards, format: Format) {
        let (stride, channels) = (d_kernel.len() / dy.channels, self.channels);
        let size = (stride / channels).isqrt();
        let reach = size / 2;
        // The inner dimension is the squares. A slot of two holds the same square of two boards.
        let ranks = (self.ranks() / SIDE).div_ceil(format.per_slot()) * SIDE;
        let pad = |boards: Boards, reach| {
            Self::padded(ranks, boards.channels, reach, |slots, rank| {
                format.across(slots, LANES, [boards.rank(rank), boards.rank(ranks + rank)]);
            })
        };
        let (x_slots, dy_slots) = (pad(self, reach), pad(dy, 0));
        // Boards are taken a few at a time, which the nearest cache holds for every tile.
        for first in (0..ranks).step_by(RANKS_AT_ONCE) {
            for kernel_rank in 0..size {
                let on_board =
                    |rank: &usize| (reach..SIDE + reach).contains(&(rank % SIDE + kernel_rank));
                let run = |rank: usize| Run {
                    left: (rank * SIDE * dy.channels) as isize,
                    right: (rank + kernel_rank - reach) * (SIDE + reach) * channels,
                    len: SIDE,
                };
                let runs: Vec<Run> =
                    (first..ranks.min(first + RANKS_AT_ONCE)).filter(on_board).map(run).collect();
                let d_kernel = &mut d_kernel[kernel_rank * size * channels..];
                Product {
                    arithmetic: Arithmetic::Float(format),
                    rows: dy.channels,
                    cols: size * channels,
                    left: Factor::strided(&dy_slots, 1, dy.channels),
                    right: Factor::strided(&x_slots, 1, channels),
                    runs: &[&runs],
                }
                .write(Target::new(d_kernel, stride, Onto::Itself));
            }
        }
    }
}

const RANKS_AT_ONCE: usize = 8 * SIDE;
