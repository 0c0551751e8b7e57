//! A parameter of the tuned backend, with the forms in which products read it.

use std::sync::OnceLock;

use super::buffer::Buffer;
use super::kernels::{Format, Matrix, Packed};

pub struct Weight {
    values: Buffer,
    cols: usize,
    pub format: Format,
    /// Its transpose, and itself. Each is packed when a product first asks for it.
    packed: [OnceLock<Packed>; 2],
}

impl Weight {
    pub fn new(values: &[f32], cols: usize, format: Format) -> Self {
        Self { values: Buffer::lasting(values), cols, format, packed: Default::default() }
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// What a forward pass multiplies by.
    pub fn transposed(&self) -> &Packed {
        self.packed[0].get_or_init(|| Packed::lasting(self.matrix().t(), self.format))
    }

    /// What a backward pass multiplies by.
    pub fn straight(&self) -> &Packed {
        self.packed[1].get_or_init(|| Packed::lasting(self.matrix(), self.format))
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.values, self.cols)
    }

    pub fn change(&mut self, change: impl FnOnce(&mut [f32])) {
        change(&mut self.values);
        let matrix = Matrix::new(&self.values, self.cols);
        for (packed, matrix) in self.packed.iter_mut().zip([matrix.t(), matrix]) {
            packed.get_mut().into_iter().for_each(|packed| packed.refill(matrix));
        }
    }
}
