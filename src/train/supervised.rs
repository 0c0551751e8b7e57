//! Supervised learning from shards.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use serde::Serialize;

use super::Config;
use super::run_folder::{Record, RunFolder, Saved, State};
use super::schedule::{self, Stage};
use super::step::{Diverged, Slicing, step};
use crate::chess::Label;
use crate::data::Loader;
use crate::model::{Batch, Checkpoint, Figures, Loss, Model, Totals};
use crate::ops::{Backend, Compute, Store};
use crate::support::interrupt;
use crate::support::progress::{Progress, count, note, warn};
use crate::support::random::hash;

/// How many labels may be looked at for one that the model can learn from.
const LABELS_CHECKED: usize = 10_000;

pub struct Options {
    pub config: Config,
    pub folder: PathBuf,
    /// The model to fine-tune, whose shape replaces the config's.
    pub start: Option<String>,
    pub resume: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub steps: u64,
    pub positions: u64,
    /// Of this process, with the time for loading, validating and saving included.
    pub positions_per_second: f64,
    pub parameters: usize,
    pub checkpoint: PathBuf,
    pub resumed_from: u64,
    pub best_step: Option<u64>,
    /// `train.patience` ended the run before its length did.
    pub stopped_early: bool,
    pub seconds: f64,
    /// From the last validation.
    #[serde(flatten)]
    pub validation: Figures,
}

pub fn train(options: Options, compute: &Compute) -> Result<Report> {
    let mut run = Run::open(options, compute)?;
    let (resumed_from, earlier_positions, started) =
        (run.state.step, run.state.positions(), Instant::now());
    run.train().map_err(|error| run.explain(error))?;
    let Run { state, course, folder, .. } = run;
    Ok(Report {
        steps: state.step,
        positions: state.positions(),
        positions_per_second: (state.positions() - earlier_positions) as f64
            / started.elapsed().as_secs_f64(),
        parameters: course.model.layout().size(),
        checkpoint: folder.latest(),
        resumed_from,
        best_step: state.best_step(),
        stopped_early: course.is_out_of_patience(&state)
            && course.share(state.step as f64, state.seconds) < 1.0,
        seconds: state.seconds,
        validation: state
            .history
            .last()
            .map(|record| record.validation.clone())
            .unwrap_or_default(),
    })
}

/// What stays fixed during a run.
struct Course {
    config: Config,
    model: Box<dyn Model>,
    loader: Loader,
    validation: Vec<Label>,
    slicing: Slicing,
}

impl Course {
    /// The batch of step `number`, and the loader's counts after it.
    fn batch(&self, number: u64, mut drawn: Vec<u64>) -> Result<(Batch, Vec<u64>)> {
        let picks = self.loader.pick(&mut drawn, self.config.train.batch_size);
        let label = |pick| self.loader.label(pick, self.model.learns_from_mirrors());
        let labels = picks.into_par_iter().map(label).collect::<Result<_>>()?;
        Ok((self.encode(labels, Some(hash([self.config.train.seed, number]))), drawn))
    }

    fn encode(&self, labels: Vec<Label>, training_seed: Option<u64>) -> Batch {
        let smoothing = self.config.train.label_smoothing as f32;
        Batch::new(&*self.model, labels, self.slicing.len, smoothing, training_seed)
    }

    fn is_out_of_patience(&self, state: &State) -> bool {
        let waited = schedule::waits(state.losses()).last().unwrap_or(0);
        self.config.train.patience.is_some_and(|patience| waited >= patience)
    }

    /// How much of the run is over after so many steps and seconds.
    fn share(&self, steps: f64, seconds: f64) -> f64 {
        let train = &self.config.train;
        if let Some(minutes) = train.minutes {
            return seconds / (60.0 * minutes);
        }
        let positions: usize = self.loader.sources().map(|(positions, _)| positions).sum();
        let for_epochs = train.epochs.unwrap_or(1.0) * positions as f64 / train.batch_size as f64;
        steps / train.steps.map_or(for_epochs.ceil(), |steps| steps as f64)
    }

    fn measure(&self, backend: &dyn Backend, labels: &[Label]) -> Result<Figures> {
        let mut totals = Totals::default();
        let train = &self.config.train;
        for labels in labels.chunks(train.micro_batch.unwrap_or(train.batch_size)) {
            let batch = self.encode(labels.to_vec(), None);
            batch.measure(&*self.model, &backend.evaluate(&batch.graphs)?, &mut totals);
        }
        let figures = totals.means();
        ensure!(figures.values().all(|figure| figure.is_finite()), Diverged);
        Ok(figures)
    }
}

struct Run {
    course: Course,
    backend: Box<dyn Backend>,
    folder: RunFolder,
    state: State,
    saved_step: u64,
}

