// Attention within each position. A block takes one head of one position, and a warp 16 of its
// tokens. The weights never leave the registers: the backward pass works them out again.
#include "tiles.cuh"

constexpr uint BIAS_COLUMNS = 256;

// Where a position's queries, keys, links and dropout mask begin, and their sizes.
struct Position {
    uint first_query, queries, first_key, keys, first_link, links, first_place, places_per_key;
};

// A pair's columns in the bias table. Without a link, the second is zero.
struct alignas(2) Columns {
    unsigned char offset, link;
};

// `columns` is `[query rows, most_keys]`. Each link is a query, a key and a column.
KERNEL pair_columns(Columns *columns, uint most_keys, const Position *positions,
                    const unsigned char *query_codes, const unsigned char *key_codes,
                    const unsigned char *links) {
    Position p = positions[blockIdx.x];
    columns += p.first_query * most_keys;
    for (uint pair = threadIdx.x; pair < p.queries * p.keys; pair += blockDim.x) {
        uint query = pair / p.keys, key = pair % p.keys;
        unsigned char offset = query_codes[p.first_query + query] + key_codes[p.first_key + key];
        columns[query * most_keys + key] = {offset, 0};
    }
    __syncthreads();
    for (uint at = threadIdx.x; at < p.links; at += blockDim.x) {
        const unsigned char *link = links + 3 * (p.first_link + at);
        columns[link[0] * most_keys + link[1]].link = link[2];
    }
}

// Keys and values are the last two thirds or halves of each row of `memory`.
struct Attention {
    const Real *queries, *memory;
    Real *y;
    // `[query rows, heads]`: the logarithm of each softmax's denominator.
    float *normalisers;
    const Position *positions;
    const Columns *columns;
    const float *table;
    uint query_stride, memory_stride, heads, head_width, most_keys;
    Mask mask;
};

INLINE uint whole_tiles(uint rows) { return (rows + TILE - 1) / TILE * TILE; }

// One block's share of the work. WIDTH is the head's, or more.
template <int WIDTH> struct Head {
    using Strip = Tile[WIDTH / TILE];

    const Attention &a;
    Position p;
    uint number, width, query_at, key_at, y_at;
    float scale;
    Real *unused;

    INLINE Head(const Attention &a)
        : a(a), p(a.positions[blockIdx.x / a.heads]), number(blockIdx.x % a.heads),
          width(a.heads * a.head_width), scale(rsqrtf(a.head_width)), unused((Real *)shared_memory) {
        query_at = p.first_query * a.query_stride + number * a.head_width;
        key_at = (p.first_key + 1) * a.memory_stride - 2 * width + number * a.head_width;
        y_at = p.first_query * width + number * a.head_width;
    }

    // Copies rows to shared memory, with zeros to make whole tiles.
    INLINE const Real *stage(const Real *from, uint stride, uint rows) {
        constexpr uint PIECE = 16 / sizeof(Real), PIECES = WIDTH / PIECE;
        Real *staged = unused;
        unused += whole_tiles(rows) * PITCH<WIDTH>;
        _Pragma("unroll 4") for (uint at = threadIdx.x; at < whole_tiles(rows) * PIECES; at += blockDim.x) {
            uint row = at / PIECES, col = at % PIECES * PIECE;
            bool exists = row < rows && col < a.head_width;
            *(uint4 *)(staged + row * PITCH<WIDTH> + col) =
                exists ? *(const uint4 *)(from + row * stride + col) : make_uint4(0, 0, 0, 0);
        }
        return staged;
    }

    // Writes the strip's rows from `first` on, up to `rows`.
    INLINE void store(Real *to, uint stride, uint first, uint rows, const Strip &strip) const {
        UNROLLED for (uint tile = 0; tile < WIDTH / TILE; tile++) {
            UNROLLED for (int e = 0; e < 8; e += 2) {
                uint row = first + row_of(e), col = tile * TILE + col_of(e);
                if (row < rows && col < a.head_width) {
                    *(Run<Real, 2> *)(to + row * stride + col) = {Real(strip[tile].at[e]), Real(strip[tile].at[e + 1])};
                }
            }
        }
    }

    INLINE Columns columns(uint query, uint key) const {
        return a.columns[(p.first_query + query) * a.most_keys + key];
    }

    INLINE float score(float product, uint query, uint key) const {
        if (key >= p.keys) return -INFINITY;
        if (!a.table || query >= p.queries) return product * scale;
        const float *table = a.table + number * BIAS_COLUMNS;
        auto [offset, link] = columns(query, key);
        return product * scale + table[offset] + (link ? table[link] : 0);
    }

    INLINE float kept(uint query, uint key) const {
        return a.mask.factor(p.first_place * a.heads + (number * p.keys + key) * p.places_per_key + query);
    }

    INLINE float &normaliser(uint query) const {
        return a.normalisers[(p.first_query + query) * a.heads + number];
    }
};

