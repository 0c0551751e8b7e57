//! Differentiable operations, and the backends that run them.
//!
//! A model records its forward pass once, as a [`Graph`] of operations on matrices. Every operation
//! has a plain candle definition and a tuned CPU kernel with its own backward pass, and most have
//! CUDA kernels. The tests hold all of them to the same values and gradients.
//!
//! The rows of a matrix are the tokens of many positions, without padding; [`Spans`] tell the
//! positions apart.

mod activation;
mod arrange;
mod attention;
mod backend;
mod batch_norm;
mod buffer;
mod constants;
mod convolution;
#[cfg(feature = "cuda")]
mod cuda;
mod dropout;
mod gate;
mod gather;
mod graph;
mod kernels;
mod layout;
mod linear;
mod loss;
mod norm;
mod pairing;
mod pool;
mod spans;
mod square_pairs;
#[cfg(test)]
mod tests;
mod update;
mod weight;

pub use activation::{Gelu, Relu, Scale, SwiGlu};
pub use arrange::{Input, Pick, Reshape};
pub use attention::{Attention, AttentionWeights};
pub use backend::{Backend, Compute, DeviceChoice, Outputs, Precision, Store, relative_difference};
pub use batch_norm::{BatchNorm, Moments};
pub use convolution::Convolution;
pub use dropout::{Dropout, Mask};
pub use gate::Gate;
pub use gather::{Gather, NO_ROW};
pub use graph::{Graph, Node, Training};
pub use kernels::{SQUARES, softmax};
pub use layout::{Init, Layout, Role, Weights};
pub use linear::Linear;
pub use loss::{PolicyLoss, PolicyMeasure, ValueLoss, ValueMeasure};
pub use norm::{LayerNorm, RmsNorm};
pub use pairing::{BIAS_COLUMNS, Geometry, Link, Pairing};
pub use pool::Pool;
pub use spans::Spans;
pub use square_pairs::SquarePairs;
pub use update::Update;
