//! A model's numbers in files: safetensors both ways, and PyTorch's `.pt` to read.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::panic::catch_unwind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::pickle::PthTensors;
use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use half::f16;
use safetensors::SafeTensors;
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::formats::check_expansion;
use crate::ops::{Layout, Weights};
use crate::support::files;

/// The entry of the metadata by which damage is found. Other programs' files have none.
const CHECKSUM: &str = "chessformer_checksum";

/// Gives the numbers of the parameter with this index. A file is written from one parameter at a
/// time, so that saving needs no second copy of a large model.
pub type Numbers<'a> = &'a dyn Fn(usize) -> Result<Vec<f32>>;

/// The type of a file's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F32,
    F16,
}

/// Replaces `path` with each set of numbers under its prefix, and one entry of metadata.
pub fn write_safetensors(
    path: &Path,
    layout: &Layout,
    sets: &[(&str, Numbers)],
    float: Float,
    (key, value): (&str, &str),
) -> Result<()> {
    let size = if float == Float::F16 { size_of::<f16>() } else { size_of::<f32>() };
    // The library's own writer wants every tensor in memory, or leaves stray files when killed.
    let (mut header, mut end) = (json!({"__metadata__": {key: value}}), 0);
    for (prefix, _) in sets {
        for (name, shape) in layout.parameters().iter().flat_map(|parameter| &parameter.parts) {
            let offsets = [end, end + shape.iter().product::<usize>() * size];
            header[format!("{prefix}{name}")] =
                json!({"dtype": format!("{float:?}"), "shape": shape, "data_offsets": offsets});
            end = offsets[1];
        }
    }
    files::replace_with(path, |file| {
        write_header(file, &mut header, 0)?;
        let mut checksum = part_of_checksum(key, value.as_bytes());
        for (prefix, numbers) in sets {
            for (index, parameter) in layout.parameters().iter().enumerate() {
                let numbers = numbers(index)?;
                let halve = |&number| f16::from_f32(number).to_le_bytes();
                let halves: Option<Vec<u8>> =
                    (float == Float::F16).then(|| numbers.iter().flat_map(halve).collect());
                let mut bytes = halves.as_deref().unwrap_or(bytemuck::cast_slice(&numbers));
                file.write_all(bytes)?;
                for (name, shape) in &parameter.parts {
                    let part;
                    (part, bytes) = bytes.split_at(shape.iter().product::<usize>() * size);
                    checksum ^= part_of_checksum(&format!("{prefix}{name}"), part);
                }
            }
        }
        file.rewind()?;
        write_header(file, &mut header, checksum)
    })
}

/// Its length is the same for any checksum.
fn write_header(file: &mut impl Write, header: &mut Value, checksum: u64) -> Result<()> {
    header["__metadata__"][CHECKSUM] = format!("{checksum:016x}").into();
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())?)
}

/// The parts are combined in any order, so another program may rearrange a file.
fn part_of_checksum(name: &str, bytes: &[u8]) -> u64 {
    xxh3_64_with_seed(bytes, xxh3_64(name.as_bytes()))
}

/// A file's tensors and metadata, once they have been held to its checksum.
pub fn open_safetensors(bytes: &[u8]) -> Result<(SafeTensors<'_>, HashMap<String, String>)> {
    let file = SafeTensors::deserialize(bytes).context("it is damaged")?;
    let mut metadata = SafeTensors::read_metadata(bytes)?.1.metadata().clone().unwrap_or_default();
    if let Some(expected) = metadata.remove(CHECKSUM) {
        let entries = metadata.iter().map(|(key, value)| part_of_checksum(key, value.as_bytes()));
        let tensors = file.iter().map(|(name, tensor)| part_of_checksum(name, tensor.data()));
        let found = entries.chain(tensors).fold(0, |checksum, part| checksum ^ part);
        ensure!(
            format!("{found:016x}") == expected,
            "it is damaged, or has been edited and still has {CHECKSUM} in its metadata"
        );
    }
    Ok((file, metadata))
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
        let (size, mut expanded) = (path.metadata()?.len(), 0u64);
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            expanded = expanded.saturating_add(entry.size());
            check_expansion(size, expanded)?;
            std::io::copy(&mut entry, &mut std::io::sink()).context(DAMAGED)?;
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
