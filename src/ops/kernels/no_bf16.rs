//! Processors for which there is no bf16 kernel.

use super::Matrix;

pub fn has_bf16() -> bool {
    false
}

pub enum Prepared {}

impl Prepared {
    pub fn new(_: Matrix) -> Option<Self> {
        None
    }

    pub(super) fn multiply(&self, _: &mut [f32], _: Matrix, _: bool) {
        match *self {}
    }
}
