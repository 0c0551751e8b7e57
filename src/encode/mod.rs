//! Positions as network inputs.

mod control;
pub mod fen_tokens;
pub mod pieces;
mod tokenizer_file;

pub use tokenizer_file::fen_tokenizer;
