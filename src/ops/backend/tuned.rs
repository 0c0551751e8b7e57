//! Runs the tuned kernels. Each thread takes a whole slice of the batch, forwards and backwards.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};

use anyhow::Result;
use rayon::prelude::*;

use super::{Backend, Outputs, Store};
use crate::ops::buffer::Buffer;
use crate::ops::graph::{Gradients, Observation, Values};
use crate::ops::kernels::simd::vectorised;
use crate::ops::kernels::{Format, Int8, sum_of_squares};
use crate::ops::layout::Parameter;
use crate::ops::weight::Weight;
use crate::ops::{Graph, Layout, Role, Update, Weights};

/// From this many parameters, one product takes long enough to be worth waking another thread for.
const LARGE_MODEL: usize = 20_000_000;

pub struct Tuned {
    layout: Layout,
    format: Format,
    int8: Option<Int8>,
    is_large: bool,
    weights: Vec<Weight>,
    /// These three are empty until training needs them.
    gradients: Vec<Buffer>,
    moments: Vec<[Buffer; 2]>,
    /// Room for the gradients of the slices in progress, zero between them.
    scratch: Mutex<Vec<Gradients>>,
}

impl Tuned {
    pub fn new(layout: &Layout, weights: Weights, format: Format, int8: Option<Int8>) -> Self {
        Self {
            layout: layout.clone(),
            format,
            int8,
            is_large: layout.size() >= LARGE_MODEL,
            weights: load(layout, weights, format, int8),
            gradients: Vec::new(),
            moments: Vec::new(),
            scratch: Mutex::default(),
        }
    }

    fn zeros(&self) -> impl Iterator<Item = Buffer> {
        self.weights.iter().map(|weight| Buffer::exact(weight.values().len()))
    }

    fn prepare_moments(&mut self) {
        if self.moments.is_empty() {
            self.moments = self.zeros().zip(self.zeros()).map(Into::into).collect();
        }
    }
}

/// Only hidden matrices are rounded. Output layers stay in f32.
fn load(layout: &Layout, weights: Weights, format: Format, int8: Option<Int8>) -> Vec<Weight> {
    let load = |(parameter, values): (&Parameter, Vec<f32>)| {
        let (format, int8) =
            if parameter.role == Role::Hidden { (format, int8) } else { (Format::F32, None) };
        Weight::new(&values, parameter.node.cols, format, int8)
    };
    layout.parameters().iter().zip(weights).map(load).collect()
}

fn outputs(graph: &Graph, values: &Values) -> Outputs {
    graph.outputs.iter().map(|&node| values[node].to_vec()).collect()
}

/// Each result is freed after its last reader, so that the next ones find its memory in the cache.
fn forward(graph: &Graph, weights: &[Weight], is_rough: bool, is_shared: bool) -> Outputs {
    let results = Vec::with_capacity(graph.ops.len());
    let mut values = Values { weights, results, needs_memos: false, is_rough, is_shared };
    let inputs: Vec<_> = graph.ops.iter().map(|op| op.inputs()).collect();
    let mut readers = vec![0u32; weights.len() + graph.ops.len()];
    inputs.iter().flatten().chain(&graph.outputs).for_each(|node| readers[node.id] += 1);
    for (op, inputs) in graph.ops.iter().zip(inputs) {
        let result = op.forward(&values, &mut Buffer::default());
        values.results.push(result);
        inputs.iter().for_each(|input| readers[input.id] -= 1);
        let own = weights.len() + values.results.len() - 1;
        for id in inputs.iter().map(|input| input.id).chain([own]) {
            if readers[id] == 0 && id >= weights.len() {
                values.results[id - weights.len()] = Buffer::default();
            }
        }
    }
    outputs(graph, &values)
}

fn forward_and_backward(graph: &Graph, weights: &[Weight], gradients: &mut Gradients) -> Outputs {
    let results = Vec::with_capacity(graph.ops.len());
    let mut values =
        Values { weights, results, needs_memos: true, is_rough: false, is_shared: false };
    let mut memos = Vec::with_capacity(graph.ops.len());
    for op in &graph.ops {
        let mut memo = Buffer::default();
        let result = op.forward(&values, &mut memo);
        values.results.push(result);
        memos.push(memo);
    }
    let outputs = outputs(graph, &values);
    gradients.0.resize_with(weights.len() + graph.ops.len(), || None);
    for &(node, weight) in &graph.objective {
        gradients.of(node).iter_mut().for_each(|gradient| *gradient += weight);
    }
    for &Observation { statistic, measured, share } in &graph.observations {
        let distances = values[measured].iter().zip(&values[statistic]).map(|(new, old)| new - old);
        gradients.of(statistic).iter_mut().zip(distances).for_each(|(sum, d)| *sum += share * d);
    }
    for (op, memo) in graph.ops.iter().zip(memos).rev() {
        // Freed now, the result's memory is still in cache for the gradients.
        values.results.pop();
        if let Some(dy) = gradients.0.pop().flatten() {
            op.backward(&values, &memo, dy, gradients);
        }
    }
    outputs
}

