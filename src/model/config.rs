//! Which architecture, at which size: the `model` table of a config, and a checkpoint's `config.json`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value, json};

use super::{Model, chessformer, cnn, moveformer, recurrent, resnet};
use crate::support::progress::count;

const MAX_WIDTH: usize = 1 << 16;
const MAX_LAYERS: usize = 256;
const MAX_PARAMETERS: usize = 2_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "architecture", rename_all = "lowercase")]
pub enum ModelConfig {
    Moveformer(moveformer::Config),
    Chessformer(chessformer::Config),
    Recurrent(recurrent::Config),
    Cnn(cnn::Config),
    Resnet(resnet::Config),
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self::Moveformer(Default::default())
    }
}

impl<'de> Deserialize<'de> for ModelConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut keys = Map::deserialize(deserializer)?;
        // The originals' config.json names no architecture.
        let implied = [("num_blocks", "chessformer"), ("d_model", "recurrent")]
            .into_iter()
            .find(|(key, _)| keys.contains_key(*key))
            .map_or("moveformer", |(_, architecture)| architecture);
        let named = keys.remove("architecture").unwrap_or(implied.into());
        match named.as_str().map(str::to_lowercase).as_deref() {
            Some("moveformer") => from_keys(keys).map(Self::Moveformer),
            Some("chessformer") => from_keys(keys).map(Self::Chessformer),
            Some("recurrent") => from_keys(keys).map(Self::Recurrent),
            Some("cnn") => from_keys(keys).map(Self::Cnn),
            Some("resnet") => from_keys(keys).map(Self::Resnet),
            _ => Err(de::Error::custom(format!(
                "architecture is moveformer, chessformer, recurrent, cnn or resnet, not {named}"
            ))),
        }
        .map_err(de::Error::custom)
    }
}

/// Every key has a default, so each can be tried alone, and an error can name it.
fn from_keys<T: de::DeserializeOwned>(keys: Map<String, Value>) -> serde_json::Result<T> {
    for (key, value) in &keys {
        serde_json::from_value::<T>(json!({key: value}))
            .map_err(|error| de::Error::custom(format!("model.{key}: {error}")))?;
    }
    serde_json::from_value(keys.into())
}

impl ModelConfig {
    /// Every architecture with all its heads, at a size that runs in moments. None has dropout,
    /// whose masks differ between devices.
    pub fn small_examples() -> [Self; 5] {
        [
            json!({"layers": 2, "move_layers": 3, "outlook": true}),
            json!({"num_blocks": 2, "hidden_size": 64, "intermediate_size": 176, "num_heads": 4, "dropout": 0}),
            json!({"d_model": 64, "nhead": 4, "d_ff": 128, "num_iterations": 2, "dropout": 0}),
            json!({"architecture": "cnn", "filters": [64, 32], "heads": "both"}),
            json!({"architecture": "resnet", "filters": 64, "blocks": 1, "heads": "both", "value_filters": 16, "value_hidden": 32}),
        ]
        .map(|keys| serde_json::from_value(keys).expect("the examples are valid"))
    }

    pub fn architecture(&self) -> &'static str {
        match self {
            Self::Moveformer(_) => "moveformer",
            Self::Chessformer(_) => "chessformer",
            Self::Recurrent(_) => "recurrent",
            Self::Cnn(_) => "cnn",
            Self::Resnet(_) => "resnet",
        }
    }

    /// This network's shape, with the dropout and losses of `wanted` if it is of the same kind.
    pub fn trained_like(&self, wanted: &Self) -> Self {
        match (self.clone(), wanted.clone()) {
            (Self::Moveformer(own), Self::Moveformer(wanted)) => {
                Self::Moveformer(own.trained_like(wanted))
            }
            (Self::Chessformer(own), Self::Chessformer(wanted)) => {
                Self::Chessformer(own.trained_like(wanted))
            }
            (Self::Recurrent(own), Self::Recurrent(wanted)) => {
                Self::Recurrent(own.trained_like(wanted))
            }
            (Self::Cnn(own), Self::Cnn(wanted)) => Self::Cnn(own.trained_like(wanted)),
            (Self::Resnet(own), Self::Resnet(wanted)) => Self::Resnet(own.trained_like(wanted)),
            (own, _) => own,
        }
    }

    /// Checks the settings and lays the model out. No weights are allocated.
    pub fn build(&self) -> Result<Box<dyn Model>> {
        let model: Box<dyn Model> = match self.clone() {
            Self::Moveformer(config) => Box::new(moveformer::Moveformer::new(config)?),
            Self::Chessformer(config) => Box::new(chessformer::Chessformer::new(config)?),
            Self::Recurrent(config) => Box::new(recurrent::Recurrent::new(config)?),
            Self::Cnn(config) => Box::new(cnn::Cnn::new(config)?),
            Self::Resnet(config) => Box::new(resnet::Resnet::new(config)?),
        };
        let size = model.layout().size();
        ensure!(
            size <= MAX_PARAMETERS,
            "the model would have {} parameters; the limit is {}",
            count(size as u64),
            count(MAX_PARAMETERS as u64)
        );
        Ok(model)
    }
}

fn check_size(key: &str, size: usize, least: usize, most: usize) -> Result<()> {
    ensure!(
        (least..=most).contains(&size),
        "model.{key} must be from {least} to {most}, not {size}"
    );
    Ok(())
}

pub(super) fn check_layers(key: &str, layers: usize, least: usize) -> Result<()> {
    check_size(key, layers, least, MAX_LAYERS)
}

pub(super) fn check_widths(widths: &[(&str, usize)]) -> Result<()> {
    widths.iter().try_for_each(|&(key, width)| check_size(key, width, 1, MAX_WIDTH))
}

/// Attention heads share a width evenly.
pub(super) fn check_heads(width: (&str, usize), divisor: (&str, usize)) -> Result<()> {
    ensure!(
        width.1.is_multiple_of(divisor.1),
        "model.{} must be a multiple of model.{}",
        width.0,
        divisor.0
    );
    Ok(())
}

pub(super) fn check_dropout(dropout: f64) -> Result<()> {
    ensure!((0.0..1.0).contains(&dropout), "model.dropout must be at least 0 and below 1");
    Ok(())
}

pub(super) fn check_loss_weights(weights: &[f64]) -> Result<()> {
    ensure!(weights.iter().all(|&weight| weight >= 0.0), "a loss's weight cannot be negative");
    Ok(())
}
