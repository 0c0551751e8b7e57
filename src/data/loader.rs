//! An endless, shuffled mix of several data sets. Its whole state is a count for each.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Dataset, Split};
use crate::chess::Label;
use crate::support::random::{hash, shuffled};

/// A folder of shards and its weight in the mix: `DIR` or `DIR:WEIGHT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Source {
    pub folder: PathBuf,
    pub weight: Option<f64>,
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let weighted =
            text.rsplit_once(':').and_then(|(folder, weight)| Some((folder, weight.parse().ok()?)));
        let Some((folder, weight)) = weighted else {
            return Ok(Self { folder: text.into(), weight: None });
        };
        ensure!(weight > 0.0 && weight < f64::INFINITY, "the weight of {folder} must be above 0");
        Ok(Self { folder: folder.into(), weight: Some(weight) })
    }
}

impl TryFrom<String> for Source {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.folder.display())?;
        self.weight.map_or(Ok(()), |weight| write!(f, ":{weight}"))
    }
}

/// One place in the stream: the `draw`-th label taken from a source.
#[derive(Clone, Copy, Debug)]
pub struct Pick {
    source: usize,
    draw: u64,
}

pub struct Loader {
    datasets: Vec<Dataset>,
    folders: Vec<PathBuf>,
    /// Each source's share of the stream.
    shares: Vec<f64>,
    seed: u64,
}

impl Loader {
    /// If no source has a weight, each counts by its size; otherwise a missing weight is 1.
    pub fn open(sources: &[Source], seed: u64) -> Result<Self> {
        let is_weighted = sources.iter().any(|source| source.weight.is_some());
        let (mut datasets, mut weights, mut folders) = (Vec::new(), Vec::new(), Vec::new());
        for Source { folder, weight } in sources {
            let dataset = Dataset::open(folder)?;
            ensure!(
                !dataset.train.is_empty(),
                "{} has only validation positions",
                folder.display()
            );
            weights.push(if is_weighted {
                weight.unwrap_or(1.0)
            } else {
                dataset.train.len() as f64
            });
            datasets.push(dataset);
            folders.push(folder.canonicalize()?);
        }
        let total: f64 = weights.iter().sum();
        Ok(Self {
            datasets,
            folders,
            shares: weights.iter().map(|weight| weight / total).collect(),
            seed,
        })
    }

    /// For each source, its training positions and its share of the stream.
    pub fn sources(&self) -> impl Iterator<Item = (usize, f64)> {
        self.datasets.iter().map(|dataset| dataset.train.len()).zip(self.shares.iter().copied())
    }

    /// Changes whenever the stream would.
    pub fn fingerprint(&self) -> u64 {
        let sources = self.datasets.iter().zip(&self.shares);
        sources.fold(self.seed, |print, (dataset, share)| {
            hash([print, dataset.train.fingerprint(), share.to_bits()])
        })
    }

    /// The next `count` places, given how many each source has had, which it advances. The source
    /// furthest behind its share goes next, so that every batch has the mix that was asked for.
    pub fn pick(&self, drawn: &mut [u64], count: usize) -> Vec<Pick> {
        let next = |_| {
            let lag = |source: usize| (drawn[source] as f64 + 0.5) / self.shares[source];
            let source = (0..drawn.len())
                .min_by(|&a, &b| lag(a).total_cmp(&lag(b)))
                .expect("there is a source");
            drawn[source] += 1;
            Pick { source, draw: drawn[source] - 1 }
        };
        (0..count).map(next).collect()
    }

    /// The label at a place. Each pass over a source has a shuffle of its own.
    pub fn label(&self, Pick { source, draw }: Pick, may_mirror: bool) -> Result<Label> {
        let split = &self.datasets[source].train;
        let len = split.len() as u64;
        let index = shuffled(draw % len, len, hash([self.seed, source as u64, draw / len]));
        let label = split.label(index as usize)?;
        // Passes alternate, so that two of them show a position both ways round.
        let mirrors = may_mirror && (hash([self.seed, index]) ^ (draw / len)) & 1 == 1;
        Ok(mirrors.then(|| label.mirrored()).flatten().unwrap_or(label))
    }

    /// At most `limit` held-out labels: from `folder`, else from the sources in their shares.
    pub fn validation(&self, folder: Option<&Path>, limit: usize) -> Result<Vec<Label>> {
        let sample = |split: &Split, count: usize| -> Result<Vec<Label>> {
            let len = split.len() as u64;
            (0..len.min(count as u64))
                .map(|at| split.label(shuffled(at, len, 0) as usize))
                .collect()
        };
        if let Some(folder) = folder {
            let dataset = Dataset::open(folder)?;
            let is_trained_on = self.folders.contains(&folder.canonicalize()?);
            return sample(
                &if is_trained_on { dataset.validation } else { dataset.whole() },
                limit,
            );
        }
        let mut labels = Vec::new();
        for (dataset, share) in self.datasets.iter().zip(&self.shares) {
            labels.extend(sample(&dataset.validation, (share * limit as f64).round() as usize)?);
        }
        Ok(labels)
    }
}
