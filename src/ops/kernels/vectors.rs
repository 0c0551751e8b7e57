//! Arithmetic on whole slices.

use super::simd::*;

/// `sum += values`
pub fn add(sum: &mut [f32], values: &[f32]) {
    add_scaled(sum, values, 1.0);
}

/// `sum += scale * values`
pub fn add_scaled(sum: &mut [f32], values: &[f32], scale: f32) {
    assert_eq!(sum.len(), values.len());
    vectorised!(_ => sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += scale * value));
}

/// Adds every row of a matrix to `sum`.
pub fn add_rows(sum: &mut [f32], matrix: &[f32]) {
    let width = sum.len();
    // A few rows at a time, so that the sums stay in registers and the matrix is read in order.
    vectorised!(simd => for rows in matrix.chunks(LANES * width) {
        for at in steps(width) {
            let mut lanes = load(simd, &sum[at..]);
            for row in rows.chunks_exact(width) {
                lanes += load(simd, &row[at..]);
            }
            store(lanes, &mut sum[at..]);
        }
    });
}

pub fn sum_of_squares(values: &[f32]) -> f64 {
    // Summed in blocks, so that a large parameter loses nothing to rounding.
    let block_sum = |block: &[f32]| f64::from(vectorised!(simd => dot(simd, block, block)));
    values.chunks(4096).map(block_sum).sum()
}

/// Turns logits into probabilities, and returns the logarithm of their normaliser.
pub fn softmax(logits: &mut [f32]) -> f32 {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    // `exp` clamps its input, which would hide a logit that is not a number.
    let poison = if logits.iter().any(|logit| logit.is_nan()) { f32::NAN } else { 0.0 };
    vectorised!(simd => {
        let mut total = splat(simd, 0.0);
        for at in steps(logits.len()) {
            store(exp(simd, load(simd, &logits[at..]) - largest), &mut logits[at..]);
            total += load(simd, &logits[at..]);
        }
        let total = sum(total) + poison;
        logits.iter_mut().for_each(|weight| *weight /= total);
        largest + total.ln()
    })
}
