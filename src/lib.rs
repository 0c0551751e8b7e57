//! From chess games to a trained neural player and an honest rating.
//!
//! ```
//! use chessformer::chess::{Game, parse_fen, uci};
//! use chessformer::engine::{NeuralPlayer, SearchOptions, Turn};
//! use chessformer::ops::Compute;
//!
//! let player = NeuralPlayer::open("builtin", SearchOptions::default(), &Compute::CPU)?;
//! let game = Game::new(parse_fen("6k1/5ppp/8/8/8/8/8/R5K1 w - - 0 1")?.position);
//! let opinion = player.think(&[Turn { game: &game, id: 0 }])?.remove(0);
//! assert_eq!(opinion.choice.map(|best| uci(best).to_string()), Some("a1a8".into()));
//! # anyhow::Ok(())
//! ```
//!
//! `docs/architecture.md` says how the modules fit together.

pub mod arena;
pub mod chess;
pub mod cli;
pub mod data;
pub mod encode;
pub mod engine;
pub mod fetch;
pub mod formats;
pub mod front;
pub mod model;
pub mod ops;
pub mod stockfish;
pub mod support;
pub mod train;
