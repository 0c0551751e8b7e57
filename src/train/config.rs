//! A run's settings: a TOML file with the tables `model`, `data`, `train` and `rl`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::rl::{Mode, RlConfig};
use super::schedule::Schedule;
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
const LENGTH_KEYS: [&str; 3] = ["steps", "epochs", "minutes"];
/// Keys on which others depend, and those others, which a change clears. `None` is the whole table.
const CHOICES: [(&str, Option<&str>); 2] = [
    ("model.architecture", None),
    ("train.schedule", Some("decay plateau_factor plateau_patience")),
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
        // These two clear the keys that depend on them, so they must not come after those.
        let is_first =
            |setting: &&String| CHOICES.iter().any(|(name, _)| setting.starts_with(name));
        for setting in
            overrides.iter().filter(is_first).chain(overrides.iter().filter(|s| !is_first(s)))
        {
            set(&mut table, setting).with_context(|| format!("--set {setting}"))?;
        }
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
        config.refuse_idle_keys()?;
        Ok(config)
    }

    /// The model that a run's own settings say it started from.
    pub fn start_in(path: &Path) -> Option<String> {
        toml::from_str::<Self>(&files::read_text(path).ok()?).ok()?.train.start
    }

    /// A key that the run would not read must have its default.
    fn refuse_idle_keys(&self) -> Result<()> {
        let (schedule, mode) = (self.train.schedule, self.rl.as_ref().map(|rl| rl.mode));
        let is_other_than = |wanted: &[Mode]| mode.is_some_and(|mode| !wanted.contains(&mode));
        ensure!(
            mode.is_none() || schedule != Schedule::Plateau,
            "the plateau schedule follows a validation loss, and self-play has none"
        );
        let idle = [
            ("train.decay", schedule != Schedule::Linear, "the linear schedule"),
            (
                "train.plateau_factor train.plateau_patience",
                schedule != Schedule::Plateau,
                "the plateau schedule",
            ),
            ("train.warmup", self.train.warmup_steps.is_some(), "a run without train.warmup_steps"),
            (
                "train.patience train.keep train.imitates data.validation data.validation_positions data.children",
                mode.is_some(),
                "train-sl",
            ),
            ("rl.nodes", is_other_than(&[Mode::Search]), "the search mode"),
            ("rl.depth rl.sample", is_other_than(&[Mode::Stockfish]), "the stockfish mode"),
            ("rl.clip", is_other_than(&[Mode::Ppo]), "the ppo mode"),
            (
                "rl.gamma rl.lambda rl.target_kl rl.value_weight rl.entropy_weight rl.anchor_weight rl.value_warmup",
                is_other_than(&[Mode::Ppo, Mode::Search]),
                "the ppo and search modes",
            ),
        ];
        let default = Self { rl: Some(RlConfig::default()), ..Self::default() };
        let [own, default] = [Value::try_from(self)?, Value::try_from(default)?];
        for (names, _, reader) in idle.into_iter().filter(|(_, is_idle, _)| *is_idle) {
            for name in names.split(' ') {
                let [own, default] =
                    [&own, &default].map(|all| name.split('.').try_fold(all, Value::get));
                ensure!(own == default, "{name} is only for {reader}; remove it");
            }
        }
        Ok(())
    }
}

fn set(config: &mut Table, setting: &str) -> Result<()> {
    let parts = setting
        .split_once('=')
        .and_then(|(name, text)| Some((name.trim().split_once('.')?, text.trim())));
    let ((table_name, key), text) =
        parts.context("expected TABLE.KEY=VALUE, as in train.steps=1000")?;
    // A word or a path needs no quotes.
    let value = text.parse::<Value>().unwrap_or_else(|_| text.into());
    let table = config.entry(table_name).or_insert(Table::new().into());
    let table = table.as_table_mut().with_context(|| format!("{table_name} is not a table"))?;
    if table_name == "train" && LENGTH_KEYS.contains(&key) {
        table.retain(|key, _| !LENGTH_KEYS.contains(&key));
    }
    if table_name == "train" && key == "warmup" {
        table.remove("warmup_steps");
    }
    if table_name == "train" && key == "warmup_steps" {
        table.remove("warmup");
    }
    let choice = CHOICES.iter().find(|(name, _)| *name == format!("{table_name}.{key}"));
    if let Some((_, cleared)) = choice.filter(|_| table.get(key) != Some(&value)) {
        table.retain(|key, _| cleared.is_some_and(|keys| keys.split(' ').all(|each| each != key)));
    }
    table.insert(key.to_owned(), value);
    Ok(())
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
