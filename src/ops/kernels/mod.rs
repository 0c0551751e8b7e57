//! CPU arithmetic, with the instructions chosen at run time, and the CUDA kernels.
//! Apart from mapping a shard into memory, all of the project's `unsafe` is here.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod bf16;
#[cfg(not(target_arch = "x86_64"))]
#[path = "no_bf16.rs"]
mod bf16;
mod boards;
mod format;
#[cfg(feature = "cuda")]
pub mod gpu;
#[cfg(target_arch = "x86_64")]
mod int8;
#[cfg(not(target_arch = "x86_64"))]
#[path = "no_int8.rs"]
mod int8;
mod lookups;
mod matmul;
mod product;
mod quantised;
pub mod simd;
mod small;
mod tile;
mod vectors;

pub use boards::{Boards, SIDE, SQUARES};
pub use format::Format;
pub use int8::Int8;
pub use lookups::add_lookups;
pub use matmul::{Matrix, Packed, multiply};
pub use product::{Onto, Target};
pub use quantised::Quantised;
pub use small::{Strided, small_product, transpose};
pub use vectors::{add, add_rows, add_scaled, softmax, sum_of_squares};
