//! Multi-head attention within each position, with a learned bias for each pair of tokens.
//!
//! The kernel keeps scores as `[key, query]`. Queries then lie along the lanes of a vector, and
//! the softmax needs neither a mask nor a sum across lanes.

use std::sync::Arc;

use candle_core::{D, Result, Tensor};

use super::buffer::Buffer;
use super::graph::{Gradients, Node, Op, Tensors, Values};
use super::kernels::simd::*;
use super::kernels::{Strided, small_product, transpose};
use super::{BIAS_COLUMNS, Mask, Pairing};

/// `softmax(q * k^T / sqrt(head width) + bias) * v`
#[derive(Clone)]
pub struct Attention {
    /// `[query rows, width]`, or the same node as `memory`.
    pub queries: Node,
    /// Keys and values, `[key rows, 2 * width]`; or queries, keys and values, `[rows, 3 * width]`.
    pub memory: Node,
    pub heads: usize,
    pub pairing: Arc<Pairing>,
    /// `[heads, BIAS_COLUMNS]`
    pub bias: Option<Node>,
    /// Dropout on the attention weights.
    pub mask: Option<Mask>,
}

/// The sizes of one position, and where its rows begin.
struct Block {
    queries: usize,
    /// `queries`, rounded up to whole vectors.
    lanes: usize,
    keys: usize,
    q_start: usize,
    k_start: usize,
    v_start: usize,
    y_start: usize,
}

impl Attention {
    fn width(&self) -> usize {
        if self.queries == self.memory { self.memory.cols / 3 } else { self.queries.cols }
    }

    pub(super) fn head_width(&self) -> usize {
        self.width() / self.heads
    }

    fn scale(&self) -> f32 {
        (self.head_width() as f32).sqrt().recip()
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let width = self.width();
        self.pairing.queries.iter().zip(self.pairing.keys.iter()).map(move |(queries, keys)| {
            Block {
                queries: queries.len(),
                lanes: queries.len().next_multiple_of(LANES),
                keys: keys.len(),
                q_start: queries.start * self.queries.cols,
                k_start: (keys.start + 1) * self.memory.cols - 2 * width,
                v_start: (keys.start + 1) * self.memory.cols - width,
                y_start: queries.start * width,
            }
        })
    }

    /// The weights, `[positions, heads, queries, keys]`, and the values that they weigh.
    fn plain_weights(&self, tensors: &Tensors) -> Result<[Tensor; 2]> {
        let (Pairing { queries, keys, .. }, width) = (&*self.pairing, self.width());
        // [rows, width] to [positions, heads, longest, head width]
        let split = |node: Node, first: usize, spans: &super::Spans| {
            let padded = spans.pad(&tensors.get(node)?.narrow(1, first, width)?)?;
            let heads = padded.reshape((spans.count(), (), self.heads, self.head_width()))?;
            heads.transpose(1, 2)?.contiguous()
        };
        let q = split(self.queries, 0, queries)?;
        let k = split(self.memory, self.memory.cols - 2 * width, keys)?;
        let v = split(self.memory, self.memory.cols - width, keys)?;
        let mut scores = (q.matmul(&k.t()?)? * f64::from(self.scale()))?;
        if let Some(bias) = self.bias {
            scores = (scores + self.pairing.plain_bias(&tensors.get(bias)?)?)?;
        }
        let mask = keys.mask(q.device())?.reshape((keys.count(), 1, 1, ()))?;
        Ok([candle_nn::ops::softmax(&scores.broadcast_add(&mask)?, D::Minus1)?, v])
    }

    /// For `[position][head][query][key]` with padding, each weight's place in the memo.
    fn places_in_memo(&self) -> impl Iterator<Item = usize> {
        let (queries, keys) = (self.pairing.queries.longest(), self.pairing.keys.longest());
        let heads = self.blocks().flat_map(|b| std::iter::repeat_n((b.keys, b.lanes), self.heads));
        let mut end = 0;
        heads.flat_map(move |(own_keys, lanes)| {
            let first = end;
            end += own_keys * lanes;
            (0..queries * keys).map(move |pair| first + pair % keys * lanes + pair / keys)
        })
    }

    /// The weights that stand at `first` in the memo, after dropout if there is any.
    fn dropped_out(&self, weights: &[f32], first: usize) -> Option<Buffer> {
        self.mask.map(|mask| {
            let mut dropped = Buffer::copy_of(weights);
            mask.apply(&mut dropped, first);
            dropped
        })
    }

