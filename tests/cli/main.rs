//! The program as its users run it, with real Stockfish. `scripts/test.sh` installs that.

mod analyse;
mod annotate;
mod classic;
mod eval;
mod play;
mod readers;
mod sandbox;
mod searches;
mod sources;
mod stored;
mod terminal;
mod tokenize;
mod train;
