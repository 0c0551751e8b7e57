//! From chess games to a trained neural player and an honest rating.
//!
//! ```
//! use chessformer::engine::{NeuralPlayer, Search, SearchOptions};
//! use chessformer::ops::Compute;
//!
//! let player = NeuralPlayer::open("builtin", SearchOptions::of(Search::Mcts), &Compute::CPU)?;
//! let best = player.best_move("6k1/5ppp/8/8/8/8/8/R5K1 w - - 0 1")?;
//! assert_eq!(best.as_deref(), Some("a1a8"));
//! # anyhow::Ok(())
//! ```
//!
//! `think` takes many games at once, each with its history, and gives the whole opinion:
//!
//! ```
//! use chessformer::chess::Game;
//! use chessformer::engine::{NeuralPlayer, SearchOptions, Turn};
//! use chessformer::ops::Compute;
//!
//! let player = NeuralPlayer::open("builtin", SearchOptions::default(), &Compute::CPU)?;
//! let opinion = player.think(&[Turn { game: &Game::default(), id: 0 }])?.remove(0);
//! assert_eq!(opinion.evaluation.policy.len(), 20);
//! assert_eq!(opinion.choice, Some(opinion.evaluation.policy[0].0));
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
