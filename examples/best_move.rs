//! A FEN in, a move out: `cargo run --release --example best_move -- FEN`.

use chessformer::engine::{NeuralPlayer, Search, SearchOptions};
use chessformer::ops::Compute;

fn main() -> anyhow::Result<()> {
    let fen = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let player = NeuralPlayer::open("builtin", SearchOptions::of(Search::Mcts), &Compute::CPU)?;
    println!("{}", player.best_move(&fen)?.as_deref().unwrap_or("There is no legal move."));
    Ok(())
}
