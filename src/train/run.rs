//! What supervised and reinforcement learning share: opening a run, saving it, and its report.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Config;
use super::run_folder::{Record, RunFolder, Saved, State};
use super::step::Diverged;
use crate::model::{Checkpoint, Figures, LATEST};
use crate::ops::{Backend, Compute, Layout, Store, Weights};
use crate::support::progress::{count, note};

pub struct Options {
    pub config: Config,
    pub folder: PathBuf,
    /// The model that `config.train.start` names. A resume needs none.
    pub start: Option<Checkpoint>,
    pub resume: bool,
    /// The user has asked for something that a run without validation positions cannot do.
    pub needs_validation: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub steps: u64,
    pub positions: u64,
    /// Of this process, with the time for loading, validating and saving included.
    pub positions_per_second: f64,
    pub parameters: usize,
    pub checkpoint: PathBuf,
    /// The model that the run began with.
    pub start: Option<String>,
    pub resumed_from: u64,
    pub best_step: Option<u64>,
    /// The mean of the kept checkpoints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average: Option<Average>,
    /// `train.patience` ended the run before its length did.
    pub stopped_early: bool,
    pub seconds: f64,
    /// Of this process's first step, which also takes the memory and plans the kernels.
    pub first_step_seconds: f64,
    /// The most that was taken for arrays on a CUDA card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_gpu_bytes: Option<u64>,
    /// From the last validation.
    #[serde(flatten)]
    pub validation: Figures,
}

#[derive(Debug, Serialize)]
pub struct Average {
    pub checkpoint: PathBuf,
    pub of: usize,
    #[serde(flatten)]
    pub validation: Figures,
}

pub(super) struct Run {
    pub backend: Box<dyn Backend>,
    pub folder: RunFolder,
    pub state: State,
    /// The state when this process took the run up, and the time.
    opened: (State, Instant),
    saved_step: u64,
    first_step_seconds: Option<f64>,
}

impl Run {
    /// Goes on from `saved` if it agrees with `fresh`, or else begins with the `first` weights.
    pub fn open(
        (folder, saved): (RunFolder, Option<Saved>),
        config: &Config,
        (fresh, first): (State, impl FnOnce() -> Weights),
        (compute, layout): (&Compute, &Layout),
    ) -> Result<Self> {
        let (architecture, parameters) = (config.model.architecture(), count(layout.size() as u64));
        let (state, backend) = if let Some(Saved { state, weights, moments }) = saved {
            check_resume(&state, &fresh)?;
            let mut backend = compute.load(layout, weights)?;
            for (which, moment) in moments.into_iter().enumerate() {
                backend.write(Store::Moment(which), moment)?;
            }
            folder.publish(config, &*backend, &state)?;
            (state, backend)
        } else {
            (fresh, compute.load(layout, first())?)
        };
        note(format_args!("Training {architecture} ({parameters} parameters) on {compute}."));
        if state.step > 0 {
            note(format_args!("Resuming from step {}.", count(state.step)));
        }
        let opened = (state.clone(), Instant::now());
        Ok(Self {
            backend,
            folder,
            saved_step: state.step,
            state,
            opened,
            first_step_seconds: None,
        })
    }

    /// Brings the state's seconds up to now.
    pub fn tick(&mut self) {
        if self.state.step > self.opened.0.step {
            self.first_step_seconds.get_or_insert(self.opened.1.elapsed().as_secs_f64());
        }
        self.state.seconds = self.opened.0.seconds + self.opened.1.elapsed().as_secs_f64();
    }

    pub fn record(&mut self, learning_rate: f64, train: Figures, validation: Figures) {
        let (State { step, seconds, .. }, positions) = (&self.state, self.state.positions());
        let record = Record {
            step: *step,
            positions,
            seconds: *seconds,
            learning_rate,
            train,
            validation,
            outdated: false,
        };
        self.state.history.push(record);
    }

    /// Saves step 0, so that the start is the best until a checkpoint has beaten it.
    pub fn begin(&mut self, config: &Config, validation: Figures) -> Result<()> {
        let mut zeros = self.backend.read(Store::Weights)?;
        zeros.iter_mut().for_each(|each| each.fill(0.0));
        self.backend.write(Store::Moment(0), zeros.clone())?;
        self.backend.write(Store::Moment(1), zeros)?;
        self.record(0.0, Figures::new(), validation);
        self.save(config)
    }

    pub fn save(&mut self, config: &Config) -> Result<()> {
        self.folder.save(config, &*self.backend, &self.state)?;
        self.saved_step = self.state.step;
        Ok(())
    }

    pub fn report(&self, config: &Config, compute: &Compute) -> Report {
        let (state, (earlier, opened)) = (&self.state, &self.opened);
        Report {
            steps: state.step,
            positions: state.positions(),
            positions_per_second: (state.positions() - earlier.positions()) as f64
                / opened.elapsed().as_secs_f64(),
            parameters: self.backend.layout().size(),
            checkpoint: self.folder.checkpoint(LATEST),
            start: config.train.start.clone(),
            resumed_from: earlier.step,
            best_step: state.best_step(),
            average: None,
            stopped_early: false,
            seconds: state.seconds,
            first_step_seconds: self.first_step_seconds.unwrap_or(0.0),
            peak_gpu_bytes: compute.peak_gpu_memory(),
            validation: state
                .history
                .last()
                .map(|last| last.validation.clone())
                .unwrap_or_default(),
        }
    }

    /// Adds what is kept, and what to try.
    pub fn explain(&self, error: anyhow::Error, config: &Config) -> anyhow::Error {
        let kept = match self.saved_step {
            0 if self.state.history.is_empty() => "no checkpoint had been saved".to_owned(),
            step => format!("{} still holds step {step}", self.folder.checkpoint(LATEST).display()),
        };
        let (mut cause, mut advice) = (format!("{error:#}"), String::new());
        if error.is::<Diverged>() {
            advice = "; try a lower train.learning_rate".into();
        } else if cause.contains("out of memory") || cause.contains("ALLOC_FAILED") {
            let at_once = config.train.micro_batch.unwrap_or(config.train.batch_size);
            let half = at_once.min(self.backend.slice_len(at_once)).div_ceil(2);
            cause = "the GPU is out of memory".into();
            advice = format!("; add --set train.micro_batch={half}");
        }
        anyhow::anyhow!("training stopped after step {}: {cause}; {kept}{advice}", self.state.step)
    }
}

fn check_resume(saved: &State, asked: &State) -> Result<()> {
    let command = if saved.rounds.is_some() { "train-rl" } else { "train-sl" };
    let differences = [
        (saved.rounds.is_some() != asked.rounds.is_some(), command),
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
