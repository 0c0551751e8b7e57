//! Products of whole matrices.

use super::product::{Arithmetic, Factor, Product, Run};
use super::simd::LANES;
use super::{Format, Strided, Target, transpose};
use crate::ops::buffer::Buffer;

/// A row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    is_transposed: bool,
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(cols));
        Self { values, rows: values.len() / cols, cols, is_transposed: false }
    }

    pub fn t(self) -> Self {
        Self { rows: self.cols, cols: self.rows, is_transposed: !self.is_transposed, ..self }
    }
}

/// A right-hand factor in the order in which products read it: `[strip][slot][sixteen columns]`.
pub struct Packed {
    strips: Buffer,
    pub format: Format,
    pub(super) rows: usize,
    pub cols: usize,
}

impl Packed {
    pub fn new(b: Matrix, format: Format) -> Self {
        let slots = b.rows.div_ceil(format.per_slot()) * b.cols.next_multiple_of(LANES);
        let mut packed = Self { strips: Buffer::dirty(slots), format, rows: b.rows, cols: b.cols };
        packed.refill(b);
        packed
    }

    /// Like `new`, with no spare room, for what lives as long as the model.
    pub fn lasting(b: Matrix, format: Format) -> Self {
        let packed = Self::new(b, format);
        Self { strips: Buffer::lasting(&packed.strips), ..packed }
    }

    /// Takes new values for a matrix of the same shape.
    pub fn refill(&mut self, b: Matrix) {
        assert!((b.rows, b.cols) == (self.rows, self.cols));
        let (format, depth) = (self.format, self.depth());
        if b.is_transposed {
            let strips = self.strips.chunks_exact_mut(depth * LANES);
            for (strip, columns) in strips.zip(b.values.chunks(LANES * b.rows)) {
                with_slots(columns, b.rows, format, |slots| {
                    transpose(strip, Strided::rows(slots, depth), (columns.len() / b.rows, depth));
                });
            }
        } else {
            for (slot, rows) in b.values.chunks(format.per_slot() * b.cols).enumerate() {
                let rows = rows.split_at(b.cols).into();
                format.across(&mut self.strips[slot * LANES..], depth * LANES, rows);
            }
        }
    }

    /// The inner dimension, in slots.
    fn depth(&self) -> usize {
        self.rows.div_ceil(self.format.per_slot())
    }

    pub(super) fn factor(&self) -> Factor<'_> {
        Factor::strips(&self.strips, self.depth())
    }
}

/// Lends `values` as rows of slots.
fn with_slots(values: &[f32], cols: usize, format: Format, then: impl FnOnce(&[f32])) {
    let per_slot = format.per_slot();
    if per_slot == 1 {
        return then(values);
    }
    let mut slots = Buffer::dirty(values.len() / cols * cols.div_ceil(per_slot));
    // If no slot straddles two rows, the matrix is one long row.
    let cols = if cols.is_multiple_of(per_slot) { values.len() } else { cols };
    let rows = slots.chunks_exact_mut(cols.div_ceil(per_slot)).zip(values.chunks_exact(cols));
    rows.for_each(|(slots, row)| format.along(slots, row));
    then(&slots);
}

/// Writes `a * b`, with `a` rounded as `b` is.
pub fn multiply(target: Target, a: Matrix, b: &Packed) {
    assert_eq!(a.cols, b.rows);
    let (format, len) = (b.format, b.depth());
    let write = |left: Factor| {
        let runs: &[&[Run]] = &[&[Run { left: 0, right: 0, len }]];
        let arithmetic = Arithmetic::Float(format);
        Product { arithmetic, rows: a.rows, cols: b.cols, left, right: b.factor(), runs }
            .write(target);
    };
    if a.is_transposed {
        write(Packed::new(a.t(), format).factor());
    } else {
        with_slots(a.values, a.cols, format, |slots| write(Factor::strided(slots, len, 1)));
    }
}
