//! A model on disk: `config.json`, and `model.safetensors` or an original's `model.pt`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tensor_files::read_state_dict;
use super::{Float, ModelConfig, Numbers, open_safetensors, read_safetensors, write_safetensors};
use crate::chess::vocabulary;
use crate::encode::{board_tokenizer, fen_tokenizer};
use crate::fetch::Hub;
use crate::ops::{Layout, Weights};
use crate::support::files;

/// The checkpoints of a run folder.
pub const BEST: &str = "best";
pub const LATEST: &str = "latest";

const FORMAT_VERSION: u64 = 1;
const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const STATE_DICT: &str = "model.pt";
const UNTRAINED_VALUE: &str = "untrained_value_head";
const IMITATES: &str = "imitates";

#[derive(Clone)]
pub struct Checkpoint {
    pub config: ModelConfig,
    pub weights: Weights,
    /// It has a value head that no label has ever given a score, as after learning played moves.
    pub has_untrained_value: bool,
    /// It was taught to play like someone, which a search would undo.
    pub imitates: bool,
}

impl Checkpoint {
    /// The name of the model inside the binary.
    pub const BUILT_IN: &str = "builtin";

    /// Opens `builtin`, `hf:OWNER/NAME`, a checkpoint folder, or a run folder's best checkpoint.
    pub fn open(source: &str) -> Result<Self> {
        let opened = if source == Self::BUILT_IN {
            let weights = include_bytes!("../../assets/model/model.safetensors");
            let config = include_str!("../../assets/model/config.json");
            Self::parse(config, |layout| parse_weights(weights, layout).context(WEIGHTS))
        } else if let Some(name) = source.strip_prefix("hf:") {
            Hub::from_environment().and_then(|hub| Self::from_hub(&hub, name))
        } else {
            Self::from_folder(Path::new(source))
        };
        opened.with_context(|| format!("cannot load the model {source}"))
    }

    pub fn from_folder(folder: &Path) -> Result<Self> {
        let weights = find_weights(folder)?;
        Self::read(&weights.with_file_name(CONFIG), &weights)
    }

    pub fn from_hub(hub: &Hub, name: &str) -> Result<Self> {
        let paths = hub.model_files(name, &[&[CONFIG], &[WEIGHTS, STATE_DICT]])?;
        Self::read(&paths[0], &paths[1])
    }

    fn read(config: &Path, weights: &Path) -> Result<Self> {
        Self::parse(&files::read_text(config)?, |layout| match weights.ends_with(STATE_DICT) {
            true => read_state_dict(weights, layout).context(STATE_DICT),
            false => parse_weights(&files::read(weights)?, layout).context(WEIGHTS),
        })
    }

    /// `read` gives the weights for a layout, and the number of tensors in their file.
    fn parse(config: &str, read: impl Fn(&Layout) -> Result<(Weights, usize)>) -> Result<Self> {
        let mut keys: Map<String, Value> = serde_json::from_str(config).context(CONFIG)?;
        let version = keys.remove("format_version").and_then(|version| version.as_u64());
        ensure!(
            version <= Some(FORMAT_VERSION),
            "it was written by a later version of chessformer"
        );
        let has_untrained_value = keys.remove(UNTRAINED_VALUE) == Some(true.into());
        let imitates = keys.remove(IMITATES) == Some(true.into());
        // ChessFormer writes these two, and the weights say the same.
        keys.retain(|key, _| key != "dtype" && key != "possible_moves");
        let config: ModelConfig = serde_json::from_value(keys.into()).context(CONFIG)?;
        let model = config.build()?;
        let (weights, tensors) = read(model.layout())?;
        let expected: usize = model.layout().parameters().iter().map(|each| each.parts.len()).sum();
        ensure!(tensors == expected, "it has more tensors than {CONFIG} describes");
        Ok(Self { config, weights, has_untrained_value, imitates })
    }

    /// Changes whenever the weights do.
    pub fn fingerprint(&self) -> u64 {
        let bytes = self.weights.iter().map(|weights| bytemuck::cast_slice(weights));
        bytes.fold(0, |print, bytes| xxh3_64_with_seed(bytes, print))
    }

