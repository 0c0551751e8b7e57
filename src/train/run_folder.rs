//! A run on disk. All that a resume needs is in one file, which is replaced in one step.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::config::Optimizer;
use super::{Config, report, tensorboard};
use crate::model::{
    BEST, Checkpoint, Figures, Float, LATEST, ModelConfig, Numbers, open_safetensors,
    read_safetensors, write_safetensors,
};
use crate::ops::{Backend, Store, Weights};
use crate::support::files;

/// The figure that is 1 for a checkpoint that became the best by winning a match.
pub const PROMOTED: &str = "promoted";

const FORMAT_VERSION: u32 = 1;
const STATE: &str = "state.safetensors";
const METRICS: &str = "metrics.jsonl";
pub const SETTINGS: &str = "run.toml";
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
    /// When the run began, in seconds since 1970.
    #[serde(default)]
    pub began: i64,
    #[serde(default)]
    pub has_untrained_value: bool,
    #[serde(default)]
    pub imitates: bool,
    /// The rounds of self-play so far. A supervised run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u64>,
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
    /// It was validated on other data than the run now has, so its loss is not compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
}

impl State {
    pub fn new(config: &Config, data_fingerprint: u64, has_untrained_value: bool) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            model: config.model.clone(),
            optimizer: config.train.optimizer,
            data_fingerprint,
            step: 0,
            drawn: vec![0; config.data.train.len()],
            seconds: 0.0,
            history: Vec::new(),
            began: chrono::Utc::now().timestamp(),
            has_untrained_value,
            imitates: false,
            rounds: None,
        }
    }

    pub fn positions(&self) -> u64 {
        self.drawn.iter().sum()
    }

    /// The names under which its checkpoints would be kept, the latest first.
    pub fn kept(&self) -> impl Iterator<Item = String> {
        let steps = self.history.iter().rev().map(|record| record.step);
        steps.filter(|&step| step > 0).map(kept_name)
    }

    /// The loss of each validation so far.
    pub fn losses(&self) -> impl Iterator<Item = f64> {
        self.history.iter().filter_map(Record::loss)
    }

    /// The step with the lowest validation loss, or the last to win its match.
    pub fn best_step(&self) -> Option<u64> {
        best(&self.history).map(|record| record.step)
    }
}

impl Record {
    /// Positions a second, since an `earlier` record or else since the start.
    pub(super) fn speed_since(&self, earlier: Option<&Self>) -> f64 {
        let (positions, seconds) =
            earlier.map_or((0, 0.0), |earlier| (earlier.positions, earlier.seconds));
        self.positions.saturating_sub(positions) as f64 / (self.seconds - seconds).max(1e-9)
    }

    pub(super) fn loss(&self) -> Option<f64> {
        self.validation.get("loss").copied().filter(|_| !self.outdated)
    }
}

fn kept_name(step: u64) -> String {
    format!("kept/{step}")
}

fn best(history: &[Record]) -> Option<&Record> {
    let validated = history.iter().filter_map(|record| Some((record, record.loss()?)));
    let champion = history.iter().rfind(|record| record.validation.get(PROMOTED) == Some(&1.0));
    champion.or(validated.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(record, _)| record))
}

/// What a run's folder says of it to anyone, even while it trains.
pub struct History {
    pub name: String,
    pub records: Vec<Record>,
    /// Its settings, as TOML.
    pub config: String,
}

impl History {
    /// `None` if the folder holds no run.
    pub fn read(folder: &Path) -> Option<Self> {
        let [metrics, config] =
            [METRICS, SETTINGS].map(|name| std::fs::read_to_string(folder.join(name)).ok());
        let records = metrics?.lines().map(serde_json::from_str).collect::<Result<_, _>>().ok()?;
        Some(Self {
            name: folder.display().to_string(),
            records,
            config: config.unwrap_or_default(),
        })
    }

    /// The record of the best checkpoint.
    pub fn best(&self) -> Option<&Record> {
        best(&self.records)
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
        ensure!(
            !Checkpoint::is_in(path),
            "{name} holds a model but no {STATE} to resume from; choose another folder with -o"
        );
        for entry in [SETTINGS, METRICS, report::FILE] {
            ensure!(
                !path.join(entry).exists(),
                "a new run would overwrite {}; choose another folder with -o",
                path.join(entry).display()
            );
        }
        Ok((folder, None))
    }

    /// Where the checkpoint of this name is.
    pub fn checkpoint(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn save(&self, config: &Config, backend: &dyn Backend, state: &State) -> Result<()> {
        let stores = [Store::Weights, Store::Moment(0), Store::Moment(1)];
        let readers = stores.map(|store| move |parameter| backend.read_one(store, parameter));
        let sets: Vec<_> = PREFIXES
            .into_iter()
            .zip(&readers)
            .map(|(prefix, read)| (prefix, read as Numbers))
            .collect();
        let metadata = ("state", &serde_json::to_string(state)?[..]);
        write_safetensors(&self.path.join(STATE), backend.layout(), &sets, Float::F32, metadata)?;
        self.publish(config, backend, state)
    }

    /// Writes the files that follow from the state. A resume does so again, in case the process
    /// was killed between the two.
    pub fn publish(&self, config: &Config, backend: &dyn Backend, state: &State) -> Result<()> {
        let weights = |parameter| backend.read_one(Store::Weights, parameter);
        let is_best = state.best_step() == Some(state.step);
        let (kept, keep) = (Vec::from_iter(state.kept()), config.train.keep);
        let is_kept = keep > 0 && kept.first() == Some(&kept_name(state.step));
        let others = [is_best.then_some(BEST), is_kept.then(|| &kept[0][..])];
        for name in [LATEST].into_iter().chain(others.into_iter().flatten()) {
            Checkpoint::write(
                &self.path.join(name),
                &state.model,
                (&weights, Float::F32),
                (state.has_untrained_value, state.imitates),
            )?;
        }
        if keep > 0 {
            let left = kept.iter().skip(keep).map(|name| self.path.join(name));
            left.filter(|folder| folder.exists()).try_for_each(std::fs::remove_dir_all)?;
        }
        tensorboard::publish(&self.path, state)?;
        let lines = state.history.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
        files::write_atomically(
            &self.path.join(METRICS),
            lines.collect::<Result<String>>()?.as_bytes(),
        )?;
        let name = self.path.file_name().unwrap_or("run".as_ref()).to_string_lossy().into_owned();
        let history = History {
            name: name.clone(),
            records: state.history.clone(),
            config: toml::to_string(config)?,
        };
        files::write_atomically(&self.path.join(SETTINGS), history.config.as_bytes())?;
        let page = report::page(&name, "", &[history]);
        files::write_atomically(&self.path.join(report::FILE), page.as_bytes())
    }
}

fn read_state(path: &Path) -> Result<Saved> {
    let bytes = files::read(path)?;
    let (file, metadata) = open_safetensors(&bytes)?;
    let text = metadata.get("state");
    let state: serde_json::Value = serde_json::from_str(text.context("it is not a run's state")?)?;
    ensure!(
        state["format_version"].as_u64() <= Some(FORMAT_VERSION.into()),
        "it was written by a later version of chessformer"
    );
    let state: State = serde_json::from_value(state)?;
    let model = state.model.build()?;
    let [weights, means, squares] =
        PREFIXES.map(|prefix| read_safetensors(&file, model.layout(), prefix));
    Ok(Saved { state, weights: weights?, moments: [means?, squares?] })
}
