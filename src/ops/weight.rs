//! A parameter of the tuned backend, with the forms in which products read it.

use std::sync::OnceLock;

use super::buffer::Buffer;
use super::kernels::{Format, Int8, Matrix, Packed, Quantised};

pub struct Weight {
    values: Buffer,
    cols: usize,
    pub format: Format,
    /// Its transpose, and itself. Each is packed when a product first asks for it.
    packed: [OnceLock<Packed>; 2],
    int8: Option<(Int8, OnceLock<Quantised>)>,
}

impl Weight {
    pub fn new(values: &[f32], cols: usize, format: Format, int8: Option<Int8>) -> Self {
        let int8 = int8.map(|unit| (unit, OnceLock::new()));
        Self { values: Buffer::lasting(values), cols, format, packed: Default::default(), int8 }
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// What a forward pass multiplies by.
    pub fn transposed(&self) -> &Packed {
        self.packed[0].get_or_init(|| Packed::lasting(self.matrix().t(), self.format))
    }

    /// What a linear layer multiplies by instead, in int8.
    pub fn quantised(&self) -> Option<&Quantised> {
        let (unit, quantised) = self.int8.as_ref()?;
        Some(quantised.get_or_init(|| Quantised::new(&self.values, self.cols, *unit)))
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
        self.int8.iter_mut().for_each(|(_, quantised)| drop(quantised.take()));
        let matrix = Matrix::new(&self.values, self.cols);
        for (packed, matrix) in self.packed.iter_mut().zip([matrix.t(), matrix]) {
            packed.get_mut().into_iter().for_each(|packed| packed.refill(matrix));
        }
    }
}
