//! An input that is not on this machine: `https://...` or `hf:OWNER/NAME[@REVISION][:SPLIT]`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use super::hub::DataSet;
use super::url;

const DATA_EXTENSIONS: &str =
    "parquet jsonl csv tsv pgn epd fen binpack plain bag zst zip gz bz2 xz tar";

/// One file, which is not downloaded until it is needed.
pub enum Remote {
    Url(Url),
    Hub { name: String, data_set: Arc<DataSet>, file: String },
}

impl Remote {
    /// The files that `name` stands for, or `None` if it is an ordinary path.
    pub fn parse(name: &str) -> Result<Option<Vec<Self>>> {
        let (scheme, rest) = name.split_once(':').unwrap_or_default();
        Ok(Some(match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => {
                vec![Self::Url(name.parse().context("an input is not a valid URL")?)]
            }
            "hf" => {
                let (repository, split) = rest.split_once(':').unwrap_or((rest, ""));
                let context = || format!("cannot read {name}");
                let data_set = DataSet::open(repository).with_context(context)?;
                let files = choose(data_set.files(), split).with_context(context)?.into_iter();
                let remote =
                    |file| Self::Hub { name: repository.into(), data_set: data_set.clone(), file };
                files.map(remote).collect()
            }
            _ => return Ok(None),
        }))
    }

    /// Its place in the cache, after downloading it if it is not there.
    pub fn fetch(&self) -> Result<PathBuf> {
        match self {
            Self::Url(url) => url::fetch(url),
            Self::Hub { data_set, file, .. } => data_set.fetch(file),
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(&url::shown(url)),
            Self::Hub { name, file, .. } => write!(f, "hf:{name}:{file}"),
        }
    }
}

/// The split that a file belongs to: `data/S-00000-of-00009.parquet`, `S/0000.parquet` or `S.csv`.
fn split_of(file: &str) -> &str {
    let mut parts = file.rsplit('/');
    let stem = parts.next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let numbered = stem
        .match_indices(['-', '_'])
        .find(|&(at, _)| stem[at + 1..].starts_with(char::is_numeric));
    match numbered.map_or(stem, |(at, _)| &stem[..at]) {
        name if name.bytes().all(|byte| byte.is_ascii_digit()) => parts.next().unwrap_or(stem),
        name => name,
    }
}

/// The data files of `wanted`, which is a split, a folder or a file. If it is empty, those of the
/// only split, or else of `train`.
fn choose(mut files: Vec<String>, wanted: &str) -> Result<Vec<String>> {
    files.retain(|file| {
        let extension = file.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        DATA_EXTENSIONS.split(' ').any(|known| known == extension) || file == wanted
    });
    ensure!(!files.is_empty(), "it has no file of games, positions or labels");
    files.sort();
    let splits = Vec::from_iter(files.iter().map(|file| split_of(file)).collect::<BTreeSet<_>>());
    let wanted = match (wanted, &splits[..]) {
        ("", [only]) => only,
        ("", _) => "train",
        // The Hub shows files that name no split as `train`.
        ("train", [only])
            if !["test", "val", "dev", "eval"].iter().any(|other| only.contains(other)) =>
        {
            only
        }
        (named, _) => named,
    };
    let folder = format!("/{}/", wanted.trim_matches('/'));
    let belongs = |file: &&String| {
        *file == wanted || split_of(file) == wanted || format!("/{file}").contains(&folder)
    };
    let chosen: Vec<String> = files.iter().filter(belongs).cloned().collect();
    if chosen.is_empty() {
        bail!(
            "it has no split {wanted}; write hf:OWNER/NAME:SPLIT with one of {}",
            splits.join(", ")
        );
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_is_found_in_each_layout_of_the_hub() {
        let chosen = |files: &str, wanted| {
            choose(files.split(' ').map(Into::into).collect(), wanted)
                .map_or_else(|e| e.to_string(), |f| f.join(" "))
        };
        let depths = "README.md data/depth27-00000-of-00001.parquet data/depth18-00001-of-00002.parquet \
                      data/depth18-00000-of-00002.parquet";
        for (files, wanted, expected) in [
            (
                depths,
                "depth18",
                "data/depth18-00000-of-00002.parquet data/depth18-00001-of-00002.parquet",
            ),
            (depths, "", "one of depth18, depth27"),
            (depths, "depth1", "no split depth1;"),
            (
                "default/test/0000.parquet default/train/0000.parquet",
                "",
                "default/train/0000.parquet",
            ),
            ("human_train-00000-of-00001.parquet human_val.csv", "human_val", "human_val.csv"),
            (".gitattributes games.pgn.zst", "", "games.pgn.zst"),
            ("dataset.parquet", "train", "dataset.parquet"),
            ("test.parquet", "train", "no split train"),
            ("a.pgn b.txt", "b.txt", "b.txt"),
        ] {
            let found = chosen(files, wanted);
            assert!(
                found == expected || (found.starts_with("it has") && found.contains(expected)),
                "{found}"
            );
        }
    }
}