    /// The mean of models that descend from one, which is often stronger than any of them.
    /// Only one of them is in memory at a time.
    pub fn average(sources: &[String]) -> Result<Self> {
        let (first, others) = sources.split_first().context("there is no model to average")?;
        let mut mean = Self::open(first)?;
        for (source, count) in others.iter().zip(2u32..) {
            let other = Self::open(source)?;
            ensure!(
                other.config.trained_like(&mean.config) == mean.config,
                "{source} has another architecture or size than {first}"
            );
            for (mean, new) in mean.weights.iter_mut().flatten().zip(other.weights.iter().flatten())
            {
                *mean += (new - *mean) / count as f32;
            }
            mean.has_untrained_value &= other.has_untrained_value;
            mean.imitates |= other.imitates;
        }
        Ok(mean)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        self.save_as(folder, Float::F32)
    }

    pub fn save_as(&self, folder: &Path, float: Float) -> Result<()> {
        let fits = |weight: &f32| float == Float::F32 || half::f16::from_f32(*weight).is_finite();
        ensure!(self.weights.iter().flatten().all(fits), "a weight is too large for f16");
        let numbers = |parameter: usize| Ok(self.weights[parameter].clone());
        Self::write(
            folder,
            &self.config,
            (&numbers, float),
            (self.has_untrained_value, self.imitates),
        )
    }

    /// Writes a checkpoint. The weights come last, so a folder that has them is whole.
    pub fn write(
        folder: &Path,
        model: &ModelConfig,
        (weights, float): (Numbers, Float),
        (has_untrained_value, imitates): (bool, bool),
    ) -> Result<()> {
        let mut config = serde_json::to_value(model)?;
        config["format_version"] = FORMAT_VERSION.into();
        for (key, holds) in [(UNTRAINED_VALUE, has_untrained_value), (IMITATES, imitates)] {
            if holds {
                config[key] = true.into();
            }
        }
        let tokenizer = match model {
            ModelConfig::Chessformer(_) => {
                config["possible_moves"] = vocabulary::SIZE.into();
                Some(fen_tokenizer()?)
            }
            ModelConfig::Recurrent(_) => Some(board_tokenizer()?),
            _ => None,
        };
        if let Some(tokenizer) = tokenizer {
            let text = tokenizer.to_string(true).map_err(anyhow::Error::msg)?;
            files::write_atomically(&folder.join("tokenizer.json"), text.as_bytes())?;
        }
        files::write_atomically(&folder.join(CONFIG), format!("{config:#}\n").as_bytes())?;
        let sets = [("", weights)];
        write_safetensors(
            &folder.join(WEIGHTS),
            model.build()?.layout(),
            &sets,
            float,
            ("format", "pt"),
        )
    }

    /// Whether a folder holds a checkpoint, or a run with one.
    pub fn is_in(folder: &Path) -> bool {
        find_weights(folder).is_ok()
    }
}

fn parse_weights(bytes: &[u8], layout: &Layout) -> Result<(Weights, usize)> {
    let (file, _) = open_safetensors(bytes)?;
    Ok((read_safetensors(&file, layout, "")?, file.len()))
}

fn find_weights(path: &Path) -> Result<PathBuf> {
    ensure!(path.exists(), "there is no such folder");
    if path.ends_with(WEIGHTS) || path.ends_with(STATE_DICT) {
        return Ok(path.into());
    }
    let folder = if path.ends_with(CONFIG) { path.with_file_name("") } else { path.into() };
    let places = [folder.clone(), folder.join(BEST), folder.join(LATEST)].into_iter();
    let mut files = places.flat_map(|place| [WEIGHTS, STATE_DICT].map(|name| place.join(name)));
    files.find(|file| file.exists()).with_context(|| {
        format!(
            "it holds no {WEIGHTS} or {STATE_DICT}, nor a `{BEST}` or `{LATEST}` folder with one"
        )
    })
}
