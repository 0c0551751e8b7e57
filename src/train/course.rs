//! What stays fixed during a supervised run, and the stream of its batches.

use std::collections::VecDeque;
use std::sync::mpsc::channel;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::run_folder::State;
use super::step::{Diverged, Slicing};
use super::{Cluster, Config, schedule};
use crate::chess::Label;
use crate::data::{Loader, Pick};
use crate::model::{Batch, Figures, Model, Place, Totals};
use crate::ops::Backend;
use crate::support::parallel::work_until;
use crate::support::random::{fraction, hash};

/// How many labels may be looked at for one that the model can learn from.
const LABELS_CHECKED: usize = 10_000;
/// Bounds the memory of the batches that wait.
const MOST_POSITIONS_AHEAD: usize = 65_536;

pub struct Course {
    pub config: Config,
    pub model: Box<dyn Model>,
    pub loader: Loader,
    pub slicing: Slicing,
    pub cluster: Cluster,
}

impl Course {
    /// Calls `learn` with the batches that follow `state`, while other threads encode them ahead.
    pub fn with_batches<T>(&self, state: &State, learn: impl FnOnce(&mut NextBatch) -> T) -> T {
        // A slice is encoded by one thread, and a GPU's slices are so long that a batch has few.
        let batch_size = self.config.train.batch_size;
        let ahead = rayon::current_num_threads().div_ceil(batch_size.div_ceil(self.slicing.len));
        let ahead = ahead.min(MOST_POSITIONS_AHEAD.div_ceil(batch_size));
        let (mut number, mut drawn) = (state.step, state.drawn.clone());
        rayon::in_place_scope_fifo(|scope| {
            let mut waiting = VecDeque::new();
            learn(&mut || {
                while waiting.len() <= ahead {
                    number += 1;
                    let (picks, (sender, receiver)) =
                        (self.loader.pick(&mut drawn, batch_size), channel());
                    scope.spawn_fifo(move |_| drop(sender.send(self.batch(number, &picks))));
                    waiting.push_back((receiver, drawn.clone()));
                }
                let (receiver, drawn) = waiting.pop_front().expect("it was just filled");
                Ok((work_until(&receiver)??, drawn))
            })
        })
    }

    /// This process's part of the batch of step `number`.
    fn batch(&self, number: u64, picks: &[Pick]) -> Result<Batch> {
        let part = self.cluster.part(picks.len(), self.slicing.len);
        let place = Place { first: part.start, of: picks.len() };
        let label = |at: usize| {
            let label = self.loader.label(picks[at], self.model.learns_from_mirrors())?;
            // Below 1 for the share of labels that give way, and then it chooses the line.
            let draw =
                fraction([self.config.train.seed, number, at as u64]) / self.config.data.children;
            Ok(label.after_line((draw * label.ranked.len() as f64) as usize).unwrap_or(label))
        };
        let labels = part
            .into_par_iter()
            .with_min_len(self.slicing.len)
            .map(label)
            .collect::<Result<_>>()?;
        let (train, model) = (&self.config.train, &*self.model);
        let (smoothing, seed) = (train.label_smoothing as f32, hash([train.seed, number]));
        Ok(Batch::part(model, (labels, place), self.slicing.len, smoothing, Some(seed)))
    }

    pub fn is_out_of_patience(&self, state: &State) -> bool {
        let waited = schedule::waits(state.losses()).last().unwrap_or(0);
        self.config.train.patience.is_some_and(|patience| waited >= patience)
    }

    /// The positions of one epoch.
    pub fn epoch(&self) -> usize {
        self.loader.sources().map(|(positions, _)| positions).sum()
    }

    /// How much of the run is over, so many steps after `state`.
    pub fn share(&self, state: &State, ahead: f64) -> f64 {
        let train = &self.config.train;
        // An earlier part of the run may have had another batch size.
        let steps = match train.epochs {
            Some(_) => state.positions() as f64 / train.batch_size as f64,
            None => state.step as f64,
        };
        train.share(steps + ahead, state.seconds, self.epoch())
    }

    pub fn measure(&self, backend: &dyn Backend, labels: &[Label]) -> Result<Figures> {
        let mut totals = Totals::default();
        let (train, model) = (&self.config.train, &*self.model);
        for labels in labels.chunks(train.micro_batch.unwrap_or(train.batch_size)) {
            let smoothing = train.label_smoothing as f32;
            let batch = Batch::new(model, labels.to_vec(), self.slicing.len, smoothing, None);
            batch.measure(model, &backend.evaluate(&batch.graphs)?, &mut totals);
        }
        let figures = totals.means();
        ensure!(figures.values().all(|figure| figure.is_finite()), Diverged);
        Ok(figures)
    }
}

/// Gives the next batch, and the loader's counts after it.
pub type NextBatch<'a> = dyn FnMut() -> Result<(Batch, Vec<u64>)> + 'a;

/// Whether most of the data is moves that people played.
pub fn is_mostly_played(loader: &Loader) -> Result<bool> {
    const SAMPLE: usize = 200;
    let mut played = 0;
    for pick in loader.pick(&mut vec![0; loader.sources().count()], SAMPLE) {
        played += usize::from(loader.label(pick, false)?.is_played());
    }
    Ok(played > SAMPLE / 2)
}

/// Refuses data from which the model would learn nothing.
pub fn check_data(model: &dyn Model, loader: &Loader) -> Result<()> {
    let (has_policy, has_value) = model.heads();
    for pick in loader.pick(&mut vec![0; loader.sources().count()], LABELS_CHECKED) {
        let Label { best, score, .. } = loader.label(pick, false)?;
        if (has_policy && best.is_some()) || (has_value && score.is_some()) {
            return Ok(());
        }
    }
    let (head, lack) = if has_policy { ("policy", "moves") } else { ("value", "scores") };
    bail!("the model has only a {head} head, and the data has no {lack}; `annotate` gives both")
}
