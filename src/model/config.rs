//! Which architecture, at which size: the `model` table of a config, and a checkpoint's `config.json`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

use super::Model;
use super::chessformer::{self, Chessformer};
use super::moveformer::{self, Moveformer};
use crate::support::progress::count;

const MAX_WIDTH: usize = 1 << 16;
const MAX_LAYERS: usize = 256;
const MAX_PARAMETERS: usize = 2_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "architecture", rename_all = "lowercase")]
pub enum ModelConfig {
    Moveformer(moveformer::Config),
    Chessformer(chessformer::Config),
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self::Moveformer(Default::default())
    }
}

impl<'de> Deserialize<'de> for ModelConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut keys = Map::deserialize(deserializer)?;
        // The original's config.json names no architecture.
        let implied = if keys.contains_key("num_blocks") { "chessformer" } else { "moveformer" };
        let named = keys.remove("architecture").unwrap_or(implied.into());
        match named.as_str().map(str::to_lowercase).as_deref() {
            Some("moveformer") => from_keys(keys).map(Self::Moveformer),
            Some("chessformer") => from_keys(keys).map(Self::Chessformer),
            _ => Err(de::Error::custom(format!(
                "architecture is moveformer or chessformer, not {named}"
            ))),
        }
        .map_err(de::Error::custom)
    }
}

/// Every key has a default, so each can be tried alone, and an error can name it.
fn from_keys<T: de::DeserializeOwned>(keys: Map<String, Value>) -> serde_json::Result<T> {
    for (key, value) in &keys {
        serde_json::from_value::<T>(serde_json::json!({key: value}))
            .map_err(|error| de::Error::custom(format!("model.{key}: {error}")))?;
    }
    serde_json::from_value(keys.into())
}

impl ModelConfig {
    /// Every architecture, at a size that runs in moments.
    pub fn small_examples() -> [Self; 2] {
        let (num_blocks, hidden_size, intermediate_size, num_heads) = (2, 64, 176, 4);
        let small = chessformer::Config {
            num_blocks,
            hidden_size,
            intermediate_size,
            num_heads,
            ..Default::default()
        };
        [Self::default(), Self::Chessformer(small)]
    }

    pub fn architecture(&self) -> &'static str {
        match self {
            Self::Moveformer(_) => "moveformer",
            Self::Chessformer(_) => "chessformer",
        }
    }

    /// This network's shape, with the dropout and losses of `wanted` if it is of the same kind.
    pub fn trained_like(&self, wanted: &Self) -> Self {
        match (self.clone(), wanted.clone()) {
            (Self::Moveformer(own), Self::Moveformer(wanted)) => {
                let moveformer::Config { width, layers, head_width, expansion, .. } = own;
                Self::Moveformer(moveformer::Config {
                    width,
                    layers,
                    head_width,
                    expansion,
                    ..wanted
                })
            }
            (Self::Chessformer(own), Self::Chessformer(wanted)) => {
                let chessformer::Config {
                    num_blocks,
                    hidden_size,
                    intermediate_size,
                    num_heads,
                    ..
                } = own;
                Self::Chessformer(chessformer::Config {
                    num_blocks,
                    hidden_size,
                    intermediate_size,
                    num_heads,
                    ..wanted
                })
            }
            (own, _) => own,
        }
    }

    /// Checks the settings and lays the model out. No weights are allocated.
    pub fn build(&self) -> Result<Box<dyn Model>> {
        let model: Box<dyn Model> = match self.clone() {
            Self::Moveformer(c) => {
                check_sizes(&[("layers", c.layers)], 0, MAX_LAYERS)?;
                let widths =
                    [("width", c.width), ("head_width", c.head_width), ("expansion", c.expansion)];
                check_sizes(&widths, 1, MAX_WIDTH)?;
                ensure!(
                    c.width % c.head_width == 0,
                    "model.width must be a multiple of model.head_width"
                );
                ensure!(c.policy_temperature >= 1e-6, "model.policy_temperature must be above 0");
                check_training(c.dropout, &[c.value_weight])?;
                Box::new(Moveformer::new(c))
            }
            Self::Chessformer(c) => {
                check_sizes(&[("num_blocks", c.num_blocks)], 1, MAX_LAYERS)?;
                let widths = [
                    ("hidden_size", c.hidden_size),
                    ("intermediate_size", c.intermediate_size),
                    ("num_heads", c.num_heads),
                ];
                check_sizes(&widths, 1, MAX_WIDTH)?;
                ensure!(
                    c.hidden_size % c.num_heads == 0,
                    "model.hidden_size must be a multiple of model.num_heads"
                );
                check_training(c.dropout, &[c.value_weight, c.invalid_weight])?;
                Box::new(Chessformer::new(c))
            }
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

fn check_sizes(sizes: &[(&str, usize)], least: usize, most: usize) -> Result<()> {
    for (key, size) in sizes {
        ensure!(
            (least..=most).contains(size),
            "model.{key} must be from {least} to {most}, not {size}"
        );
    }
    Ok(())
}

fn check_training(dropout: f64, loss_weights: &[f64]) -> Result<()> {
    ensure!((0.0..1.0).contains(&dropout), "model.dropout must be at least 0 and below 1");
    ensure!(loss_weights.iter().all(|&weight| weight >= 0.0), "a loss's weight cannot be negative");
    Ok(())
}
