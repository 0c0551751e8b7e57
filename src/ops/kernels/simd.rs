//! Sixteen floats at a time on any processor.
//!
//! Code that uses these must be `#[inline(always)]` all the way up to a [`vectorised!`], which
//! compiles it once for each instruction set. A closure in between would lose the instructions.

use std::sync::LazyLock;

pub use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, u32x16};

pub const LANES: usize = 16;
pub type Lanes<S> = f32x16<S>;

/// The older instructions that `CHESSFORMER_SIMD` asks for.
pub fn forced_instructions() -> Option<String> {
    std::env::var("CHESSFORMER_SIMD").ok()
}

/// The best instructions that the processor has, unless others are forced.
pub static LEVEL: LazyLock<Level> = LazyLock::new(|| match forced_instructions().as_deref() {
    Some("portable") => Level::baseline(),
    #[cfg(target_arch = "x86_64")]
    Some("avx2" | "avx2-vnni") => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
    _ => Level::new(),
});

macro_rules! vectorised {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(*$crate::ops::kernels::simd::LEVEL, $simd => $body)
    };
}
pub(crate) use vectorised;

/// Where each vector of a slice begins.
#[inline(always)]
pub fn steps(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(|vector| vector * LANES)
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Lanes<S> {
    Lanes::splat(simd, value)
}

/// The first sixteen values, with zeros past the end of the slice.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32]) -> Lanes<S> {
    match values.first_chunk() {
        Some(full) => Lanes::load_array_ref(simd, full),
        None => Lanes::load_array(simd, padded(values)),
    }
}

/// Writes as many lanes as the slice has room for.
#[inline(always)]
pub fn store<S: Simd>(lanes: Lanes<S>, values: &mut [f32]) {
    match values.first_chunk_mut() {
        Some(full) => lanes.store_array(full),
        None => store_part(lanes.to_array(), values),
    }
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

#[cold]
fn padded(values: &[f32]) -> [f32; LANES] {
    let mut full = [0.0; LANES];
    full[..values.len()].copy_from_slice(values);
    full
}

#[cold]
fn store_part(full: [f32; LANES], values: &mut [f32]) {
    values.copy_from_slice(&full[..values.len()]);
}

#[inline(always)]
pub fn sum<S: Simd>(lanes: Lanes<S>) -> f32 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    (a + c) + (b + d)
}

#[inline(always)]
pub fn largest<S: Simd>(lanes: Lanes<S>) -> f32 {
    let (low, high) = lanes.split();
    let (low, high) = low.max(high).split();
    let four = low.max(high);
    let (even, odd) = four.deinterleave(four);
    let two = even.max(odd);
    let (even, odd) = two.deinterleave(two);
    even.max(odd)[0]
}

/// `e^x`, within about two parts in ten million. It stops falling at `e^-50`, so that nothing
/// computed from it is a slow subnormal number.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: Lanes<S>) -> Lanes<S> {
    // Adding this rounds to a whole number, and leaves that number + 127 in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = x.max(splat(simd, -50.0)).min(splat(simd, 80.0));
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    let mut series = splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    let two_to_the_power: Lanes<S> = (shifted.bitcast::<u32x16<S>>() << 23).bitcast();
    series * two_to_the_power
}

/// `sum += row`
#[inline(always)]
pub fn add_row<S: Simd>(simd: S, sum: &mut [f32], row: &[f32]) {
    for at in steps(sum.len()) {
        store(load(simd, &sum[at..]) + load(simd, &row[at..]), &mut sum[at..]);
    }
}

#[inline(always)]
pub fn total<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let mut sums = splat(simd, 0.0);
    for at in steps(row.len()) {
        sums += load(simd, &row[at..]);
    }
    sum(sums)
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sums = splat(simd, 0.0);
    for at in steps(a.len()) {
        sums = load(simd, &a[at..]).mul_add(load(simd, &b[at..a.len()]), sums);
    }
    sum(sums)
}
