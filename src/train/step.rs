//! The one optimizer step: accumulate, check, clip, update.

use anyhow::Result;

use super::Cluster;
use super::config::{Optimizer, TrainConfig};
use crate::ops::{Backend, Graph, Outputs, Update};

/// The loss has exploded, or it or its gradient is not a finite number.
#[derive(Debug)]
pub struct Diverged;

impl std::fmt::Display for Diverged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the loss has exploded")
    }
}

/// How a batch is cut up, among processes and so that each has at most `train.micro_batch`
/// positions in memory.
#[derive(Clone, Copy)]
pub struct Slicing {
    pub len: usize,
    at_once: usize,
    cluster: Cluster,
}

impl Slicing {
    pub fn new(config: &TrainConfig, preferred_len: usize, cluster: Cluster) -> Self {
        let in_memory = config.micro_batch.unwrap_or(usize::MAX);
        // Every process needs a slice.
        let len = preferred_len.min(in_memory).min(config.batch_size / cluster.size).max(1);
        Self { len, at_once: in_memory / len, cluster }
    }
}

/// Takes step `number`, counted from 1, and returns the graphs' outputs and the gradient's norm.
/// It fails with [`Diverged`] before any weight changes.
pub fn step(
    backend: &mut dyn Backend,
    graphs: &[Graph],
    slicing: Slicing,
    config: &TrainConfig,
    (number, rate): (u64, f64),
) -> Result<(Vec<Outputs>, f32)> {
    let outputs = backend.accumulate(graphs, slicing.at_once)?;
    let is_finite = outputs.iter().flatten().flatten().all(|value| value.is_finite());
    let is_finite = slicing.cluster.add_gradients(backend, is_finite)?;
    let norm = backend.gradient_norm()?;
    anyhow::ensure!(is_finite && norm.is_finite(), Diverged);
    let clip = config.clip as f32;
    backend.update(&Update {
        step: number,
        rate: rate as f32,
        betas: config.betas.map(|beta| beta as f32),
        weight_decay: config.weight_decay as f32,
        uses_muon: config.optimizer == Optimizer::Muon,
        gradient_scale: if clip > 0.0 && norm > clip { clip / norm } else { 1.0 },
    })?;
    Ok((outputs, norm))
}
