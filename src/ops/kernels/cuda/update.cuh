// The optimizer, on many parameters at once. A thread takes one weight.
#include "common.cuh"

// All threads get the result. It may be called once in a kernel.
INLINE float sum_block(float value) {
    float *of_warps = (float *)shared_memory;
    value = sum_lanes(value);
    if (lane() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return sum_lanes(lane() < blockDim.x / WARP ? of_warps[lane()] : 0);
}

// A sum for each block, so that the total does not depend on which block ends first.
KERNEL sum_squares(float *sums, const float *x, uint len) {
    float sum = 0;
    for (uint at = thread_number(); at < len; at += gridDim.x * blockDim.x) sum += x[at] * x[at];
    sum = sum_block(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

INLINE float blend(float old, float latest, float beta) { return old * beta + latest * (1 - beta); }

KERNEL adamw(Array weights, const float *gradients, float *means, float *squares, float scale,
             float2 betas, float2 corrections, float epsilon, float rate, float kept) {
    uint at = thread_number();
    if (at >= weights.len) return;
    float gradient = gradients[at] * scale;
    float mean = means[at] = blend(means[at], gradient, betas.x);
    float square = squares[at] = blend(squares[at], gradient * gradient, betas.y);
    float spread = sqrtf(square * corrections.y) + epsilon;
    weights.set(at, weights.get(at) * kept - rate * corrections.x * mean / spread);
}

// `weights = kept * weights + rate * change`
KERNEL nudge(Array weights, Array change, float rate, float kept) {
    uint at = thread_number();
    if (at < weights.len) weights.set(at, weights.get(at) * kept + rate * change.get(at));
}

// A block takes a matrix: Muon's momentum, and the look ahead at unit length in `x`.
KERNEL __launch_bounds__(1024) muon_start(Array x, float *gradients, float *means, uint len,
                                          float scale, float momentum, float floor) {
    uint first = blockIdx.x * len + threadIdx.x, end = (blockIdx.x + 1) * len;
    float squares = 0;
    for (uint at = first; at < end; at += blockDim.x) {
        float gradient = gradients[at] * scale, mean = means[at] = blend(means[at], gradient, momentum);
        float ahead = gradients[at] = blend(mean, gradient, momentum);
        squares += ahead * ahead;
    }
    float length = sqrtf(sum_block(squares)) + floor;
    for (uint at = first; at < end; at += blockDim.x) x.set(at, gradients[at] / length);
}

// `gram = a + b * gram + c * squared`, for matrices of `[side, side]` that begin `stride` apart.
KERNEL polynomial(Array gram, Array squared, uint side, uint stride, float a, float b, float c) {
    uint at = thread_number();
    if (at >= gram.len) return;
    float identity = at % stride % (side + 1) == 0;
    gram.set(at, a * identity + b * gram.get(at) + c * squared.get(at));
}
