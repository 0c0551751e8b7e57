//! From positions to labels, from labels to shards, and from shards to batches.

pub mod annotate;
mod balance;
mod dataset;
mod engine_pool;
mod filter;
mod loader;
mod packing;
mod record;
mod selection;
mod shard;
pub mod summary;
pub mod tokenize;

pub use dataset::{Dataset, Origin, Split};
pub use engine_pool::EnginePool;
pub use filter::GameFilter;
pub use loader::{Loader, Pick, Source};
pub use packing::labels_of;
pub use selection::Selection;
