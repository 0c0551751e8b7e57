//! Positions as network inputs.

pub mod board_tokens;
mod control;
pub mod fen_tokens;
mod outlook;
pub mod pieces;
pub mod planes;
mod tokenizer_file;

pub(crate) use control::Control;
pub use tokenizer_file::{board_tokenizer, fen_tokenizer};
