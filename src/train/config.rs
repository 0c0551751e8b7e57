//! A run's settings: a TOML file with the tables `model`, `data`, `train` and `rl`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::idle_keys::refuse_idle_keys;
use super::rl::RlConfig;
use super::schedule::Schedule;
use super::{SETTINGS, overrides};
use crate::data::Source;
use crate::model::ModelConfig;
use crate::support::files;
use crate::support::progress::note;

/// The files in `configs/`, which also work by name without the source tree.
const STOCK: [(&str, &str); 21] = [
    ("finetune", include_str!("../../configs/finetune.toml")),
    ("quickstart", include_str!("../../configs/quickstart.toml")),
    ("moveformer", include_str!("../../configs/moveformer.toml")),
    ("builtin", include_str!("../../configs/builtin.toml")),
    ("builtin-doubts", include_str!("../../configs/builtin-doubts.toml")),
    ("chessformer", include_str!("../../configs/chessformer.toml")),
    ("chessformer-small", include_str!("../../configs/chessformer-small.toml")),
    ("recurrent", include_str!("../../configs/recurrent.toml")),
    ("recurrent-small", include_str!("../../configs/recurrent-small.toml")),
    ("cnn", include_str!("../../configs/cnn.toml")),
    ("cnn-small", include_str!("../../configs/cnn-small.toml")),
    ("resnet", include_str!("../../configs/resnet.toml")),
    ("resnet-small", include_str!("../../configs/resnet-small.toml")),
    ("rl", include_str!("../../configs/rl.toml")),
    ("rl-original", include_str!("../../configs/rl-original.toml")),
    ("rl-search", include_str!("../../configs/rl-search.toml")),
    ("rl-stockfish", include_str!("../../configs/rl-stockfish.toml")),
    ("rtx-4060-ti", include_str!("../../configs/rtx-4060-ti.toml")),
    ("rtx-5070-ti", include_str!("../../configs/rtx-5070-ti.toml")),
    ("t4", include_str!("../../configs/t4.toml")),
    ("lichess-month", include_str!("../../configs/lichess-month.toml")),
];
const MAX_BATCH: usize = 1 << 20;
const CHECKPOINT_EVERY: u64 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: ModelConfig,
    pub data: DataConfig,
    pub train: TrainConfig,
    /// For `train-rl` alone.
    pub rl: Option<RlConfig>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    pub train: Vec<Source>,
    /// A folder to validate on, instead of the held-out side of each training folder.
    pub validation: Option<PathBuf>,
    pub validation_positions: usize,
    /// The share of labels that give way to the position after one of their lines.
    pub children: f64,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self { train: Vec::new(), validation: None, validation_positions: 10_000, children: 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    AdamW,
    /// Muon for hidden matrices, and AdamW for the rest.
    Muon,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainConfig {
    /// The model whose weights the run begins with.
    pub start: Option<String>,
    /// The run's length is exactly one of these three.
    pub steps: Option<u64>,
    pub epochs: Option<f64>,
    pub minutes: Option<f64>,
    /// The positions of one optimizer step.
    pub batch_size: usize,
    /// The most positions in memory at once.
    pub micro_batch: Option<usize>,
    pub optimizer: Optimizer,
    pub learning_rate: f64,
    pub betas: [f64; 2],
    pub weight_decay: f64,
    /// The largest gradient norm, or 0 for no clipping.
    pub clip: f64,
    pub schedule: Schedule,
    /// The shares of the run in which the rate rises, and in which a linear schedule falls.
    pub warmup: f64,
    pub decay: f64,
    /// The warm-up in steps, instead of as a share.
    pub warmup_steps: Option<u64>,
    /// Where every schedule stops falling.
    pub min_learning_rate: f64,
    /// `plateau` multiplies the rate by this factor after this many validations without a new best.
    pub plateau_factor: f64,
    pub plateau_patience: usize,
    /// The run stops early after this many validations without a new best.
    pub patience: Option<usize>,
    pub label_smoothing: f64,
    /// Steps between validating and saving.
    pub checkpoint_every: Option<u64>,
    /// How many of the last checkpoints are kept, and averaged when the run ends.
    pub keep: usize,
    /// Whether the model is to be played without a search. If unset, the data decides.
    pub imitates: Option<bool>,
    pub seed: u64,
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            start: None,
            steps: None,
            epochs: None,
            minutes: None,
            batch_size: 256,
            micro_batch: None,
            optimizer: Optimizer::Muon,
            learning_rate: 4e-3,
            betas: [0.9, 0.99],
            weight_decay: 0.01,
            clip: 1.0,
            schedule: Schedule::Linear,
            warmup: 0.02,
            decay: 0.6,
            warmup_steps: None,
            min_learning_rate: 0.0,
            plateau_factor: 0.5,
            plateau_patience: 3,
            patience: None,
            label_smoothing: 0.0,
            checkpoint_every: None,
            keep: 0,
            imitates: None,
            seed: 0,
        }
    }
}