impl Run {
    fn open(
        Options { mut config, folder, start, resume }: Options,
        compute: &Compute,
    ) -> Result<Self> {
        ensure!(!config.data.train.is_empty(), "no data: name a folder of shards with --data");
        let start = start.as_deref().map(Checkpoint::open).transpose()?;
        if let Some(start) = &start {
            let adopted = start.config.trained_like(&config.model);
            if std::mem::replace(&mut config.model, adopted) != config.model {
                note("The architecture and size are those of --model, not the config's.");
            }
        }
        let model = config.model.build()?;
        let loader = Loader::open(&config.data.train, config.train.seed)?;
        let validation = loader
            .validation(config.data.validation.as_deref(), config.data.validation_positions)?;
        check_data(&*model, &loader)?;
        let (folder, saved) = RunFolder::open(&folder, resume)?;

        let has_untrained_value =
            start.as_ref().map_or(model.heads() == (true, true), |start| start.has_untrained_value);
        let mut state = State::new(&config, loader.fingerprint(), has_untrained_value);
        let backend = if let Some(Saved { state: saved, weights, moments }) = saved {
            check_resume(&saved, &state)?;
            state = saved;
            let mut backend = compute.load(model.layout(), weights)?;
            for (which, moment) in moments.into_iter().enumerate() {
                backend.write(Store::Moment(which), moment)?;
            }
            folder.publish(&config, &*backend, &state)?;
            backend
        } else {
            let fresh = || model.layout().initial_weights(config.train.seed);
            compute.load(model.layout(), start.map_or_else(fresh, |start| start.weights))?
        };

        let parameters = count(model.layout().size() as u64);
        note(format_args!(
            "Training {} ({parameters} parameters) on {compute}.",
            config.model.architecture()
        ));
        for (source, (positions, share)) in config.data.train.iter().zip(loader.sources()) {
            let (folder, positions) = (source.folder.display(), count(positions as u64));
            note(format_args!(
                "  {folder}: {positions} positions, {:.0}% of each batch",
                100.0 * share
            ));
        }
        if validation.is_empty() {
            warn(
                "there are no validation positions, so the run will have no best checkpoint, plateau or early stop",
            );
        }
        if state.step > 0 {
            note(format_args!("Resuming from step {}.", count(state.step)));
        }
        let slicing = Slicing::new(&config.train, backend.slice_len(model.slice_len()));
        let course = Course { config, model, loader, validation, slicing };
        Ok(Self { course, backend, folder, saved_step: state.step, state })
    }

    fn train(&mut self) -> Result<()> {
        let Self { course, backend, state, .. } = self;
        let (settings, model) = (&course.config.train, &*course.model);
        let (started, earlier_seconds) = (Instant::now(), state.seconds);
        let mut share = course.share(state.step as f64, state.seconds);
        let mut progress = Progress::new("train", "positions").resumed_at(state.positions(), share);
        let mut totals = Totals::default();
        let (mut batch, mut drawn) = course.batch(state.step + 1, state.drawn.clone())?;
        let mut goes_on = share < 1.0 && !course.is_out_of_patience(state);
        while goes_on {
            let number = state.step + 1;
            // Taken at the middle of the step, the rate is zero for neither the first nor the last.
            let stage =
                Stage { step: number, share: course.share(number as f64 - 0.5, state.seconds) };
            let rate = schedule::rate(settings, stage, state.losses());
            // The next batch is encoded while this one is learned.
            let (stepped, next) = rayon::join(
                || step(&mut **backend, &batch.graphs, course.slicing, settings, (number, rate)),
                || course.batch(number + 1, drawn.clone()),
            );
            let (outputs, gradient_norm) = stepped?;
            batch.measure(model, &outputs, &mut totals);
            totals.add("gradient_norm", gradient_norm, 1);
            state.has_untrained_value &= !batch.teaches(Loss::VALUE);
            (state.step, state.drawn) = (number, drawn);
            state.seconds = earlier_seconds + started.elapsed().as_secs_f64();
            (batch, drawn) = next?;
            share = course.share(number as f64, state.seconds);
            progress.update(state.positions(), Some(share), || summary(&totals.means()));

            let is_due = number % settings.checkpoint_every == 0 || share >= 1.0;
            goes_on = share < 1.0 && !interrupt::requested();
            if is_due || !goes_on {
                // The update itself may have ruined the weights, and then they must not be saved.
                course.measure(&**backend, batch.labels())?;
                if is_due {
                    let validation = course.measure(&**backend, &course.validation)?;
                    let train = std::mem::take(&mut totals).means();
                    note(checkpoint_line(number, &train, &validation));
                    let (positions, seconds) = (state.positions(), state.seconds);
                    state.history.push(Record {
                        step: number,
                        positions,
                        seconds,
                        learning_rate: rate,
                        train,
                        validation,
                    });
                    goes_on &= !course.is_out_of_patience(state);
                }
                self.folder.save(&course.config, &**backend, state)?;
                self.saved_step = number;
            }
        }
        Ok(())
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let kept = match self.saved_step {
            0 => "no checkpoint had been saved".to_owned(),
            step => format!("{} still holds step {step}", self.folder.latest().display()),
        };
        let advice = if error.is::<Diverged>() { "; try a lower train.learning_rate" } else { "" };
        anyhow::anyhow!(
            "training stopped after step {}: {error:#}; {kept}{advice}",
            self.state.step
        )
    }
}

/// Refuses data from which the model would learn nothing.
fn check_data(model: &dyn Model, loader: &Loader) -> Result<()> {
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

fn check_resume(saved: &State, asked: &State) -> Result<()> {
    let differences = [
        (saved.model != asked.model, "another model"),
        (saved.optimizer != asked.optimizer, "another optimizer"),
        (
            saved.data_fingerprint != asked.data_fingerprint,
            "other data, weights for it, or another seed",
        ),
    ];
    for (differs, what) in differences {
        ensure!(
            !differs,
            "the run was started with {what} (see its run.toml); to go on from its weights, \
             start a new run with --model"
        );
    }
    Ok(())
}

fn summary(figures: &Figures) -> String {
    let parts = [
        figures.get("loss").map(|loss| format!("loss {loss:.3}")),
        figures.get("top1").map(|top1| format!("top-1 {:.1}%", 100.0 * top1)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn checkpoint_line(step: u64, train: &Figures, validation: &Figures) -> String {
    let mut line = format!("step {}: {}", count(step), summary(train));
    if !validation.is_empty() {
        line += &format!("; validation {}", summary(validation));
        line.extend(validation.get("value_error").map(|error| format!(", value error {error:.3}")));
    }
    line
}
