//! The program as its users run it, with real Stockfish. `scripts/test.sh` installs that.

mod analyse;
mod annotate;
mod eval;
mod hub;
mod play;
mod readers;
mod sandbox;
mod stored;
mod tokenize;
mod train;
