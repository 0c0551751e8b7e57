//! The program as its users run it, with real Stockfish. `scripts/test.sh` installs that.

mod analyse;
mod annotate;
mod classic;
#[cfg(all(feature = "mpi", unix))]
mod cluster;
mod eval;
mod inspect;
mod play;
mod readers;
mod reinforcement;
mod sandbox;
mod scores;
mod searches;
mod sources;
mod stored;
mod terminal;
mod tokenize;
mod train;
