//! What people see: a game against the engine, its board in the terminal and the browser, analysis, and UCI.

pub mod analysis;
mod board;
mod review;
mod session;
pub mod terminal;
pub mod uci;
pub mod web;

pub use board::Pieces;
pub use session::Session;
