//! Products and transposes of the tiny matrices inside attention, where a library's packing would
//! cost more than the arithmetic.

use super::simd::*;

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
    c: (&mut [f32], usize),
    a: Strided,
    b: Strided,
    (m, k, n): (usize, usize, usize),
    scale: f32,
) {
    assert!(m > 0 && k > 0 && n > 0 && b.col_stride == 1 && a.holds(m, k) && b.holds(k, n));
    vectorised!(simd => product(simd, c, a, b, (m, k, n), scale));
}

#[inline(always)]
fn product<S: Simd>(
    simd: S,
    (c, c_stride): (&mut [f32], usize),
    a: Strided,
    b: Strided,
    (m, k, n): (usize, usize, usize),
    scale: f32,
) {
    for col in steps(n) {
        let b = Strided { values: &b.values[col..], ..b };
        let c = (&mut c[col..], c_stride);
        // As many rows at once as the registers hold.
        match (n - col >= LANES, S::f32s::LEN >= LANES) {
            (true, true) => strip::<S, 8>(simd, c, a, b, (m, k, LANES), scale),
            (true, false) => strip::<S, 4>(simd, c, a, b, (m, k, LANES), scale),
            (false, _) => strip::<S, 4>(simd, c, a, b, (m, k, n - col), scale),
        }
    }
}

/// One vector's width of the product.
#[inline(always)]
fn strip<S: Simd, const ROWS: usize>(
    simd: S,
    (c, c_stride): (&mut [f32], usize),
    a: Strided,
    b: Strided,
    (m, k, width): (usize, usize, usize),
    scale: f32,
) {
    for first in (0..m).step_by(ROWS) {
        // Rows past the end repeat the last one, which needs no second loop.
        let rows: [usize; ROWS] = std::array::from_fn(|row| (first + row).min(m - 1));
        let mut sums = [splat(simd, 0.0); ROWS];
        for inner in 0..k {
            let start = inner * b.row_stride;
            // SAFETY: `small_product` checked that `b` holds `k` rows of these columns.
            let right = load(simd, unsafe { b.values.get_unchecked(start..start + width) });
            for row in 0..ROWS {
                let at = rows[row] * a.row_stride + inner * a.col_stride;
                // SAFETY: `small_product` checked that `a` holds `m` rows and `k` columns.
                sums[row] = right.mul_add(unsafe { *a.values.get_unchecked(at) }, sums[row]);
            }
        }
        for row in 0..ROWS {
            store(sums[row] * scale, &mut c[rows[row] * c_stride..][..width]);
        }
    }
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
