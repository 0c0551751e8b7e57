//! What every layer may use, and that knows nothing of chess.

pub mod files;
pub mod interrupt;
pub mod panics;
pub mod parallel;
pub mod progress;
pub mod random;
pub mod text;
