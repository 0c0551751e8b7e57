//! A run on disk. All that a resume needs is in one file, which is replaced in one step.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use super::config::Optimizer;
use super::{Config, Figures};
use crate::model::{BEST, Checkpoint, LATEST, ModelConfig, read_tensors, tensor_bytes};
use crate::ops::{Backend, Layout, Store, Weights};
use crate::support::files;

const FORMAT_VERSION: u32 = 1;
const STATE: &str = "state.safetensors";
const PREFIXES: [&str; 3] = ["weights.", "first_moment.", "second_moment."];

/// Where a run stands, apart from its tensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    format_version: u32,
    pub model: ModelConfig,
    pub optimizer: Optimizer,
    pub data_fingerprint: u64,
    pub step: u64,
    /// The positions taken from each data folder.
    pub drawn: Vec<u64>,
    pub seconds: f64,
    pub history: Vec<Record>,
}

/// One line of `metrics.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub step: u64,
    pub positions: u64,
    pub seconds: f64,
    pub learning_rate: f64,
    /// Means since the record before.
    pub train: Figures,
    pub validation: Figures,
}

impl State {
    pub fn new(config: &Config, data_fingerprint: u64) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            model: config.model.clone(),
            optimizer: config.train.optimizer,
            data_fingerprint,
            step: 0,
            drawn: vec![0; config.data.train.len()],
            seconds: 0.0,
            history: Vec::new(),
        }
    }

    pub fn positions(&self) -> u64 {
        self.drawn.iter().sum()
    }

    /// The step with the lowest validation loss.
    pub fn best_step(&self) -> Option<u64> {
        let validated = self
            .history
            .iter()
            .filter_map(|record| Some((record.step, *record.validation.get("loss")?)));
        validated.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, _)| step)
    }
}

/// What a resume starts from.
pub struct Saved {
    pub state: State,
    pub weights: Weights,
    pub moments: [Weights; 2],
}

pub struct RunFolder {
    path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Takes the folder for this process, and reads the run in it if `resumes`.
    pub fn open(path: &Path, resumes: bool) -> Result<(Self, Option<Saved>)> {
        let folder =
            Self { path: path.to_owned(), _lock: files::open_exclusively(&path.join(".lock"))? };
        let state_path = path.join(STATE);
        if resumes && state_path.exists() {
            let saved = read_state(&state_path)
                .with_context(|| format!("cannot resume from {}", state_path.display()))?;
            return Ok((folder, Some(saved)));
        }
        let name = path.display();
        ensure!(
            !state_path.exists(),
            "{name} already holds a run; add --resume, or choose another folder with -o"
        );
        let has_model =
            [BEST, LATEST, "model.safetensors"].iter().any(|entry| path.join(entry).exists());
        ensure!(
            !has_model,
            "{name} holds a model but no {STATE} to resume from; choose another folder with -o"
        );
        Ok((folder, None))
    }

    pub fn latest(&self) -> PathBuf {
        self.path.join(LATEST)
    }

    pub fn save(
        &self,
        config: &Config,
        layout: &Layout,
        backend: &dyn Backend,
        state: &State,
    ) -> Result<()> {
        let checkpoint =
            Checkpoint { config: state.model.clone(), weights: backend.read(Store::Weights)? };
        let moments = [backend.read(Store::Moment(0))?, backend.read(Store::Moment(1))?];
        let sets: Vec<_> =
            PREFIXES.into_iter().zip([&checkpoint.weights, &moments[0], &moments[1]]).collect();
        let bytes = tensor_bytes(layout, &sets, ("state", &serde_json::to_string(state)?))?;
        files::write_atomically(&self.path.join(STATE), &bytes)?;
        self.publish(config, &checkpoint, state)
    }

    /// Writes the files that follow from the state. A resume does so again, in case the process
    /// was killed between the two.
    pub fn publish(&self, config: &Config, checkpoint: &Checkpoint, state: &State) -> Result<()> {
        checkpoint.save(&self.latest())?;
        if state.best_step() == Some(state.step) {
            checkpoint.save(&self.path.join(BEST))?;
        }
        let lines = state.history.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
        files::write_atomically(
            &self.path.join("metrics.jsonl"),
            lines.collect::<Result<String>>()?.as_bytes(),
        )?;
        files::write_atomically(&self.path.join("run.toml"), toml::to_string(config)?.as_bytes())
    }
}

fn read_state(path: &Path) -> Result<Saved> {
    let bytes = files::read(path)?;
    let file = SafeTensors::deserialize(&bytes).context("it is damaged")?;
    let (_, header) = SafeTensors::read_metadata(&bytes)?;
    let text = header.metadata().as_ref().and_then(|entries| entries.get("state"));
    let state: serde_json::Value = serde_json::from_str(text.context("it is not a run's state")?)?;
    ensure!(
        state["format_version"].as_u64() <= Some(FORMAT_VERSION.into()),
        "it was written by a later version of chessformer"
    );
    let state: State = serde_json::from_value(state)?;
    let model = state.model.build()?;
    let [weights, means, squares] =
        PREFIXES.map(|prefix| read_tensors(&file, model.layout(), prefix));
    Ok(Saved { state, weights: weights?, moments: [means?, squares?] })
}
