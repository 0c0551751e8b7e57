//! Processors for which there is no int8 kernel.

use std::ops::Range;

use super::tile::Job;

#[derive(Clone, Copy)]
pub enum Int8 {}

impl Int8 {
    pub fn detect() -> Option<Self> {
        None
    }
}

pub(super) fn tiles(unit: Int8, _: &Job, _: Range<usize>) {
    match unit {}
}