    /// Room for one position's `[width, lanes]`.
    fn transposed_scratch(&self) -> Buffer {
        Buffer::dirty(self.width() * self.pairing.queries.longest().next_multiple_of(LANES))
    }

    /// With `keeps_weights`, the memo is the attention weights, `[position][head][key][lanes]`.
    fn attend(&self, values: &Values, memo: &mut Buffer, keeps_weights: bool) -> Buffer {
        let (width, head_width) = (self.width(), self.head_width());
        let memory = |start: usize| Strided::rows(&values[self.memory][start..], self.memory.cols);
        let table = self.bias.map(|bias| values[bias].as_chunks::<BIAS_COLUMNS>().0);
        let mut y = Buffer::dirty(self.queries.rows * width);
        let mut q_t = self.transposed_scratch();
        let sizes = self.blocks().map(|b| b.keys * b.lanes);
        let len = if keeps_weights {
            self.heads * sizes.sum::<usize>()
        } else {
            sizes.max().unwrap_or(0)
        };
        *memo = Buffer::dirty(len);
        let mut first = 0;
        for (position, b) in self.blocks().enumerate() {
            let q = Strided::rows(&values[self.queries][b.q_start..], self.queries.cols);
            transpose(&mut q_t, q, (b.queries, width));
            for head in 0..self.heads {
                let col = head * head_width;
                let weights =
                    &mut memo[if keeps_weights { first } else { 0 }..][..b.keys * b.lanes];
                let q_t = Strided::rows(&q_t[col * b.lanes..], b.lanes);
                let shape = (b.keys, head_width, b.lanes);
                small_product(
                    (weights, b.lanes),
                    memory(b.k_start + col),
                    q_t,
                    shape,
                    self.scale(),
                );
                if let Some(table) = table {
                    self.pairing.bias_of(position, b.lanes).add_to(weights, &table[head]);
                }
                softmax_columns(weights, b.lanes);
                let dropped = self.dropped_out(weights, first);
                first += weights.len();
                let weights = Strided::rows(dropped.as_deref().unwrap_or(weights), b.lanes);
                let y = &mut y[b.y_start + col..];
                let shape = (b.queries, b.keys, head_width);
                small_product(
                    (y, width),
                    weights.transposed(),
                    memory(b.v_start + col),
                    shape,
                    1.0,
                );
            }
        }
        y
    }
}

impl Op for Attention {
    fn shape(&self) -> (usize, usize) {
        (self.queries.rows, self.width())
    }

    fn inputs(&self) -> Vec<Node> {
        [self.queries, self.memory].into_iter().chain(self.bias).collect()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let [mut weights, v] = self.plain_weights(tensors)?;
        if let Some(mask) = self.mask {
            weights = mask.plain(&weights, self.places_in_memo())?;
        }
        self.pairing.queries.unpad(&weights.matmul(&v)?.transpose(1, 2)?.flatten_from(2)?)
    }

    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        self.attend(values, memo, values.needs_memos)
    }

    fn backward(&self, values: &Values, memo: &[f32], dy: Buffer, gradients: &mut Gradients) {
        let (width, head_width, scale) = (self.width(), self.head_width(), self.scale());
        let (q_stride, stride) = (self.queries.cols, self.memory.cols);
        let memory = |start: usize| Strided::rows(&values[self.memory][start..], stride);
        let mut d_table =
            self.bias.map(|bias| gradients.of(bias).as_chunks_mut::<BIAS_COLUMNS>().0);
        let mut d_memory = Buffer::dirty(self.memory.size());
        let mut d_queries =
            (self.queries != self.memory).then(|| Buffer::dirty(self.queries.size()));
        let mut dy_t = self.transposed_scratch();
        let mut scratch = Buffer::dirty(self.blocks().map(|b| b.keys * b.lanes).max().unwrap_or(0));
        let mut first = 0;
        for (position, b) in self.blocks().enumerate() {
            transpose(&mut dy_t, Strided::rows(&dy[b.y_start..], width), (b.queries, width));
            for head in 0..self.heads {
                let col = head * head_width;
                let (q_at, k_at, v_at) = (b.q_start + col, b.k_start + col, b.v_start + col);
                let weights = &memo[first..][..b.keys * b.lanes];
                let d_scores = &mut scratch[..weights.len()];
                let dy_t = Strided::rows(&dy_t[col * b.lanes..], b.lanes);
                small_product(
                    (d_scores, b.lanes),
                    memory(v_at),
                    dy_t,
                    (b.keys, head_width, b.lanes),
                    1.0,
                );
                self.mask.inspect(|mask| mask.apply(d_scores, first));
                softmax_columns_backward(d_scores, weights, b.lanes);
                if let Some(d_table) = &mut d_table {
                    self.pairing
                        .bias_of(position, b.lanes)
                        .collect_gradient(d_scores, &mut d_table[head]);
                }

                let dropped = self.dropped_out(weights, first);
                first += weights.len();
                let weights = Strided::rows(dropped.as_deref().unwrap_or(weights), b.lanes);
                let d_scores = Strided::rows(d_scores, b.lanes);
                let q = Strided::rows(&values[self.queries][q_at..], q_stride);
                let dy = Strided::rows(&dy[b.y_start + col..], width);
                let by_key = (b.keys, b.queries, head_width);
                small_product((&mut d_memory[v_at..], stride), weights, dy, by_key, 1.0);
                small_product((&mut d_memory[k_at..], stride), d_scores, q, by_key, scale);
                let dq = &mut d_queries.as_mut().unwrap_or(&mut d_memory)[q_at..];
                let by_query = (b.queries, b.keys, head_width);
                small_product((dq, q_stride), d_scores.transposed(), memory(k_at), by_query, scale);
            }
        }
        gradients.add(self.memory, d_memory);
        if let Some(d_queries) = d_queries {
            gradients.add(self.queries, d_queries);
        }
    }
}