impl Config {
    /// Reads a file or a stock config, then applies overrides such as `train.steps=100`.
    pub fn load(path: &Path, overrides: &[String]) -> Result<Self> {
        Self::load_for(None, path, overrides)
    }

    /// The same for a run from a model, whose shape replaces the config's.
    pub fn load_for(
        start: Option<&ModelConfig>,
        path: &Path,
        overrides: &[String],
    ) -> Result<Self> {
        let text = match STOCK.iter().find(|(name, _)| path == *name) {
            Some((_, text)) if !path.is_file() => text.to_string(),
            _ if path.exists() => files::read_text(path)?,
            _ => bail!(
                "there is no file {}; the stock configs are {}",
                path.display(),
                STOCK.map(|(name, _)| name).join(", ")
            ),
        };
        // Parsed from the text first, so that an error names its line.
        let written: Self = toml::from_str(&text).with_context(|| path.display().to_string())?;
        let mut table: Table = text.parse()?;
        if let Some(start) = start {
            let wanted = if table.contains_key("model") { &written.model } else { start };
            let adopted = start.trained_like(wanted);
            if adopted != *wanted {
                note(
                    "The architecture and size are those of the starting model, not the config's.",
                );
            }
            table.insert("model".into(), Value::try_from(adopted)?);
        }
        overrides::apply(&mut table, overrides)?;
        let config: Self = table.try_into().context("--set")?;
        ensure!(
            start.is_none_or(|start| start.trained_like(&config.model) == config.model),
            "--set cannot change the shape of the starting model, only its dropout and losses"
        );
        config.train.check()?;
        ensure!(
            (0.0..1.0).contains(&config.data.children),
            "data.children must be at least 0 and below 1"
        );
        config.rl.iter().try_for_each(RlConfig::check)?;
        // A run's own settings record what it did, whatever an earlier release let it say.
        refuse_idle_keys(&config, path.ends_with(SETTINGS).then_some(&written))?;
        Ok(config)
    }

    /// The model that a run's own settings say it started from.
    pub fn start_in(path: &Path) -> Option<String> {
        toml::from_str::<Self>(&files::read_text(path).ok()?).ok()?.train.start
    }
}

impl TrainConfig {
    /// How much of the run is over after so many steps and seconds, if an epoch has `positions`.
    pub(super) fn share(&self, steps: f64, seconds: f64, positions: usize) -> f64 {
        if let Some(minutes) = self.minutes {
            return seconds / (60.0 * minutes);
        }
        let for_epochs = self.epochs.unwrap_or(1.0) * positions as f64 / self.batch_size as f64;
        steps / self.steps.map_or(for_epochs.ceil(), |steps| steps as f64)
    }

