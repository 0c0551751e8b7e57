//! Training: the optimizer step, schedules, the run folder, and supervised learning over them.

mod config;
pub mod device_check;
pub mod report;
mod run_folder;
mod schedule;
mod step;
pub mod supervised;
mod tensorboard;

pub use config::Config;
pub use run_folder::History;