/// `[query rows, most keys]`: the mean over the heads of an attention's weights. It is for looking
/// at, and passes no gradient.
pub struct AttentionWeights(pub Attention);

impl Op for AttentionWeights {
    fn shape(&self) -> (usize, usize) {
        (self.0.queries.rows, self.0.pairing.keys.longest())
    }

    fn inputs(&self) -> Vec<Node> {
        self.0.inputs()
    }

    fn plain(&self, tensors: &Tensors) -> Result<Tensor> {
        let [weights, _] = self.0.plain_weights(tensors)?;
        self.0.pairing.queries.unpad(&weights.detach().mean(1)?)
    }

    fn forward(&self, values: &Values, memo: &mut Buffer) -> Buffer {
        self.0.attend(values, memo, true);
        let ((rows, cols), heads) = (self.shape(), self.0.heads);
        let (mut mean, mut weights) = (Buffer::zeros(rows * cols), memo.iter());
        for (b, queries) in self.0.blocks().zip(self.0.pairing.queries.iter()) {
            for (at, weight) in weights.by_ref().take(heads * b.keys * b.lanes).enumerate() {
                let (query, key) = (at % b.lanes, at / b.lanes % b.keys);
                if query < b.queries {
                    mean[(queries.start + query) * cols + key] += weight / heads as f32;
                }
            }
        }
        mean
    }

    fn backward(&self, _: &Values, _: &[f32], _: Buffer, _: &mut Gradients) {}
}

/// A softmax down each column of `[keys, lanes]`.
fn softmax_columns(scores: &mut [f32], lanes: usize) {
    vectorised!(simd => for at in steps(lanes) {
        let mut largest = splat(simd, f32::MIN);
        for row in scores.chunks_exact(lanes) {
            largest = largest.max(load(simd, &row[at..][..LANES]));
        }
        let mut total = splat(simd, 0.0);
        for row in scores.chunks_exact_mut(lanes) {
            let weight = exp(simd, load(simd, &row[at..][..LANES]) - largest);
            total += weight;
            store(weight, &mut row[at..][..LANES]);
        }
        let scale = splat(simd, 1.0) / total;
        for row in scores.chunks_exact_mut(lanes) {
            store(load(simd, &row[at..][..LANES]) * scale, &mut row[at..][..LANES]);
        }
    });
}

/// Turns the gradient of the weights into that of the scores.
fn softmax_columns_backward(gradient: &mut [f32], weights: &[f32], lanes: usize) {
    vectorised!(simd => for at in steps(lanes) {
        let mut mean = splat(simd, 0.0);
        for (row, weights) in gradient.chunks_exact(lanes).zip(weights.chunks_exact(lanes)) {
            mean += load(simd, &row[at..][..LANES]) * load(simd, &weights[at..][..LANES]);
        }
        for (row, weights) in gradient.chunks_exact_mut(lanes).zip(weights.chunks_exact(lanes)) {
            let centred = load(simd, &row[at..][..LANES]) - mean;
            store(centred * load(simd, &weights[at..][..LANES]), &mut row[at..][..LANES]);
        }
    });
}
