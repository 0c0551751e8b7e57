//! Evaluations a second, encoding included, on positions of the model's own games.
//!
//!     cargo bench --bench inference -- [MODEL]

use std::time::Instant;

use anyhow::Result;
use chessformer::arena::{Starts, self_play};
use chessformer::engine::{Evaluator, NeuralPlayer, SearchOptions};
use chessformer::model::Checkpoint;
use chessformer::ops::{Compute, DeviceChoice, Precision};

const GAMES: u64 = 128;

fn main() -> Result<()> {
    let named = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let model = named.as_deref().unwrap_or(Checkpoint::BUILT_IN);
    let compute = Compute::new(DeviceChoice::Auto, Precision::Auto)?;
    let sampling = SearchOptions { temperature: 1.0, ..SearchOptions::default() };
    let mut situations = Vec::new();
    for game in self_play(
        &mut NeuralPlayer::open(model, sampling, &compute)?,
        GAMES,
        Starts::default(),
        None,
        0,
    ) {
        let game = game?;
        situations.extend((0..game.moves().len()).map(|ply| game.situation_at(ply)));
    }
    for compute in [compute.clone(), compute.clone().quickest(), compute.quantised()] {
        let evaluator = Evaluator::open(model, &compute)?;
        for batch in [1, 64, 256] {
            let started = Instant::now();
            for situations in situations.chunks(batch) {
                evaluator.compute(&Vec::from_iter(situations))?;
            }
            let rate = situations.len() as f64 / started.elapsed().as_secs_f64();
            println!("{model} on {compute}, batches of {batch}: {rate:.0} positions/s");
        }
    }
    Ok(())
}
