//! Training: the optimizer step, schedules, the run folder, and supervised and reinforcement
//! learning over them.

mod cluster;
mod config;
mod course;
pub mod device_check;
mod idle_keys;
mod overrides;
pub mod report;
pub mod rl;
mod run;
mod run_folder;
mod schedule;
mod step;
pub mod supervised;
mod tensorboard;

pub use cluster::Cluster;
pub use config::Config;
pub use run::{Options, Report};
pub use run_folder::{History, SETTINGS};
