// Kernels that move rows about. A thread takes one number.
#include "common.cuh"

constexpr uint NO_ROW = 0xffffffff;

KERNEL gather(Array y, Array table, uint width, const uint *ids, uint ids_per_row, Array onto) {
    uint at = thread_number(), row = at / width, col = at % width;
    if (at >= y.len) return;
    float sum = onto.data ? onto.get(at) : 0;
    for (uint i = 0; i < ids_per_row; i++) {
        uint id = ids[row * ids_per_row + i];
        if (id != NO_ROW) sum += table.get(id * width + col);
    }
    y.set(at, sum);
}

KERNEL scatter(float *d_table, Array dy, uint width, const uint *ids, uint ids_per_row) {
    uint at = thread_number(), row = at / width, col = at % width;
    if (at >= dy.len) return;
    float gradient = dy.get(at);
    for (uint i = 0; i < ids_per_row; i++) {
        uint id = ids[row * ids_per_row + i];
        if (id != NO_ROW) atomicAdd(d_table + id * width + col, gradient);
    }
}

// A block takes a position. With `dx`, `y` is a gradient, which is spread over the rows instead.
KERNEL pool(Array y, Array x, uint width, const uint *ends, Array logits, Array dx) {
    Span span(ends, blockIdx.x);
    float normaliser = logits.data ? normaliser_of(logits, span) : 0;
    for (uint col = threadIdx.x; col < width; col += blockDim.x) {
        uint own = blockIdx.x * width + col;
        float pooled = dx.data ? y.get(own) : 0;
        for (uint row = span.start; row < span.end; row++) {
            float weight = logits.data ? __expf(logits.get(row) - normaliser) : 1.0f / (span.end - span.start);
            uint at = row * width + col;
            if (dx.data) {
                dx.set(at, dx.get(at) + weight * pooled);
            } else {
                pooled += weight * x.get(at);
            }
        }
        if (!dx.data) y.set(own, pooled);
    }
}

constexpr int SIDE = 8;

// The row of the square that lies at `place` in the neighbourhood of `row`'s, if it is on the board.
INLINE uint neighbour(uint row, int place, int size) {
    int ranks = place / size - size / 2, files = place % size - size / 2;
    uint rank = row / SIDE % SIDE + ranks, file = row % SIDE + files;
    return rank < SIDE && file < SIDE ? row + ranks * SIDE + files : NO_ROW;
}

// `[squares, channels]` to `[squares, size * size * channels]`.
KERNEL spell_out_patches(Array patches, Array x, uint channels, uint size) {
    uint at = thread_number(), cell = at / channels, area = size * size;
    if (at >= patches.len) return;
    uint row = neighbour(cell / area, cell % area, size);
    patches.set(at, row == NO_ROW ? 0 : x.get(row * channels + at % channels));
}

KERNEL collect_patches(Array dx, Array d_patches, uint channels, uint size) {
    uint at = thread_number(), area = size * size;
    if (at >= dx.len) return;
    float sum = 0;
    for (uint place = 0; place < area; place++) {
        // A neighbour sees this square at the opposite place.
        uint row = neighbour(at / channels, place, size);
        if (row != NO_ROW) sum += d_patches.get((row * area + area - 1 - place) * channels + at % channels);
    }
    dx.set(at, sum);
}
