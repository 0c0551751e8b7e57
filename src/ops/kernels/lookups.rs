//! Adding a table's entries to a matrix, by the sum of a row's code and a column's.

/// `matrix[row * stride + col] += table[row_codes[row] + col_codes[col]]`, with the codes' sum
/// wrapping round. `stride` is whole vectors, and anything may be added past the last column.
pub fn add_lookups(
    (matrix, stride): (&mut [f32], usize),
    [row_codes, col_codes]: [&[u8]; 2],
    table: &[f32; 256],
) {
    #[cfg(target_arch = "x86_64")]
    if super::simd::LEVEL.as_avx512().is_some() {
        // SAFETY: the processor has AVX-512.
        return unsafe { from_registers((matrix, stride), [row_codes, col_codes], table) };
    }
    for (row, row_code) in matrix.chunks_mut(stride).zip(row_codes) {
        for (value, col_code) in row.iter_mut().zip(col_codes) {
            *value += table[usize::from(col_code.wrapping_add(*row_code))];
        }
    }
}

/// The whole table fits in sixteen registers, and permutes are far quicker than a gather.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn from_registers(
    (matrix, stride): (&mut [f32], usize),
    [row_codes, col_codes]: [&[u8]; 2],
    table: &[f32; 256],
) {
    use std::arch::x86_64::*;

    use super::simd::{LANES, steps};

    // SAFETY: each of these lies within the table.
    let part = |at: usize| unsafe { _mm512_loadu_ps(table.as_ptr().add(at * LANES)) };
    for (at, codes) in steps(stride).zip(col_codes.chunks(LANES)) {
        let mut padded = [0u8; LANES];
        padded.iter_mut().zip(codes).for_each(|(padded, code)| *padded = *code);
        // SAFETY: the array has sixteen bytes.
        let codes = _mm512_cvtepu8_epi32(unsafe { _mm_loadu_si128(padded.as_ptr().cast()) });
        for (row, &row_code) in matrix.chunks_exact_mut(stride).zip(row_codes) {
            let index = _mm512_add_epi32(codes, _mm512_set1_epi32(row_code.into()));
            let has = |bit| _mm512_test_epi32_mask(index, _mm512_set1_epi32(bit));
            let of_32 = |first| _mm512_permutex2var_ps(part(first), index, part(first + 1));
            let of_64 = |first| _mm512_mask_blend_ps(has(32), of_32(first), of_32(first + 2));
            let of_128 = |first| _mm512_mask_blend_ps(has(64), of_64(first), of_64(first + 4));
            let found = _mm512_mask_blend_ps(has(128), of_128(0), of_128(8));
            let lanes = row[at..][..LANES].as_mut_ptr();
            // SAFETY: the slice above has sixteen floats.
            unsafe { _mm512_storeu_ps(lanes, _mm512_add_ps(_mm512_loadu_ps(lanes), found)) };
        }
    }
}