template <int WIDTH> INLINE void attend(const Attention &a) {
    Head<WIDTH> head(a);
    const Position &p = head.p;
    const Real *q = head.stage(a.queries + head.query_at, a.query_stride, p.queries);
    const Real *k = head.stage(a.memory + head.key_at, a.memory_stride, p.keys);
    const Real *v = head.stage(a.memory + head.key_at + head.width, a.memory_stride, p.keys);
    __syncthreads();
    for (uint query = threadIdx.x / WARP * TILE; query < p.queries; query += blockDim.x / WARP * TILE) {
        // The softmax is kept relative to the largest score so far, for each of the lane's two rows.
        float largest[2] = {-INFINITY, -INFINITY}, total[2] = {};
        Tile y[WIDTH / TILE] = {};
        for (uint key = 0; key < p.keys; key += TILE) {
            Tile weights = dot_rows<WIDTH>(q + query * PITCH<WIDTH>, k + key * PITCH<WIDTH>);
            float shrink[2] = {largest[0], largest[1]};
            EACH_ENTRY(e) {
                weights.at[e] = head.score(weights.at[e], query + row_of(e), key + col_of(e));
                largest[half_of(e)] = fmaxf(largest[half_of(e)], weights.at[e]);
            }
            UNROLLED for (int half = 0; half < 2; half++) {
                largest[half] = max_lanes(largest[half], 4);
                shrink[half] = __expf(shrink[half] - largest[half]);
                total[half] *= shrink[half];
            }
            EACH_ENTRY(e) {
                float weight = __expf(weights.at[e] - largest[half_of(e)]);
                total[half_of(e)] += weight;
                weights.at[e] = weight * head.kept(query + row_of(e), key + col_of(e));
                UNROLLED for (Tile &tile : y) tile.at[e] *= shrink[half_of(e)];
            }
            add_product<WIDTH>(y, weights, v + key * PITCH<WIDTH>);
        }
        UNROLLED for (int half = 0; half < 2; half++) {
            total[half] = sum_lanes(total[half], 4);
            uint row = query + row_of(2 * half);
            if (row < p.queries && lane() % 4 == 0) head.normaliser(row) = largest[half] + logf(total[half]);
            total[half] = 1 / total[half];
        }
        EACH_ENTRY(e) UNROLLED for (Tile &tile : y) tile.at[e] *= total[half_of(e)];
        head.store(a.y + head.y_at, head.width, query, p.queries, y);
    }
}

