//! Products and transposes of the tiny matrices inside attention, where packing would cost more
//! than the arithmetic.

use super::product::{Arithmetic, Factor, Product, Run};
use super::simd::*;
use super::{Format, Onto, Target};
use crate::ops::buffer::Buffer;

/// A matrix whose element `(row, col)` is `values[row * row_stride + col * col_stride]`.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    values: &'a [f32],
    row_stride: usize,
    col_stride: usize,
}

impl<'a> Strided<'a> {
    pub fn rows(values: &'a [f32], row_stride: usize) -> Self {
        Self { values, row_stride, col_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { values: self.values, row_stride: self.col_stride, col_stride: self.row_stride }
    }

    fn holds(self, rows: usize, cols: usize) -> bool {
        (rows - 1) * self.row_stride + (cols - 1) * self.col_stride < self.values.len()
    }
}

/// `c[m, n] = scale * a[m, k] * b[k, n]`, where the rows of `b` and `c` are contiguous.
pub fn small_product(
    (c, c_stride): (&mut [f32], usize),
    a: Strided,
    b: Strided,
    (m, k, n): (usize, usize, usize),
    scale: f32,
) {
    assert!(b.col_stride == 1);
    // The kernel reads whole vectors, for which the last rows of a buffer may have no room.
    let roomy = (!b.holds(k, n.next_multiple_of(LANES))).then(|| {
        let len = (k - 1) * b.row_stride + n;
        let mut roomy = Buffer::zeros(len + LANES);
        roomy[..len].copy_from_slice(&b.values[..len]);
        roomy
    });
    Product {
        arithmetic: Arithmetic::Float(Format::F32),
        rows: m,
        cols: n,
        left: Factor::strided(a.values, a.row_stride, a.col_stride),
        right: Factor::strided(roomy.as_deref().unwrap_or(b.values), 1, b.row_stride),
        runs: &[&[Run { left: 0, right: 0, len: k }]],
    }
    .write(Target { scale, ..Target::new(c, c_stride, Onto::Nothing) });
}

/// Writes `source[rows, cols]` as `target[cols, rows rounded up to sixteen]`. The padding repeats
/// the last row.
pub fn transpose(target: &mut [f32], source: Strided, (rows, cols): (usize, usize)) {
    let stride = rows.next_multiple_of(LANES);
    assert!(source.col_stride == 1 && source.holds(rows, cols) && cols * stride <= target.len());
    let start = |row: usize| row.min(rows - 1) * source.row_stride;
    let whole_cols = cols / LANES * LANES;
    vectorised!(simd => for row in steps(rows) {
        for col in steps(whole_cols) {
            let mut tile = [splat(simd, 0.0); LANES];
            for (line, lanes) in tile.iter_mut().enumerate() {
                let at = start(row + line) + col;
                // SAFETY: `source` holds `rows` rows of `cols`, as checked above.
                *lanes = load(simd, unsafe { source.values.get_unchecked(at..at + LANES) });
            }
            // Four perfect shuffles of sixteen lines are a transpose.
            for (line, lanes) in shuffle(shuffle(shuffle(shuffle(tile)))).iter().enumerate() {
                let at = (col + line) * stride + row;
                // SAFETY: `target` holds `cols` rows of `stride`, as checked above.
                store(*lanes, unsafe { target.get_unchecked_mut(at..at + LANES) });
            }
        }
    });
    for col in whole_cols..cols {
        (0..stride).for_each(|row| target[col * stride + row] = source.values[start(row) + col]);
    }
}

#[inline(always)]
fn shuffle<S: Simd>(tile: [Lanes<S>; LANES]) -> [Lanes<S>; LANES] {
    let mut shuffled = tile;
    for line in 0..LANES / 2 {
        (shuffled[2 * line], shuffled[2 * line + 1]) =
            tile[line].interleave(tile[line + LANES / 2]);
    }
    shuffled
}