    /// The steps between checkpoints. A trained model may be at its best within one `epoch` of a
    /// few games, so that is divided finely.
    pub(super) fn checkpoint_interval(&self, epoch: Option<usize>) -> u64 {
        let fine = epoch.filter(|_| self.start.is_some()).map(|positions| {
            let epoch = (positions / self.batch_size) as u64;
            let length = self.steps.unwrap_or((self.epochs.unwrap_or(0.0) * epoch as f64) as u64);
            (epoch / 8).max(length / 100).clamp(1, CHECKPOINT_EVERY)
        });
        self.checkpoint_every.or(fine).unwrap_or(CHECKPOINT_EVERY)
    }

    fn check(&self) -> Result<()> {
        let lengths = [self.steps.map(|steps| steps as f64), self.epochs, self.minutes];
        let [length] = lengths.into_iter().flatten().collect::<Vec<_>>()[..] else {
            bail!("set exactly one of train.steps, train.epochs and train.minutes");
        };
        let is_share = |value: f64| (0.0..=1.0).contains(&value);
        for (holds, rule) in [
            (length > 0.0 && length.is_finite(), "the run's length must be above 0"),
            (
                (1..=MAX_BATCH).contains(&self.batch_size),
                "train.batch_size must be from 1 to 1048576",
            ),
            (self.micro_batch != Some(0), "train.micro_batch must be at least 1"),
            (self.learning_rate >= 0.0, "train.learning_rate cannot be negative"),
            (
                self.betas.iter().all(|beta| (0.0..1.0).contains(beta)),
                "train.betas must be at least 0 and below 1",
            ),
            (self.weight_decay >= 0.0, "train.weight_decay cannot be negative"),
            (self.clip >= 0.0, "train.clip cannot be negative"),
            (is_share(self.warmup), "train.warmup is a share of the run, from 0 to 1"),
            (is_share(self.decay), "train.decay is a share of the run, from 0 to 1"),
            (
                self.schedule != Schedule::InverseSqrt
                    || self.warmup_steps.map_or(self.warmup > 0.0, |steps| steps > 0),
                "the inverse_sqrt schedule needs a warm-up",
            ),
            (self.min_learning_rate >= 0.0, "train.min_learning_rate cannot be negative"),
            (is_share(self.plateau_factor), "train.plateau_factor must be from 0 to 1"),
            (self.plateau_patience > 0, "train.plateau_patience must be at least 1"),
            (self.patience != Some(0), "train.patience must be at least 1"),
            (
                (0.0..1.0).contains(&self.label_smoothing),
                "train.label_smoothing must be at least 0 and below 1",
            ),
            (self.checkpoint_every != Some(0), "train.checkpoint_every must be at least 1"),
        ] {
            ensure!(holds, "{rule}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(name: &str, overrides: &[&str]) -> Result<Config> {
        Config::load(
            Path::new(name),
            &overrides.iter().map(|&text| text.to_owned()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn every_stock_config_builds_its_model() {
        for (name, _) in STOCK {
            assert!(load(name, &[]).unwrap().model.build().is_ok(), "{name}");
        }
    }

    #[test]
    fn the_originals_configs_have_the_originals_sizes() {
        for (name, parameters) in [("chessformer", 100_728_370), ("recurrent", 3_208_194)] {
            assert_eq!(load(name, &[]).unwrap().model.build().unwrap().layout().size(), parameters);
        }
    }

    #[test]
    fn a_length_replaces_the_configs_own() {
        let train = load("quickstart", &["train.steps=7", "train.optimizer=adamw"]).unwrap().train;
        assert_eq!(
            (train.steps, train.minutes, train.optimizer),
            (Some(7), None, Optimizer::AdamW)
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (setting, complaint) in [
            ("train.stepz=3", "stepz"),
            ("model.widht=3", "widht"),
            ("trian.steps=3", "trian"),
            ("train.warmup=500", "share of the run"),
            ("model.width=wide", "model.width"),
            ("steps", "TABLE.KEY=VALUE"),
        ] {
            let error = format!("{:#}", load("quickstart", &[setting]).unwrap_err());
            assert!(error.contains(complaint), "{error}");
        }
    }
}
