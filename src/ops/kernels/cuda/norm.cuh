// Norms of rows and of columns.
#include "common.cuh"

// A warp takes a row, four numbers to a lane. With a bias it is LayerNorm, and without it RMSNorm.
#define EACH_FOUR(col, width) for (uint col = 4 * lane(); col < width; col += 4 * WARP)

// The mean to take from a row, and what to scale the rest by.
INLINE float2 row_moments(Array x, uint start, uint width, bool is_centred, float epsilon) {
    float mean = 0, squares = 0;
    if (is_centred) {
        EACH_FOUR(col, width) for (float value : x.load<4>(start + col).at) mean += value;
        mean = sum_lanes(mean) / width;
    }
    EACH_FOUR(col, width) {
        for (float value : x.load<4>(start + col).at) squares += (value - mean) * (value - mean);
    }
    return make_float2(mean, rsqrtf(sum_lanes(squares) / width + epsilon));
}

KERNEL row_norm(Array y, Array x, Array gain, Array bias, float epsilon) {
    uint width = gain.len, start = thread_number() / WARP * width;
    if (start >= x.len) return;
    auto [mean, scale] = row_moments(x, start, width, bias.data, epsilon);
    EACH_FOUR(col, width) {
        auto values = x.load<4>(start + col), gains = gain.load<4>(col);
        auto biases = bias.data ? bias.load<4>(col) : Run<float, 4>{};
        UNROLLED for (int i = 0; i < 4; i++) {
            values.at[i] = (values.at[i] - mean) * scale * gains.at[i] + biases.at[i];
        }
        y.store(start + col, values);
    }
}

// Each warp sums the gradients of gain and bias over its rows, in shared memory of its own.
KERNEL row_norm_backward(Array dx, Array earlier, float *d_gain, float *d_bias, Array x, Array dy,
                         Array gain, float epsilon, uint rows_each) {
    uint width = gain.len, sums_len = d_bias ? 2 * width : width;
    auto sums = (Run<float, 4> *)shared_memory + threadIdx.x / WARP * sums_len / 4;
    EACH_FOUR(col, sums_len) sums[col / 4] = {};
    __syncwarp();
    uint first = thread_number() / WARP * rows_each, end = min(first + rows_each, x.len / width);
    for (uint row = first; row < end; row++) {
        uint start = row * width;
        float shift = 0, total = 0;
        EACH_FOUR(col, width) {
            auto values = x.load<4>(start + col), slopes = dy.load<4>(start + col), gains = gain.load<4>(col);
            UNROLLED for (int i = 0; i < 4; i++) {
                shift += slopes.at[i] * gains.at[i];
                total += slopes.at[i] * gains.at[i] * values.at[i];
            }
        }
        auto [mean, scale] = row_moments(x, start, width, d_bias, epsilon);
        // The norm undoes a shift of the whole row, and a change along the row itself.
        shift = d_bias ? sum_lanes(shift) / width : 0;
        float along = (sum_lanes(total) / width - mean * shift) * scale;
        EACH_FOUR(col, width) {
            auto values = x.load<4>(start + col), slopes = dy.load<4>(start + col), gains = gain.load<4>(col);
            auto result = earlier.data ? earlier.load<4>(start + col) : Run<float, 4>{};
            auto of_gain = sums[col / 4];
            UNROLLED for (int i = 0; i < 4; i++) {
                float unit = (values.at[i] - mean) * scale;
                result.at[i] += (slopes.at[i] * gains.at[i] - shift - unit * along) * scale;
                of_gain.at[i] += slopes.at[i] * unit;
                if (d_bias) sums[(width + col) / 4].at[i] += slopes.at[i];
            }
            sums[col / 4] = of_gain;
            dx.store(start + col, result);
        }
    }
    __syncthreads();
    for (uint col = threadIdx.x; col < sums_len; col += blockDim.x) {
        float sum = 0;
        for (uint warp = 0; warp < blockDim.x / WARP; warp++) sum += ((float *)shared_memory)[warp * sums_len + col];
        atomicAdd(col < width ? d_gain + col : d_bias + col - width, sum);
    }
}
