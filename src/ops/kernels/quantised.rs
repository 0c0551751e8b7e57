//! Products in int8, for inference. Each row of either matrix has a scale of its own, so a
//! position's result does not depend on those beside it.

use super::product::{Arithmetic, Factor, Product, Run, Scales};
use super::simd::*;
use super::{Int8, Strided, Target, transpose};
use crate::ops::buffer::Buffer;

const PER_SLOT: usize = 4;
const LARGEST: f32 = 127.0;
/// The instruction takes its left factor without a sign, so this stands for zero.
const LEFT_ZERO: u8 = 128;

/// A weight, `[outputs, inputs]`, laid out as [`Packed`](super::Packed) lays out its transpose.
pub struct Quantised {
    unit: Int8,
    inputs: usize,
    outputs: usize,
    strips: Buffer,
    /// These two have an entry for each output, and fill their last vector.
    scales: Buffer,
    /// What [`LEFT_ZERO`] adds to a sum.
    offsets: Buffer,
}

impl Quantised {
    pub fn new(weight: &[f32], inputs: usize, unit: Int8) -> Self {
        let (outputs, depth) = (weight.len() / inputs, inputs.div_ceil(PER_SLOT));
        let (slots, own_scales) = quantise(weight, inputs, 0);
        let padded = outputs.next_multiple_of(LANES);
        let [mut strips, mut scales, mut offsets] =
            [padded * depth, padded, padded].map(Buffer::exact);
        scales[..outputs].copy_from_slice(&own_scales);
        for (offset, row) in offsets.iter_mut().zip(slots.chunks_exact(depth)) {
            let sum: i32 =
                bytemuck::cast_slice::<_, i8>(row).iter().map(|&byte| i32::from(byte)).sum();
            *offset = sum as f32 * f32::from(LEFT_ZERO);
        }
        for (strip, rows) in strips.chunks_exact_mut(depth * LANES).zip(slots.chunks(depth * LANES))
        {
            transpose(strip, Strided::rows(rows, depth), (rows.len() / depth, depth));
        }
        Self { unit, inputs, outputs, strips, scales, offsets }
    }

    /// Writes `x * weight^T`.
    pub fn multiply(&self, target: Target, x: &[f32]) {
        let ((slots, rows), len) =
            (quantise(x, self.inputs, LEFT_ZERO), self.inputs.div_ceil(PER_SLOT));
        let scales = Scales { rows: &rows, cols: &self.scales, offsets: &self.offsets };
        Product {
            arithmetic: Arithmetic::Int8(self.unit, scales),
            rows: rows.len(),
            cols: self.outputs,
            left: Factor::strided(&slots, len, 1),
            right: Factor::strips(&self.strips, len),
            runs: &[&[Run { left: 0, right: 0, len }]],
        }
        .write(target);
    }
}

/// Rows of slots, and what each row's bytes are to be multiplied by.
fn quantise(values: &[f32], cols: usize, zero: u8) -> (Buffer, Buffer) {
    // Adding this rounds to a whole number, and leaves it in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let (rows, stride) = (values.len() / cols, cols.next_multiple_of(PER_SLOT));
    let (mut slots, mut scales) = (Buffer::dirty(rows * stride / PER_SLOT), Buffer::dirty(rows));
    let (bytes, own_scales) = (bytemuck::cast_slice_mut::<_, u8>(&mut slots), &mut scales[..]);
    let shift = ROUNDER + f32::from(zero);
    vectorised!(simd => {
        for (row, scale) in values.chunks_exact(cols).zip(own_scales.iter_mut()) {
            let mut most = splat(simd, f32::MIN_POSITIVE * LARGEST);
            for at in steps(cols) {
                most = most.max(load(simd, &row[at..]).abs());
            }
            *scale = largest(most) / LARGEST;
        }
        for ((row, bytes), scale) in values.chunks_exact(cols).zip(bytes.chunks_exact_mut(stride)).zip(&*own_scales) {
            let inverse = scale.recip();
            let ((whole, rest), (whole_bytes, other_bytes)) = (row.as_chunks::<LANES>(), bytes.split_at_mut(cols / LANES * LANES));
            for (values, bytes) in whole.iter().zip(whole_bytes.as_chunks_mut::<LANES>().0) {
                let shifted = load(simd, values).mul_add(inverse, shift).to_array();
                bytes.iter_mut().zip(shifted).for_each(|(byte, value)| *byte = value.to_bits() as u8);
            }
            for (at, byte) in other_bytes.iter_mut().enumerate() {
                *byte = rest.get(at).map_or(zero, |value| (value * inverse + shift).to_bits() as u8);
            }
        }
    });
    (slots, scales)
}
