//! The type in which a product's factors are held, and how numbers are put into its slots.

use super::bf16;
use super::simd::*;

#[derive(Clone, Copy)]
pub enum Format {
    F32,
    Bf16(bf16::Unit),
}

impl Format {
    /// bf16, if the processor has it.
    pub fn bf16() -> Option<Self> {
        bf16::Unit::detect().map(Self::Bf16)
    }

    /// How many numbers a slot holds.
    pub(super) fn per_slot(self) -> usize {
        if matches!(self, Self::F32) { 1 } else { 2 }
    }

    /// For an inner dimension that runs along `values`.
    pub(super) fn along(self, slots: &mut [f32], values: &[f32]) {
        match self {
            Self::F32 => slots.copy_from_slice(values),
            Self::Bf16(unit) => bf16::pair_neighbours(unit, slots, values),
        }
    }

    /// For an inner dimension that runs across rows: one in f32, and two in bf16, where an empty one
    /// is zeros. Each sixteen slots begin `step` after the last, and the last are filled with zeros.
    pub(super) fn across(self, slots: &mut [f32], step: usize, rows: [&[f32]; 2]) {
        match self {
            Self::F32 => vectorised!(simd => for at in steps(rows[0].len()) {
                store(load(simd, &rows[0][at..]), &mut slots[at / LANES * step..]);
            }),
            Self::Bf16(unit) => bf16::pair_rows(unit, slots, step, rows),
        }
    }
}
