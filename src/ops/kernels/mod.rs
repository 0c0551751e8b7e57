//! Single-threaded CPU arithmetic, with the instructions chosen at run time, and the CUDA kernels.
//! Apart from mapping a shard into memory, all of the project's `unsafe` is here.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod bf16;
#[cfg(not(target_arch = "x86_64"))]
#[path = "no_bf16.rs"]
mod bf16;
#[cfg(feature = "cuda")]
pub mod gpu;
mod matmul;
pub mod simd;
mod tiles;
mod vectors;

pub use bf16::{Prepared, has_bf16};
pub use matmul::{Matrix, multiply};
pub use tiles::{Strided, small_product, transpose};
pub use vectors::{add, add_scaled, softmax, sum_of_squares};
