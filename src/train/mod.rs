//! Training: the optimizer step, schedules, the run folder, and supervised learning over them.

mod batch;
mod config;
pub mod device_check;
mod run_folder;
mod schedule;
mod step;
pub mod supervised;

pub use batch::{Batch, Figures};
pub use config::Config;
