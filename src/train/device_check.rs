//! Whether a device computes what the tuned CPU kernels do, for every architecture.

use anyhow::Result;
use serde::Serialize;

use super::Cluster;
use super::config::TrainConfig;
use super::step::{Slicing, step};
use crate::chess::random_labels;
use crate::model::{Batch, Model, ModelConfig};
use crate::ops::{Compute, Precision, Store, Weights, relative_difference};

const POSITIONS: usize = 48;
/// The largest relative difference that rounding explains.
const F32_TOLERANCE: f32 = 1e-3;
const REDUCED_TOLERANCE: f32 = 5e-2;
/// Optimizers magnify the smallest parts of a gradient, and their rounding with it.
const UPDATE_ALLOWANCE: f32 = 10.0;
/// Rounding switches a few ReLUs on or off, and each then changes a whole term of the gradient.
const RELU_ALLOWANCE: f32 = 4.0;
/// Unrelated updates differ by about 1.4.
const LARGEST_UPDATE_DIFFERENCE: f32 = 0.8;
const NOISE: f32 = 1e-6;

/// Each figure is the largest relative difference of any one tensor.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub architecture: &'static str,
    pub outputs: f32,
    pub gradients: f32,
    /// Of the change in the weights over one optimizer step.
    pub update: f32,
    pub passed: bool,
}

pub fn compare_with_cpu(compute: &Compute) -> Result<Vec<Comparison>> {
    let compare = |config: ModelConfig| {
        let model = config.build()?;
        let (mut found, mut expected) =
            (exercise(&*model, compute)?, exercise(&*model, &Compute::CPU)?);
        ignore_rounding_noise([&mut found, &mut expected]);
        let [outputs, gradients, update] = std::array::from_fn(|at| {
            let differences =
                found[at].iter().zip(&expected[at]).map(|(a, b)| relative_difference(a, b));
            differences.map(f32::abs).max_by(f32::total_cmp).unwrap_or(f32::NAN)
        });
        let tolerance =
            if compute.precision() == Precision::F32 { F32_TOLERANCE } else { REDUCED_TOLERANCE };
        let has_relus = matches!(config, ModelConfig::Cnn(_) | ModelConfig::Resnet(_));
        let of_gradients = tolerance * if has_relus { RELU_ALLOWANCE } else { 1.0 };
        let of_update = (UPDATE_ALLOWANCE * of_gradients).min(LARGEST_UPDATE_DIFFERENCE);
        let passed = outputs < tolerance && gradients < of_gradients && update < of_update;
        Ok(Comparison { architecture: config.architecture(), outputs, gradients, update, passed })
    };
    ModelConfig::small_examples().into_iter().map(compare).collect()
}

/// A bias that shifts all the inputs of a softmax has no gradient but rounding noise, which AdamW
/// turns into a full step. Such weights are left out where both sides agree that they are such.
fn ignore_rounding_noise(mut sides: [&mut [Weights; 3]; 2]) {
    for parameter in 0..sides[0][1].len() {
        for at in 0..sides[0][1][parameter].len() {
            if sides.iter().all(|[_, gradients, _]| gradients[parameter][at].abs() < NOISE) {
                for [_, gradients, changes] in &mut sides {
                    (gradients[parameter][at], changes[parameter][at]) = (0.0, 0.0);
                }
            }
        }
    }
}

/// The outputs, the gradients and the change in the weights, from one seeded batch.
fn exercise(model: &dyn Model, compute: &Compute) -> Result<[Weights; 3]> {
    // Spread over whole games, so that positions of all sizes meet in one batch.
    let labels = random_labels(POSITIONS * 11, 1).into_iter().step_by(11).collect();
    let batch = Batch::new(model, labels, POSITIONS, 0.1, Some(0));
    let start = model.layout().initial_weights(1);
    let mut backend = compute.load(model.layout(), start.clone())?;
    let outputs = backend.accumulate(&batch.graphs, 1)?.remove(0);
    let gradients = backend.read(Store::Gradients)?;

    let (config, mut backend) =
        (TrainConfig::default(), compute.load(model.layout(), start.clone())?);
    step(
        &mut *backend,
        &batch.graphs,
        Slicing::new(&config, POSITIONS, Cluster::ALONE),
        &config,
        (1, config.learning_rate),
    )?;
    let mut changes = backend.read(Store::Weights)?;
    changes
        .iter_mut()
        .flatten()
        .zip(start.iter().flatten())
        .for_each(|(after, before)| *after -= before);
    Ok([outputs, gradients, changes])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::DeviceChoice;

    #[test]
    fn whole_models_agree_between_plain_candle_and_the_kernels() {
        let bf16 = Compute::new(DeviceChoice::Cpu, Precision::Bf16).ok();
        for compute in [Compute::REFERENCE].into_iter().chain(bf16) {
            for comparison in compare_with_cpu(&compute).unwrap() {
                assert!(
                    comparison.passed && comparison.gradients > 0.0,
                    "{compute}: {comparison:?}"
                );
            }
        }
    }
}
