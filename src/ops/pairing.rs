//! Which tokens attend to which, and which entries of a learned table bias each pair.

use candle_core::{Result, Tensor};

use super::kernels::add_lookups;
use super::{NO_ROW, Spans};

/// The width of a bias table: every value of a `u8`, so that lookups need no check.
pub const BIAS_COLUMNS: usize = 256;

/// In each position, every query attends to every key. A position has at least one of each.
#[derive(Clone, Debug, Default)]
pub struct Pairing {
    pub queries: Spans,
    pub keys: Spans,
    pub geometry: Geometry,
}

/// A pair's bias is the table's column `query_code + key_code`, plus the column of its link if it
/// has one. Attention without a bias leaves all of this empty.
#[derive(Clone, Debug, Default)]
pub struct Geometry {
    pub query_codes: Vec<u8>,
    pub key_codes: Vec<u8>,
    /// At most one for each pair.
    pub links: Vec<Link>,
    pub link_spans: Spans,
}

/// Queries and keys are counted within their position. The column is above 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit)]
#[repr(C)]
pub struct Link {
    pub query: u8,
    pub key: u8,
    pub column: u8,
}

/// The geometry of one position, for scores laid out as `[key, query]` with `stride` between keys.
pub(super) struct PairBias<'a> {
    query_codes: &'a [u8],
    key_codes: &'a [u8],
    links: &'a [Link],
    stride: usize,
}

impl Pairing {
    pub(super) fn bias_of(&self, position: usize, stride: usize) -> PairBias<'_> {
        PairBias {
            query_codes: &self.geometry.query_codes[self.queries.get(position)],
            key_codes: &self.geometry.key_codes[self.keys.get(position)],
            links: &self.geometry.links[self.geometry.link_spans.get(position)],
            stride,
        }
    }

    /// `[heads, BIAS_COLUMNS]` to `[positions, heads, longest query span, longest key span]`.
    pub(super) fn plain_bias(&self, table: &Tensor) -> Result<Tensor> {
        let (positions, queries, keys) =
            (self.keys.count(), self.queries.longest(), self.keys.longest());
        let mut columns = vec![[NO_ROW; 2]; positions * queries * keys];
        for (position, columns) in columns.chunks_mut(queries * keys).enumerate() {
            let bias = self.bias_of(position, 0);
            for (query, &query_code) in bias.query_codes.iter().enumerate() {
                for (key, &key_code) in bias.key_codes.iter().enumerate() {
                    columns[query * keys + key][0] = query_code.wrapping_add(key_code).into();
                }
            }
            for link in bias.links {
                columns[usize::from(link.query) * keys + usize::from(link.key)][1] =
                    link.column.into();
            }
        }
        // A copy of the table for each position lets a GPU add up their gradients side by side.
        let heads = table.dim(0)?;
        let tables = table.broadcast_left(positions)?.contiguous()?;
        let columns =
            Tensor::from_vec(columns.into_flattened(), (positions, 1, ()), table.device())?;
        let columns = columns.broadcast_as((positions, heads, queries * keys * 2))?.contiguous()?;
        tables.gather(&columns, 2)?.reshape((positions, heads, queries, keys, 2))?.sum(4)
    }
}

impl PairBias<'_> {
    pub fn add_to(&self, scores: &mut [f32], table: &[f32; BIAS_COLUMNS]) {
        add_lookups((scores, self.stride), [self.key_codes, self.query_codes], table);
        for link in self.links {
            scores[self.place(link)] += table[usize::from(link.column)];
        }
    }

    pub fn collect_gradient(&self, d_scores: &[f32], d_table: &mut [f32; BIAS_COLUMNS]) {
        for (d_scores, key_code) in d_scores.chunks(self.stride).zip(self.key_codes) {
            for (d_score, query_code) in d_scores.iter().zip(self.query_codes) {
                d_table[usize::from(query_code.wrapping_add(*key_code))] += d_score;
            }
        }
        for link in self.links {
            d_table[usize::from(link.column)] += d_scores[self.place(link)];
        }
    }

    fn place(&self, link: &Link) -> usize {
        usize::from(link.key) * self.stride + usize::from(link.query)
    }
}
