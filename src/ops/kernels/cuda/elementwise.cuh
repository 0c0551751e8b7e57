// Kernels in which a thread takes one run of numbers.
#include "common.cuh"

// `y = mask * (x + bias) + onto`, which also copies, converts and adds. Any two may be one array.
KERNEL combine(Array y, Array x, Array bias, Mask mask, Array onto) {
    uint first = thread_number() * RUN;
    if (first >= y.len) return;
    auto values = x.load<RUN>(first);
    if (bias.data && bias.len % RUN == 0) {
        auto added = bias.load<RUN>(first % bias.len);
        UNROLLED for (int i = 0; i < RUN; i++) values.at[i] += added.at[i];
    } else if (bias.data) {
        UNROLLED for (int i = 0; i < RUN; i++) values.at[i] += bias.get((first + i) % bias.len);
    }
    UNROLLED for (int i = 0; i < RUN; i++) values.at[i] *= mask.factor(first + i);
    if (onto.data) {
        auto added = onto.load<RUN>(first);
        UNROLLED for (int i = 0; i < RUN; i++) values.at[i] += added.at[i];
    }
    y.store(first, values);
}

// Zeros the spare rows of two arrays, up to the given lengths.
KERNEL clear_padding(Array a, uint a_room, Array b, uint b_room) {
    uint at = thread_number();
    if (a.len + at < a_room) a.set(a.len + at, 0);
    if (b.len + at < b_room) b.set(b.len + at, 0);
}

// Adds the rows of `x` to `sums`. A thread takes `rows_each` rows of one column.
KERNEL add_rows(Array sums, Array x, uint rows_each) {
    uint cols = sums.len, col = thread_number() % cols, first = thread_number() / cols * rows_each;
    uint end = min(first + rows_each, x.len / cols);
    if (first >= end) return;
    float sum = 0;
    for (uint row = first; row < end; row++) sum += x.get(row * cols + col);
    atomicAdd((float *)sums.data + col, sum);
}

// Stores `function(x)`, or with `dy` that times the slope.
template <class Function> INLINE void activate(Array y, Array x, Array dy, Function function) {
    uint first = thread_number() * RUN;
    if (first >= y.len) return;
    auto values = x.load<RUN>(first);
    if (dy.data) {
        auto factors = dy.load<RUN>(first);
        UNROLLED for (int i = 0; i < RUN; i++) values.at[i] = function(values.at[i]).y * factors.at[i];
    } else {
        UNROLLED for (int i = 0; i < RUN; i++) values.at[i] = function(values.at[i]).x;
    }
    y.store(first, values);
}

KERNEL relu(Array y, Array x, Array dy) {
    activate(y, x, dy, [](float x) { return x < 0 ? make_float2(0, 0) : make_float2(x, 1); });
}

KERNEL gelu(Array y, Array x, Array dy) {
    activate(y, x, dy, [](float x) {
        float below = 0.5f + 0.5f * erff(x * 0.70710678f);
        return make_float2(x * below, below + x * __expf(-0.5f * x * x) * 0.39894228f);
    });
}

// `x` is `[rows, 2 * width]`, and `width` a multiple of RUN.
KERNEL swiglu(Array y, Array x, uint width, Mask mask) {
    uint first = thread_number() * RUN, in_x = first + first / width * width;
    if (first >= y.len) return;
    auto gate = x.load<RUN>(in_x), up = x.load<RUN>(in_x + width);
    UNROLLED for (int i = 0; i < RUN; i++) up.at[i] *= gate.at[i] * sigmoid(gate.at[i]) * mask.factor(first + i);
    y.store(first, up);
}

KERNEL swiglu_backward(Array dx, Array x, Array dy, uint width, Mask mask) {
    uint first = thread_number() * RUN, in_x = first + first / width * width;
    if (first >= dy.len) return;
    auto gate = x.load<RUN>(in_x), up = x.load<RUN>(in_x + width), factors = dy.load<RUN>(first);
    UNROLLED for (int i = 0; i < RUN; i++) {
        float open = sigmoid(gate.at[i]), silu = gate.at[i] * open;
        factors.at[i] *= mask.factor(first + i);
        gate.at[i] = factors.at[i] * (open + silu - silu * open) * up.at[i];
        up.at[i] = factors.at[i] * silu;
    }
    dx.store(in_x, gate);
    dx.store(in_x + width, up);
}

// `x *= factor[0]`
KERNEL scale_by(Array x, Array factor) {
    uint at = thread_number();
    if (at < x.len) x.set(at, x.get(at) * factor.get(0));
}
