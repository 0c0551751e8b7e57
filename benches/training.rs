//! Positions a second through each stage of training, for each architecture: `cargo bench`.

use std::time::{Duration, Instant};

use chessformer::chess::random_labels;
use chessformer::model::{Batch, ModelConfig};
use chessformer::ops::{Compute, DeviceChoice, Precision};

const BATCH: usize = 256;
const DURATION: Duration = Duration::from_secs(2);

fn time<T>(stage: &str, mut work: impl FnMut() -> T) {
    std::hint::black_box(work());
    let (started, mut batches) = (Instant::now(), 0);
    while started.elapsed() < DURATION {
        std::hint::black_box(work());
        batches += 1;
    }
    println!("  {:>9.0}  {stage}", (batches * BATCH) as f64 / started.elapsed().as_secs_f64());
}

fn main() -> anyhow::Result<()> {
    let labels: Vec<_> = random_labels(BATCH * 7, 1).into_iter().step_by(7).collect();
    let bf16 = Compute::new(DeviceChoice::Cpu, Precision::Bf16).ok();
    for config in ModelConfig::small_examples() {
        let model = config.build()?;
        println!("{}, {} parameters", config.architecture(), model.layout().size());
        time("encoding", || Batch::new(&*model, labels.clone(), model.slice_len(), 0.0, Some(0)));
        for compute in [Compute::REFERENCE, Compute::CPU].into_iter().chain(bf16.clone()) {
            let mut backend = compute.load(model.layout(), model.layout().initial_weights(0))?;
            let graphs = Batch::new(
                &*model,
                labels.clone(),
                backend.slice_len(model.slice_len()),
                0.0,
                Some(0),
            )
            .graphs;
            time(&format!("forward, on {compute}"), || backend.evaluate(&graphs).unwrap());
            time(&format!("forward and backward, on {compute}"), || {
                backend.accumulate(&graphs, usize::MAX).unwrap()
            });
        }
    }
    Ok(())
}
