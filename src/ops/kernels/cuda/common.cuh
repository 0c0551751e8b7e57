// What all kernels share. They are compiled once for each type of product, `Real`.
#pragma once

#if defined(IN_BF16)
#include <cuda_bf16.h>
using Real = __nv_bfloat16;
#elif defined(IN_F16)
#include <cuda_fp16.h>
using Real = __half;
#else
using Real = float;
#endif

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

using uint = unsigned int;

constexpr uint WARP = 32;
constexpr uint ALL_LANES = 0xffffffff;
// The numbers that a thread of an element-wise kernel takes.
constexpr int RUN = 8;

extern __shared__ float4 shared_memory[];

INLINE uint thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE uint lane() { return threadIdx.x % WARP; }

template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Run {
    T at[N];
};

// Numbers in f32 or in `Real`. The choice is the same for a whole launch, so it costs nothing.
// An absent array has no data.
struct Array {
    void *data;
    uint len;
    uint is_real;

    INLINE float get(uint at) const {
        return is_real ? float(((Real *)data)[at]) : ((float *)data)[at];
    }

    INLINE void set(uint at, float value) const {
        if (is_real) {
            ((Real *)data)[at] = Real(value);
        } else {
            ((float *)data)[at] = value;
        }
    }

    // `first` is a multiple of N. What lies past the end reads as zero.
    template <int N> INLINE Run<float, N> load(uint first) const {
        Run<float, N> values;
        if (first + N > len) {
            UNROLLED for (int i = 0; i < N; i++) values.at[i] = first + i < len ? get(first + i) : 0;
        } else if (is_real) {
            Run<Real, N> stored = ((Run<Real, N> *)data)[first / N];
            UNROLLED for (int i = 0; i < N; i++) values.at[i] = float(stored.at[i]);
        } else {
            values = ((Run<float, N> *)data)[first / N];
        }
        return values;
    }

    template <int N> INLINE void store(uint first, Run<float, N> values) const {
        if (first + N > len) {
            UNROLLED for (int i = 0; i < N; i++) if (first + i < len) set(first + i, values.at[i]);
        } else if (is_real) {
            Run<Real, N> stored;
            UNROLLED for (int i = 0; i < N; i++) stored.at[i] = Real(values.at[i]);
            ((Run<Real, N> *)data)[first / N] = stored;
        } else {
            ((Run<float, N> *)data)[first / N] = values;
        }
    }
};

// Dropout's hash, the same as on the CPU. A threshold of zero drops nothing.
struct Mask {
    uint threshold;
    uint seed;
    float scale;

    INLINE float factor(uint place) const {
        if (threshold == 0) return 1;
        uint bits = place * 0x9e3779b9 ^ seed;
        bits = (bits ^ bits >> 16) * 0x85ebca6b;
        bits = (bits ^ bits >> 13) * 0xc2b2ae35;
        return bits < threshold ? 0 : scale;
    }
};

// Over each group of `lanes` neighbours. All of them get the result.
INLINE float sum_lanes(float value, uint lanes = WARP) {
    for (uint step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

INLINE float max_lanes(float value, uint lanes = WARP) {
    for (uint step = lanes / 2; step > 0; step /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
    }
    return value;
}

// The rows of one position, from the ends of all spans.
struct Span {
    uint start, end;

    INLINE Span(const uint *ends, uint position)
        : start(position ? ends[position - 1] : 0), end(ends[position]) {}
};

// `log(sum(exp(logits)))` over a span, by one warp.
INLINE float normaliser_of(Array logits, Span span) {
    float largest = -INFINITY, total = 0;
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        largest = fmaxf(largest, logits.get(at));
    }
    largest = max_lanes(largest);
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        total += expf(logits.get(at) - largest);
    }
    return largest + logf(sum_lanes(total));
}

INLINE float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