template <int WIDTH>
INLINE void attend_backward(const Attention &a, const Real *d_result, Real *d_queries, Real *d_memory, float *d_table) {
    Head<WIDTH> head(a);
    const Position &p = head.p;
    const Real *q = head.stage(a.queries + head.query_at, a.query_stride, p.queries);
    const Real *k = head.stage(a.memory + head.key_at, a.memory_stride, p.keys);
    const Real *v = head.stage(a.memory + head.key_at + head.width, a.memory_stride, p.keys);
    const Real *dy = head.stage(d_result + head.y_at, head.width, p.queries);
    // For each query, its normaliser and `dy * y`, the mean gradient of its weights.
    float2 *of_query = (float2 *)head.unused;
    float *d_columns = (float *)(of_query + whole_tiles(p.queries));
    for (uint query = threadIdx.x; query < whole_tiles(p.queries); query += blockDim.x) {
        // Padding gets weights of zero.
        float2 both = make_float2(INFINITY, 0);
        if (query < p.queries) {
            both.x = head.normaliser(query);
            UNROLLED for (uint col = 0; col < WIDTH; col += 8) {
                if (col >= a.head_width) break;
                uint at = head.y_at + query * head.width + col;
                auto y = *(const Run<Real, 8> *)(a.y + at), slopes = *(const Run<Real, 8> *)(d_result + at);
                EACH_ENTRY(e) both.y += float(y.at[e]) * float(slopes.at[e]);
            }
        }
        of_query[query] = both;
    }
    if (d_table) for (uint at = threadIdx.x; at < BIAS_COLUMNS; at += blockDim.x) d_columns[at] = 0;
    __syncthreads();

    // From `q * k` and `dy * v`: the weight after dropout, and the gradient of the score.
    auto differentiate = [&](float &product, float &slope, uint query, uint key) {
        auto [normaliser, mean] = of_query[query];
        float weight = __expf(head.score(product, query, key) - normaliser), kept = head.kept(query, key);
        product = weight * kept;
        slope = weight * (slope * kept - mean);
    };
    // A warp sums a tile of queries over all keys, or one of keys over all queries.
    uint query_rows = whole_tiles(p.queries), rows = query_rows + whole_tiles(p.keys);
    for (uint row = threadIdx.x / WARP * TILE; row < rows; row += blockDim.x / WARP * TILE) {
        if (row < query_rows) {
            Tile dq[WIDTH / TILE] = {};
            for (uint key = 0; key < p.keys; key += TILE) {
                Tile weights = dot_rows<WIDTH>(q + row * PITCH<WIDTH>, k + key * PITCH<WIDTH>);
                Tile slopes = dot_rows<WIDTH>(dy + row * PITCH<WIDTH>, v + key * PITCH<WIDTH>);
                EACH_ENTRY(e) {
                    uint own_query = row + row_of(e), own_key = key + col_of(e);
                    differentiate(weights.at[e], slopes.at[e], own_query, own_key);
                    if (d_table && own_query < p.queries && own_key < p.keys) {
                        auto [offset, link] = head.columns(own_query, own_key);
                        atomicAdd(d_columns + offset, slopes.at[e]);
                        if (link) atomicAdd(d_columns + link, slopes.at[e]);
                    }
                    slopes.at[e] *= head.scale;
                }
                add_product<WIDTH>(dq, slopes, k + key * PITCH<WIDTH>);
            }
            head.store(d_queries + head.query_at, a.query_stride, row, p.queries, dq);
        } else {
            uint key = row - query_rows;
            Tile dk[WIDTH / TILE] = {}, dv[WIDTH / TILE] = {};
            for (uint query = 0; query < p.queries; query += TILE) {
                Tile weights = dot_rows<WIDTH>(k + key * PITCH<WIDTH>, q + query * PITCH<WIDTH>);
                Tile slopes = dot_rows<WIDTH>(v + key * PITCH<WIDTH>, dy + query * PITCH<WIDTH>);
                EACH_ENTRY(e) {
                    differentiate(weights.at[e], slopes.at[e], query + col_of(e), key + row_of(e));
                    slopes.at[e] *= head.scale;
                }
                add_product<WIDTH>(dv, weights, dy + query * PITCH<WIDTH>);
                add_product<WIDTH>(dk, slopes, q + query * PITCH<WIDTH>);
            }
            head.store(d_memory + head.key_at, a.memory_stride, key, p.keys, dk);
            head.store(d_memory + head.key_at + head.width, a.memory_stride, key, p.keys, dv);
        }
    }
    if (!d_table) return;
    __syncthreads();
    for (uint at = threadIdx.x; at < BIAS_COLUMNS; at += blockDim.x) {
        if (d_columns[at] != 0) atomicAdd(d_table + head.number * BIAS_COLUMNS + at, d_columns[at]);
    }
}

#define ATTENTION_OF_WIDTH(WIDTH)                                                                  \
    KERNEL attend_##WIDTH(Attention a) { attend<WIDTH>(a); }                                       \
    KERNEL attend_backward_##WIDTH(Attention a, const Real *dy, Real *d_queries, Real *d_memory,   \
                                   float *d_table) {                                               \
        attend_backward<WIDTH>(a, dy, d_queries, d_memory, d_table);                               \
    }

ATTENTION_OF_WIDTH(16)
ATTENTION_OF_WIDTH(32)
ATTENTION_OF_WIDTH(64)
ATTENTION_OF_WIDTH(80)
