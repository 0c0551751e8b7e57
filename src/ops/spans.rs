//! Which rows belong to which position.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::NO_ROW;

/// Far enough below any logit to vanish in a softmax, and finite so that gradients are too.
const MASKED: f32 = -1e30;

/// Consecutive runs of rows, one for each position.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spans {
    ends: Vec<usize>,
}

impl FromIterator<usize> for Spans {
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        let mut spans = Self::default();
        lengths.into_iter().for_each(|len| spans.push(len));
        spans
    }
}

impl Spans {
    pub fn uniform(count: usize, len: usize) -> Self {
        std::iter::repeat_n(len, count).collect()
    }

    pub fn push(&mut self, len: usize) {
        self.ends.push(self.rows() + len);
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn get(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count()).map(|index| self.get(index))
    }

    pub(super) fn longest(&self) -> usize {
        self.iter().map(|span| span.len()).max().unwrap_or(0)
    }

    #[cfg(feature = "cuda")]
    pub(super) fn ends(&self) -> Vec<u32> {
        self.ends.iter().map(|&end| end as u32).collect()
    }

    fn is_uniform(&self) -> bool {
        self.count() * self.longest() == self.rows()
    }

    /// For each of the `count * longest` padded places, its row if it has one.
    fn places(&self) -> impl Iterator<Item = Option<usize>> {
        let longest = self.longest();
        self.iter().flat_map(move |span| {
            (span.start..span.start + longest).map(move |row| (row < span.end).then_some(row))
        })
    }

    /// `[rows, width]` to `[count, longest, width]`, padded with zeros.
    pub(super) fn pad(&self, x: &Tensor) -> Result<Tensor> {
        let shape = (self.count(), self.longest(), x.dim(1)?);
        if self.is_uniform() {
            return x.reshape(shape);
        }
        let rows = self.places().map(|row| row.map_or(NO_ROW, |row| row as u32));
        x.contiguous()?.index_select(&Tensor::from_iter(rows, x.device())?, 0)?.reshape(shape)
    }

    /// `[count, longest, width]` to `[rows, width]`.
    pub(super) fn unpad(&self, x: &Tensor) -> Result<Tensor> {
        let flat = x.flatten_to(1)?;
        if self.is_uniform() {
            return Ok(flat);
        }
        let places = self.places().zip(0u32..).filter_map(|(row, place)| row.and(Some(place)));
        flat.index_select(&Tensor::from_iter(places, x.device())?, 0)
    }

    /// `[count, longest]`, to add to logits so that padding gets no probability.
    pub(super) fn mask(&self, device: &Device) -> Result<Tensor> {
        let mask = self.places().map(|row| row.map_or(MASKED, |_| 0.0));
        Tensor::from_iter(mask, device)?.reshape((self.count(), self.longest()))
    }

    /// `rows` logits in any shape to `[count, longest]`, with the padding masked.
    pub(super) fn pad_logits(&self, logits: &Tensor) -> Result<Tensor> {
        self.pad(&logits.reshape((self.rows(), 1))?)?.squeeze(2)? + self.mask(logits.device())?
    }
}
