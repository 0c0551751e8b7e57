//! A model on disk: `config.json` and `model.safetensors`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use candle_core::safetensors::Load;
use candle_core::{DType, Device};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Map, Value};

use super::ModelConfig;
use crate::chess::vocabulary;
use crate::encode::fen_tokenizer;
use crate::fetch;
use crate::ops::{Layout, Weights};
use crate::support::files;

/// The checkpoints of a run folder.
pub const BEST: &str = "best";
pub const LATEST: &str = "latest";

const FORMAT_VERSION: u64 = 1;
const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";

#[derive(Clone)]
pub struct Checkpoint {
    pub config: ModelConfig,
    pub weights: Weights,
}

impl Checkpoint {
    /// The name of the model inside the binary.
    pub const BUILT_IN: &str = "builtin";

    /// Opens `builtin`, `hf:OWNER/NAME`, a checkpoint folder, or a run folder's best checkpoint.
    pub fn open(source: &str) -> Result<Self> {
        let read = |config: PathBuf, weights: PathBuf| {
            Self::parse(&files::read(&config)?, &files::read(&weights)?)
        };
        let opened = if source == Self::BUILT_IN {
            Self::parse(
                include_bytes!("../../assets/model/config.json"),
                include_bytes!("../../assets/model/model.safetensors"),
            )
        } else if let Some(repository) = source.strip_prefix("hf:") {
            fetch::hub_file(repository, CONFIG)
                .and_then(|config| read(config, fetch::hub_file(repository, WEIGHTS)?))
        } else {
            find_folder(Path::new(source))
                .and_then(|folder| read(folder.join(CONFIG), folder.join(WEIGHTS)))
        };
        opened.with_context(|| format!("cannot load the model {source}"))
    }

    fn parse(config: &[u8], weights: &[u8]) -> Result<Self> {
        let mut keys: Map<String, Value> = serde_json::from_slice(config).context(CONFIG)?;
        let version = keys.remove("format_version").and_then(|version| version.as_u64());
        ensure!(
            version <= Some(FORMAT_VERSION),
            "it was written by a later version of chessformer"
        );
        // The original writes these two, and the weights say the same.
        keys.retain(|key, _| key != "dtype" && key != "possible_moves");
        let config: ModelConfig = serde_json::from_value(keys.into()).context(CONFIG)?;
        let layout = config.build()?.layout().clone();
        let file =
            SafeTensors::deserialize(weights).with_context(|| format!("{WEIGHTS} is damaged"))?;
        let weights = read_tensors(&file, &layout, "").context(WEIGHTS)?;
        let expected: usize =
            layout.parameters().iter().map(|parameter| parameter.parts.len()).sum();
        ensure!(file.len() == expected, "{WEIGHTS} has more tensors than {CONFIG} describes");
        Ok(Self { config, weights })
    }

    /// Writes the checkpoint. The weights come last, so a folder that has them is whole.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut config = serde_json::to_value(&self.config)?;
        config["format_version"] = FORMAT_VERSION.into();
        if let ModelConfig::Chessformer(_) = self.config {
            config["possible_moves"] = vocabulary::SIZE.into();
            let tokenizer = fen_tokenizer()?.to_string(true).map_err(anyhow::Error::msg)?;
            files::write_atomically(&folder.join("tokenizer.json"), tokenizer.as_bytes())?;
        }
        files::write_atomically(&folder.join(CONFIG), format!("{config:#}\n").as_bytes())?;
        let bytes =
            tensor_bytes(self.config.build()?.layout(), &[("", &self.weights)], ("format", "pt"))?;
        files::write_atomically(&folder.join(WEIGHTS), &bytes)
    }
}

fn find_folder(path: &Path) -> Result<PathBuf> {
    ensure!(path.exists(), "there is no such folder");
    let folder = if path.ends_with(WEIGHTS) || path.ends_with(CONFIG) {
        path.with_file_name("")
    } else {
        path.into()
    };
    let mut places = [folder.clone(), folder.join(BEST), folder.join(LATEST)].into_iter();
    match places.find(|place| place.join(WEIGHTS).exists()) {
        Some(place) => Ok(place),
        None => bail!("it holds no {WEIGHTS}, nor a `{BEST}` or `{LATEST}` folder with one"),
    }
}

/// A safetensors file with each set of numbers under its prefix, and one entry of metadata.
pub fn tensor_bytes(
    layout: &Layout,
    sets: &[(&str, &Weights)],
    (key, value): (&str, &str),
) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for (prefix, weights) in sets {
        for (parameter, values) in layout.parameters().iter().zip(*weights) {
            let mut rest = &values[..];
            for (name, shape) in &parameter.parts {
                let part =
                    rest.split_off(..shape.iter().product()).context("weights are missing")?;
                let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(part))?;
                views.push((format!("{prefix}{name}"), view));
            }
        }
    }
    Ok(safetensors::serialize(views, Some(HashMap::from([(key.to_owned(), value.to_owned())])))?)
}

/// The numbers that a file holds for a layout, under `prefix`.
pub fn read_tensors(file: &SafeTensors, layout: &Layout, prefix: &str) -> Result<Weights> {
    let mut weights = Weights::new();
    for parameter in layout.parameters() {
        let mut values = Vec::new();
        for (name, shape) in &parameter.parts {
            let view = file
                .tensor(&format!("{prefix}{name}"))
                .ok()
                .with_context(|| format!("{name} is missing"))?;
            ensure!(
                view.shape() == shape,
                "{name} is {:?}, but the model needs {shape:?}",
                view.shape()
            );
            let part =
                view.load(&Device::Cpu)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?;
            ensure!(
                part.iter().all(|value| value.is_finite()),
                "{name} holds numbers that are not finite"
            );
            values.extend(part);
        }
        weights.push(values);
    }
    Ok(weights)
}
