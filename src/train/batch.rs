//! Labels as graphs that are ready to run, and the figures that their outputs give.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::chess::Label;
use crate::model::{LegalMoves, Loss, Model};
use crate::ops::{Graph, Outputs};
use crate::support::random::hash;

/// Means by name: `loss`, each of its terms, `top1` and `value_error`. A figure that no label
/// bears on is absent.
pub type Figures = BTreeMap<String, f64>;

pub struct Batch {
    /// Each one's outputs are the logits, the values, then the losses.
    pub graphs: Vec<Graph>,
    slices: Vec<(LegalMoves, Vec<Loss>)>,
    labels: Vec<Label>,
    slice_len: usize,
}

impl Batch {
    /// Encodes the labels. The objective is the mean loss over all of them, however they are sliced.
    pub fn new(
        model: &dyn Model,
        labels: Vec<Label>,
        slice_len: usize,
        dropout_seed: Option<u64>,
    ) -> Self {
        let record = |(index, slice): (usize, &[Label])| {
            let mut graph =
                Graph::new(model.layout(), dropout_seed.map(|seed| hash([seed, index as u64])));
            let heads = model.forward(
                &mut graph,
                &slice.iter().map(|label| &label.situation).collect::<Vec<_>>(),
            );
            graph.output(heads.logits);
            graph.output(heads.value);
            let losses = model.losses(&mut graph, &heads, slice);
            for loss in &losses {
                graph.output(loss.node);
                graph.minimise(loss.node, loss.weight / labels.len() as f32);
            }
            (graph, (heads.legal, losses))
        };
        let (graphs, slices) = labels.par_chunks(slice_len).enumerate().map(record).unzip();
        Self { graphs, slices, labels, slice_len }
    }

    pub(super) fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Adds what the graphs' outputs say to `totals`.
    pub(super) fn measure(&self, model: &dyn Model, outputs: &[Outputs], totals: &mut Totals) {
        for (((legal, losses), outputs), labels) in
            self.slices.iter().zip(outputs).zip(self.labels.chunks(self.slice_len))
        {
            let mut objective = 0.0;
            for (loss, sum) in losses.iter().zip(&outputs[2..]) {
                totals.add(loss.name, sum[0], loss.positions);
                objective += loss.weight * sum[0];
            }
            totals.add("loss", objective, labels.len());
            for (position, label) in labels.iter().enumerate() {
                if label.best.is_some() {
                    let favourite =
                        legal.with_logits(position, &outputs[0]).max_by(|a, b| a.1.total_cmp(&b.1));
                    totals.add(
                        "top1",
                        f32::from(favourite.map(|(legal, _)| legal) == label.best),
                        1,
                    );
                }
                if let Some(score) = label.score {
                    let error = model.value(outputs[1][position]) - model.value_of_score(score);
                    totals.add("value_error", error.abs(), 1);
                }
            }
        }
    }
}

/// Sums and counts by name.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<&'static str, (f64, usize)>);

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
