//! From positions to labels, from labels to shards, and from shards to batches.

pub mod annotate;
mod balance;
mod dataset;
mod engine_pool;
mod loader;
mod packing;
mod record;
mod selection;
mod shard;
pub mod tokenize;

pub use dataset::{Dataset, Split};
pub use engine_pool::EnginePool;
pub use loader::{Loader, Pick, Source};
pub use selection::Selection;