/// `sum += part`, leaving zeros in `part`.
fn drain_into(sum: &mut [f32], part: &mut [f32]) {
    vectorised!(_ => sum.iter_mut().zip(part).for_each(|(sum, part)| *sum += std::mem::take(part)));
}

impl Backend for Tuned {
    fn slice_len(&self, cache_sized: usize) -> usize {
        cache_sized
    }

    fn evaluate(&self, graphs: &[Graph]) -> Result<Vec<Outputs>> {
        let is_shared = self.is_large && graphs.len() < rayon::current_num_threads();
        Ok(graphs
            .par_iter()
            .map(|graph| forward(graph, &self.weights, self.int8.is_some(), is_shared))
            .collect())
    }

    fn accumulate(&mut self, graphs: &[Graph], at_once: usize) -> Result<Vec<Outputs>> {
        const POISON: &str = "a panic in a slice is caught";
        let mut sums = std::mem::take(&mut self.gradients);
        if sums.is_empty() {
            sums = self.zeros().collect();
        }
        let workers = rayon::current_num_threads().min(at_once).min(graphs.len()).max(1);
        let (next_slice, turn_passed) = (AtomicUsize::new(0), Condvar::new());
        let finished = Mutex::new((Vec::new(), Gradients(sums.into_iter().map(Some).collect())));
        // Even a slice that panics takes its turn, or the others would wait for ever.
        let run = |graph, gradients: &mut Gradients| {
            catch_unwind(AssertUnwindSafe(|| forward_and_backward(graph, &self.weights, gradients)))
        };
        // Slices are added in order, so the sum is the same for any number of threads.
        let take_slice = |slice: usize, graph| {
            // The first works on the sums themselves, which saves a copy of the model.
            let apart = (slice > 0).then(|| {
                let spare = self.scratch.lock().expect(POISON).pop();
                let mut part = spare.unwrap_or_else(|| Gradients(self.zeros().map(Some).collect()));
                (run(graph, &mut part), part)
            });
            let waiting = finished.lock().expect(POISON);
            let turn = turn_passed.wait_while(waiting, |(done, _)| done.len() != slice);
            let (done, sums) = &mut *turn.expect(POISON);
            if let Some((outputs, mut part)) = apart {
                let pairs = sums.0.iter_mut().flatten().zip(part.0.iter_mut().flatten());
                pairs.for_each(|(sum, part)| drain_into(sum, part));
                self.scratch.lock().expect(POISON).push(part);
                done.push(outputs);
            } else {
                done.push(run(graph, sums));
            }
            turn_passed.notify_all();
        };
        (0..workers).into_par_iter().with_max_len(1).for_each(|_| {
            loop {
                let slice = next_slice.fetch_add(1, Ordering::Relaxed);
                let Some(graph) = graphs.get(slice) else { break };
                take_slice(slice, graph);
            }
        });
        let (done, sums) = finished.into_inner().expect(POISON);
        self.gradients = sums.0.into_iter().flatten().collect();
        Ok(done
            .into_iter()
            .map(|outputs| outputs.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect())
    }

    fn gradient_norm(&self) -> Result<f32> {
        let gradients = self.gradients.par_iter().zip(self.layout.parameters());
        let learned = gradients.filter(|(_, parameter)| parameter.is_learned());
        let squares: Vec<f64> = learned.map(|(values, _)| sum_of_squares(values)).collect();
        Ok(squares.iter().sum::<f64>().sqrt() as f32)
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        self.prepare_moments();
        (self.layout.parameters(), &mut self.weights, &mut self.gradients, &mut self.moments)
            .into_par_iter()
            .with_max_len(1)
            .for_each(|(parameter, weight, gradient, moments)| {
                weight.change(|values| {
                    update.tuned(parameter, values, gradient, moments, self.format)
                });
            });
        Ok(())
    }

    fn read_one(&self, store: Store, parameter: usize) -> Result<Vec<f32>> {
        Ok(match store {
            Store::Weights => self.weights[parameter].values().to_vec(),
            Store::Gradients => self.gradients[parameter].to_vec(),
            Store::Moment(which) => self.moments[parameter][which].to_vec(),
        })
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn write(&mut self, store: Store, values: Weights) -> Result<()> {
        if matches!(store, Store::Moment(_)) {
            self.prepare_moments();
        }
        match store {
            Store::Weights => self.weights = load(&self.layout, values, self.format, self.int8),
            Store::Gradients => {
                self.gradients = values.into_iter().map(|values| Buffer::lasting(&values)).collect()
            }
            Store::Moment(which) => {
                let moments = self.moments.iter_mut().zip(values);
                moments.for_each(|(moments, values)| moments[which].copy_from_slice(&values));
            }
        }
        Ok(())
    }
}
