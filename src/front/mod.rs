//! What people see: a game against the engine, its board in the terminal, analysis, and UCI.

pub mod analysis;
mod board;
mod review;
mod session;
pub mod terminal;
pub mod uci;

pub use session::Session;
