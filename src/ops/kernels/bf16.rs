//! AVX-512's instructions for bf16, which multiply the two halves of a slot and add both to a sum.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::Range;

use fearless_simd::Avx512;

use super::simd::*;
use super::tile::Job;

/// A backward pass reads what the forward pass wrote long ago, and has left the near caches.
const PREFETCH_FLOATS: usize = 1024;

/// The proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Unit(Avx512);

impl Unit {
    pub fn detect() -> Option<Self> {
        LEVEL.as_avx512().filter(|_| is_x86_feature_detected!("avx512bf16")).map(Self)
    }
}

/// Defines a function that may use bf16, and all that `fearless_simd` inlines for AVX-512.
macro_rules! with_bf16 {
    ($(#[$doc:meta])* fn $name:ident($simd:ident, $($argument:ident: $type:ty),*) $body:block) => {
        $(#[$doc])*
        #[inline]
        pub(super) fn $name(unit: Unit, $($argument: $type),*) {
            #[target_feature(enable = "avx512bf16,adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,\
                avx512f,avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,\
                bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,\
                vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
            fn enabled($simd: Avx512, $($argument: $type),*) $body
            // SAFETY: the unit proves that the processor has them.
            unsafe { enabled(unit.0, $($argument),*) }
        }
    };
}

with_bf16! {
    fn tiles(simd, job: &Job, cols: Range<usize>) {
        // SAFETY: both types are 64 bytes in which every pattern is valid.
        let halves = |slots: Lanes<Avx512>| unsafe { transmute::<__m512, __m512bh>(slots.into()) };
        job.tiles(simd, cols, |sum, left, right| {
            _mm512_dpbf16_ps(sum.into(), halves(left), halves(right)).simd_into(simd)
        });
    }
}

with_bf16! {
    /// Fills each slot with two neighbouring values.
    fn pair_neighbours(_simd, slots: &mut [f32], values: &[f32]) {
        for at in steps(slots.len()) {
            store(round(load(values, 2 * at), load(values, 2 * at + LANES)), &mut slots[at..]);
        }
    }
}

with_bf16! {
    /// Fills each slot with a value of either row. Each sixteen slots begin `step` after the last.
    fn pair_rows(_simd, slots: &mut [f32], step: usize, rows: [&[f32]; 2]) {
        const ORDER: [u16; 2 * LANES] = {
            let (mut order, mut at) = ([0; 2 * LANES], 0);
            while at < order.len() {
                order[at] = (at / 2 + at % 2 * LANES) as u16;
                at += 1;
            }
            order
        };
        // SAFETY: both types are 64 bytes in which every pattern is valid.
        let interleave = unsafe { transmute::<[u16; 2 * LANES], __m512i>(ORDER) };
        for at in steps(rows[0].len()) {
            let halves = round(load(rows[0], at), load(rows[1], at));
            store(_mm512_permutexvar_epi16(interleave, halves), &mut slots[at / LANES * step..]);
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
    prefetch(address.wrapping_add(PREFETCH_FLOATS));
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
