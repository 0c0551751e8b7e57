//! What people see: a game against the engine, its board in the terminal, and analysis.

pub mod analysis;
mod board;
mod session;
pub mod terminal;

pub use session::Session;
