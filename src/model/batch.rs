//! Labels as graphs that are ready to run, and the figures that their outputs give.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Heads, Lesson, Loss, Model};
use crate::chess::Label;
use crate::ops::{Graph, Outputs, Training};
use crate::support::random::hash;

/// Means by name: `loss`, each of its terms, `top1` and `value_error`. A figure that no label
/// bears on is absent.
pub type Figures = BTreeMap<String, f64>;

pub struct Batch {
    /// Each one's outputs are the heads, then the losses.
    pub graphs: Vec<Graph>,
    slices: Vec<(Heads, Vec<Loss>)>,
    labels: Vec<Label>,
    slice_len: usize,
}

/// Where some labels stand in a batch that several processes share.
#[derive(Clone, Copy)]
pub struct Place {
    pub first: usize,
    pub of: usize,
}

impl Batch {
    /// Encodes the labels. The objective is the mean loss over all of them, however they are sliced.
    /// With `training_seed`, dropout applies and batch norm uses each slice's own moments.
    pub fn new(
        model: &dyn Model,
        labels: Vec<Label>,
        slice_len: usize,
        smoothing: f32,
        training_seed: Option<u64>,
    ) -> Self {
        let place = Place { first: 0, of: labels.len() };
        Self::part(model, (labels, place), slice_len, smoothing, training_seed)
    }

    /// The same for a part of a batch, which begins with a slice.
    pub fn part(
        model: &dyn Model,
        (labels, place): (Vec<Label>, Place),
        slice_len: usize,
        smoothing: f32,
        training_seed: Option<u64>,
    ) -> Self {
        let record = |(index, slice): (usize, &[Label])| {
            let (index, share) =
                (place.first / slice_len + index, slice.len() as f32 / place.of as f32);
            let training =
                training_seed.map(|seed| Training { seed: hash([seed, index as u64]), share });
            let mut graph = Graph::new(model.layout(), training);
            let heads = model.forward(
                &mut graph,
                &slice.iter().map(|label| &label.situation).collect::<Vec<_>>(),
            );
            heads.output(&mut graph);
            let losses = model.losses(&mut graph, &heads, Lesson { labels: slice, smoothing });
            for loss in &losses {
                graph.output(loss.node);
                graph.minimise(loss.node, loss.weight / place.of as f32);
            }
            (graph, (heads, losses))
        };
        let (graphs, slices) = labels.par_chunks(slice_len).enumerate().map(record).unzip();
        Self { graphs, slices, labels, slice_len }
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Whether any label bears on the loss of this name, and it has a weight.
    pub fn teaches(&self, name: &str) -> bool {
        let mut losses = self.slices.iter().flat_map(|(_, losses)| losses);
        losses.any(|loss| loss.positions > 0 && loss.weight > 0.0 && loss.name == name)
    }

    /// Adds what the graphs' outputs say to `totals`.
    pub fn measure(&self, model: &dyn Model, outputs: &[Outputs], totals: &mut Totals) {
        for (((heads, losses), outputs), labels) in
            self.slices.iter().zip(outputs).zip(self.labels.chunks(self.slice_len))
        {
            let mut objective = 0.0;
            for (loss, sum) in losses.iter().zip(&outputs[outputs.len() - losses.len()..]) {
                totals.add(loss.name, sum[0], loss.positions);
                objective += loss.weight * sum[0];
            }
            totals.add("loss", objective, labels.len());
            for (position, label) in labels.iter().enumerate() {
                if let Some((best, (moves, logits))) =
                    label.best.zip(heads.logits_of(position, outputs))
                {
                    let favourite = moves.iter().zip(logits).max_by(|a, b| a.1.total_cmp(b.1));
                    totals.add(
                        "top1",
                        f32::from(favourite.is_some_and(|(&legal, _)| legal == best)),
                        1,
                    );
                }
                if let Some((score, output)) = label.score.zip(heads.value_of(position, outputs)) {
                    let error = model.value(output) - model.value_of_score(score);
                    totals.add("value_error", error.abs(), 1);
                }
            }
        }
    }
}

/// Sums and counts by name.
#[derive(Default)]
pub struct Totals(BTreeMap<&'static str, (f64, usize)>);

impl Totals {
    pub fn add(&mut self, name: &'static str, sum: f32, count: usize) {
        let total = self.0.entry(name).or_default();
        *total = (total.0 + f64::from(sum), total.1 + count);
    }

    pub fn means(&self) -> Figures {
        let counted = self.0.iter().filter(|(_, (_, count))| *count > 0);
        counted.map(|(&name, &(sum, count))| (name.to_owned(), sum / count as f64)).collect()
    }
}
