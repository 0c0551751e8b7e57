//! From positions to labels, from labels to shards, and from shards to batches.

pub mod annotate;
mod balance;
mod dataset;
mod loader;
mod packing;
mod record;
mod selection;
mod shard;
mod teachers;
pub mod tokenize;

pub use dataset::{Dataset, Split};
pub use loader::{Loader, Pick, Source};
pub use selection::Selection;
pub use teachers::Teachers;
