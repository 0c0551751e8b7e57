//! Randomness as a pure function of a seed and a place, so that threads and resumes change nothing.

use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64;

/// A generator whose output is the same on every platform.
pub type Generator = rand_pcg::Pcg64Mcg;

/// Hashes a few numbers into one. Label files store the result, so it must never change.
pub fn hash<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64(words.map(u64::to_le_bytes).as_flattened())
}

/// The generator for one place, such as `[seed, game, ply]`.
pub fn generator<const N: usize>(place: [u64; N]) -> Generator {
    Generator::seed_from_u64(hash(place))
}

/// A number in `0..1` for one place.
pub fn fraction<const N: usize>(place: [u64; N]) -> f64 {
    (hash(place) >> 11) as f64 / (1u64 << 53) as f64
}

/// Where `index` lands in the shuffle of `0..len` chosen by `seed`, with no table in memory.
pub fn shuffled(index: u64, len: u64, seed: u64) -> u64 {
    debug_assert!(index < len);
    let half = (len.next_power_of_two().trailing_zeros().div_ceil(2)).max(1);
    let mask = (1 << half) - 1;
    let mut value = index;
    // A Feistel network permutes the enclosing power of four; walking it again skips the excess.
    loop {
        let (mut left, mut right) = (value >> half, value & mask);
        for round in 0..4 {
            (left, right) = (right, left ^ (hash([seed, round, right]) & mask));
        }
        value = left << half | right;
        if value < len {
            return value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_visits_everything_once_in_an_order_set_by_the_seed() {
        let order = |len, seed| (0..len).map(|i| shuffled(i, len, seed)).collect::<Vec<_>>();
        for len in [1, 2, 3, 16, 17, 1000] {
            let mut seen = order(len, 5);
            seen.sort_unstable();
            assert_eq!(seen, (0..len).collect::<Vec<_>>());
        }
        assert_ne!(order(100, 1), order(100, 2));
    }
}
