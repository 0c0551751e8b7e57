//! Positions a second from shards to batches that are ready to run, without and with `outlook`.
//!
//!     RAYON_NUM_THREADS=1 cargo bench --bench loader -- SHARDS

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use chessformer::data::Loader;
use chessformer::model::Batch;
use chessformer::train::Config;
use rayon::prelude::*;

const BATCH: usize = 256;
const DURATION: Duration = Duration::from_secs(2);

fn main() -> Result<()> {
    let Some(folder) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        eprintln!("skipped: the loader's benchmark needs a folder of shards");
        return Ok(());
    };
    let (loader, mut drawn) = (Loader::open(&[folder.parse()?], 0)?, [0]);
    let mut rates = BTreeMap::new();
    for config in ["moveformer", "builtin"] {
        let model = Config::load(config.as_ref(), &[])?.model.build()?;
        let (started, mut positions) = (Instant::now(), 0);
        while started.elapsed() < DURATION {
            let picks = loader.pick(&mut drawn, BATCH).into_par_iter();
            let labels = picks.map(|pick| loader.label(pick, true)).collect::<Result<_>>()?;
            std::hint::black_box(Batch::new(&*model, labels, model.slice_len(), 0.0, Some(0)));
            positions += BATCH;
        }
        rates.insert(config, positions as f64 / started.elapsed().as_secs_f64());
    }
    println!("{}", serde_json::to_string(&rates)?);
    Ok(())
}
