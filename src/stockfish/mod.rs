//! Stockfish, or any UCI engine, as a child process.

mod locate;
mod process;
mod protocol;

pub use locate::locate;
pub use process::{Engine, Launcher, Setup};
pub use protocol::{Analysis, Budget, parse_analysis, parse_option};
