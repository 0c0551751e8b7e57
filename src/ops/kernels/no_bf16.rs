//! Processors for which there is no bf16 kernel.

use std::ops::Range;

use super::tile::Job;

#[derive(Clone, Copy)]
pub enum Unit {}

impl Unit {
    pub fn detect() -> Option<Self> {
        None
    }
}

pub(super) fn tiles(unit: Unit, _: &Job, _: Range<usize>) {
    match unit {}
}

pub(super) fn pair_neighbours(unit: Unit, _: &mut [f32], _: &[f32]) {
    match unit {}
}

pub(super) fn pair_rows(unit: Unit, _: &mut [f32], _: usize, _: [&[f32]; 2]) {
    match unit {}
}
