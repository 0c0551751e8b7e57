//! VNNI, in AVX-512 or beside AVX2, which multiplies the four bytes of a slot and adds all to a sum.

use std::arch::x86_64::*;
use std::ops::Range;

use fearless_simd::{Avx2, Avx512, f32x8};

use super::simd::*;
use super::tile::Job;

/// The proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Int8(Width);

#[derive(Clone, Copy)]
enum Width {
    Wide(Avx512),
    Narrow(Avx2),
}

impl Int8 {
    pub fn detect() -> Option<Self> {
        let is_allowed = forced_instructions().as_deref() != Some("avx2");
        let narrow = LEVEL.as_avx2().filter(|_| is_allowed && is_x86_feature_detected!("avxvnni"));
        LEVEL.as_avx512().map(Width::Wide).or(narrow.map(Width::Narrow)).map(Self)
    }
}

pub(super) fn tiles(Int8(width): Int8, job: &Job, cols: Range<usize>) {
    match width {
        Width::Wide(simd) => simd.vectorize(
            #[inline(always)]
            || {
                job.tiles(
                    simd,
                    cols,
                    #[inline(always)]
                    |sum, left, right| {
                        // SAFETY: the token's AVX-512 includes VNNI.
                        unsafe {
                            let [sum, left, right] = [
                                _mm512_castps_si512(sum.into()),
                                _mm512_castps_si512(left.into()),
                                _mm512_castps_si512(right.into()),
                            ];
                            _mm512_castsi512_ps(_mm512_dpbusd_epi32(sum, left, right))
                                .simd_into(simd)
                        }
                    },
                )
            },
        ),
        // SAFETY: `detect` has found the instructions.
        Width::Narrow(simd) => unsafe { narrow_tiles(simd, job, cols) },
    }
}

#[target_feature(
    enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave"
)]
fn narrow_tiles(simd: Avx2, job: &Job, cols: Range<usize>) {
    let whole = |slots: f32x8<Avx2>| _mm256_castps_si256(slots.into());
    job.tiles(simd, cols, |sum, left, right| {
        _mm256_castsi256_ps(_mm256_dpbusd_avx_epi32(whole(sum), whole(left), whole(right)))
            .simd_into(simd)
    });
}
