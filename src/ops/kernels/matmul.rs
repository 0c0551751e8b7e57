//! Matrix products in f32, by the `gemm` crate.

/// A row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    pub(super) is_transposed: bool,
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(cols));
        Self { values, rows: values.len() / cols, cols, is_transposed: false }
    }

    pub fn t(self) -> Self {
        Self { rows: self.cols, cols: self.rows, is_transposed: !self.is_transposed, ..self }
    }

    /// The steps between columns and between rows.
    fn strides(self) -> (isize, isize) {
        if self.is_transposed { (self.rows as isize, 1) } else { (1, self.cols as isize) }
    }
}

/// `c = a * b`, or `c += a * b`. With `b` prepared, the factors are rounded to bf16.
pub fn multiply(
    c: &mut [f32],
    a: Matrix,
    b: Matrix,
    prepared: Option<&super::Prepared>,
    adds: bool,
) {
    assert!(a.cols == b.rows && c.len() == a.rows * b.cols);
    if let Some(prepared) = prepared {
        return prepared.multiply(c, a, adds);
    }
    let ((a_col, a_row), (b_col, b_row)) = (a.strides(), b.strides());
    // SAFETY: a `Matrix` holds exactly `rows * cols` values, the shapes were checked above, and `c`
    // cannot overlap a factor.
    unsafe {
        gemm::gemm(
            a.rows,
            b.cols,
            a.cols,
            c.as_mut_ptr(),
            1,
            b.cols as isize,
            adds,
            a.values.as_ptr(),
            a_col,
            a_row,
            b.values.as_ptr(),
            b_col,
            b_row,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
