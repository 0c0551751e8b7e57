// Products of 16 x 16 tiles by one warp: on tensor cores in 16 bits, and plainly in f32.
#pragma once
#include "common.cuh"

constexpr uint TILE = 16;

// A lane's eight entries of a tile, as tensor cores lay them out. Four neighbours share two rows.
using Tile = Run<float, 8>;
#define EACH_ENTRY(e) UNROLLED for (int e = 0; e < 8; e++)
INLINE int half_of(int entry) { return entry / 2 % 2; }
INLINE uint row_of(int entry) { return lane() / 4 + 8 * half_of(entry); }
INLINE uint col_of(int entry) { return lane() % 4 * 2 + entry % 2 + entry / 4 * 8; }

// The distance between rows in shared memory. The extra 16 bytes spread them over its banks.
template <int WIDTH> constexpr uint PITCH = WIDTH + 16 / sizeof(Real);

#if defined(IN_BF16) || defined(IN_F16)
#include "tensor_cores.cuh"

// Adds `a * b^T` over a tile's quarters: upper left, lower left, upper right, lower right.
INLINE void multiply(Tile &sum, uint4 a, uint4 b) {
    multiply_add(sum.at, a.x, a.y, b.x);
    multiply_add(sum.at + 4, a.x, a.y, b.y);
    multiply_add(sum.at, a.z, a.w, b.z);
    multiply_add(sum.at + 4, a.z, a.w, b.w);
}

// `a * b^T`, each of them `[TILE, WIDTH]`.
template <int WIDTH> INLINE Tile dot_rows(const Real *a, const Real *b) {
    Tile sum = {};
    uint own = lane() % TILE * PITCH<WIDTH> + lane() / TILE * 8;
    UNROLLED for (uint col = 0; col < WIDTH; col += TILE) {
        multiply(sum, load_quarters(a + own + col), load_quarters(b + own + col));
    }
    return sum;
}

// `sums += a * b`, where `b` is `[TILE, WIDTH]`.
template <int WIDTH> INLINE void add_product(Tile (&sums)[WIDTH / TILE], Tile a, const Real *b) {
    union {
        Run<Real, 8> entries;
        uint4 quarters;
    } rounded = {};
    EACH_ENTRY(e) rounded.entries.at[e] = Real(a.at[e]);
    uint own = lane() % TILE * PITCH<WIDTH> + lane() / TILE * 8;
    UNROLLED for (uint tile = 0; tile < WIDTH / TILE; tile++) {
        uint4 turned = load_quarters_transposed(b + own + tile * TILE);
        multiply(sums[tile], rounded.quarters, make_uint4(turned.x, turned.z, turned.y, turned.w));
    }
}

#else

template <int WIDTH> INLINE Tile dot_rows(const Real *a, const Real *b) {
    Tile sum = {};
    _Pragma("unroll 4") for (uint col = 0; col < WIDTH; col++) {
        EACH_ENTRY(e) sum.at[e] += a[row_of(e) * PITCH<WIDTH> + col] * b[col_of(e) * PITCH<WIDTH> + col];
    }
    return sum;
}

template <int WIDTH> INLINE void add_product(Tile (&sums)[WIDTH / TILE], Tile a, const Real *b) {
    _Pragma("unroll 1") for (uint neighbour = 0; neighbour < 4; neighbour++) {
        EACH_ENTRY(theirs) {
            float factor = __shfl_sync(ALL_LANES, a.at[theirs], lane() / 4 * 4 + neighbour);
            const Real *row = b + (neighbour * 2 + theirs % 2 + theirs / 4 * 8) * PITCH<WIDTH>;
            UNROLLED for (uint tile = 0; tile < WIDTH / TILE; tile++) {
                EACH_ENTRY(e) {
                    if (half_of(e) == half_of(theirs)) sums[tile].at[e] += factor * row[tile * TILE + col_of(e)];
                }
            }
        }
    }
}

#endif
