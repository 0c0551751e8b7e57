//! A model's numbers in files: safetensors both ways, and PyTorch's `.pt` to read.

use std::panic::catch_unwind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::pickle::PthTensors;
use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use safetensors::SafeTensors;
use serde_json::json;

use crate::ops::{Layout, Weights};
use crate::support::files;

/// Gives the numbers of the parameter with this index. A file is written from one parameter at a
/// time, so that saving needs no second copy of a large model.
pub type Numbers<'a> = &'a dyn Fn(usize) -> Result<Vec<f32>>;

/// Replaces `path` with each set of numbers under its prefix, and one entry of metadata.
pub fn write_safetensors(
    path: &Path,
    layout: &Layout,
    sets: &[(&str, Numbers)],
    (key, value): (&str, &str),
) -> Result<()> {
    // The library's own writer wants every tensor in memory, or leaves stray files when killed.
    let (mut header, mut end) = (json!({"__metadata__": {key: value}}), 0);
    for (prefix, _) in sets {
        for (name, shape) in layout.parameters().iter().flat_map(|parameter| &parameter.parts) {
            let offsets = [end, end + shape.iter().product::<usize>() * size_of::<f32>()];
            header[format!("{prefix}{name}")] =
                json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
            end = offsets[1];
        }
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    files::replace_with(path, |file| {
        file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())?;
        for (_, numbers) in sets {
            for parameter in 0..layout.parameters().len() {
                file.write_all(bytemuck::cast_slice(&numbers(parameter)?))?;
            }
        }
        Ok(())
    })
}

/// The numbers that a file holds for a layout, under `prefix`.
pub fn read_safetensors(file: &SafeTensors, layout: &Layout, prefix: &str) -> Result<Weights> {
    read(layout, |name, shape| {
        let view = file.tensor(&format!("{prefix}{name}")).ok();
        check_shape(name, view.as_ref().map(|view| view.shape()), shape)?;
        Ok(view.map(|view| view.load(&Device::Cpu)).transpose()?)
    })
}

/// A PyTorch state dict, and how many tensors it has. Reading it runs none of its code.
pub(super) fn read_state_dict(path: &Path, layout: &Layout) -> Result<(Weights, usize)> {
    const DAMAGED: &str = "it is damaged, or is not a PyTorch state dict";
    let read_all = || {
        // candle trusts the pickle, and may panic on an altered one. The zip's checksums come first.
        let mut archive = zip::ZipArchive::new(std::fs::File::open(path)?).context(DAMAGED)?;
        for index in 0..archive.len() {
            std::io::copy(&mut archive.by_index(index)?, &mut std::io::sink()).context(DAMAGED)?;
        }
        let file = PthTensors::new(path, None).ok().context(DAMAGED)?;
        let weights = read(layout, |name, shape| {
            check_shape(name, file.tensor_infos().get(name).map(|info| info.layout.dims()), shape)?;
            file.get(name).ok().context(DAMAGED)
        })?;
        Ok((weights, file.tensor_infos().len()))
    };
    catch_unwind(read_all).unwrap_or_else(|_| Err(anyhow!(DAMAGED)))
}

fn check_shape(name: &str, found: Option<&[usize]>, needed: &[usize]) -> Result<()> {
    let wrong = found.filter(|&found| found != needed);
    wrong
        .map_or(Ok(()), |found| Err(anyhow!("{name} is {found:?}, but the model needs {needed:?}")))
}

fn read(
    layout: &Layout,
    tensor: impl Fn(&str, &[usize]) -> Result<Option<Tensor>>,
) -> Result<Weights> {
    let mut weights = Weights::new();
    for parameter in layout.parameters() {
        let mut values = Vec::new();
        for (name, shape) in &parameter.parts {
            let part = tensor(name, shape)?.with_context(|| format!("{name} is missing"))?;
            let part = part.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?;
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
