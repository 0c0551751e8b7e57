//! Packing labels and played moves into shards, split so that validation is honest.

use std::collections::HashSet;
use std::ops::ControlFlow::Continue;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;

use super::balance::Balance;
use super::dataset::{DatasetWriter, SHARD_RECORDS, Side};
use super::packing::{Facts, LabelOrigin, Packed};
use super::record;
use super::shard::ShardBuilder;
use crate::chess::symmetric_key;
use crate::formats::{Inputs, Tally};
use crate::support::progress::Progress;

pub struct Options {
    pub output: PathBuf,
    pub overwrite: bool,
    /// The share of games that are held out.
    pub validation: f64,
    /// Test sets, whose positions are left out.
    pub exclude: Vec<PathBuf>,
    pub min_elo: u32,
    pub min_depth: u32,
    /// Keeps only the moves of the players with these names, if there are any.
    pub players: Vec<String>,
    /// Keeps every level position, and as many decisive ones.
    pub balance: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub tally: Tally,
    pub train: u64,
    pub validation: u64,
}

pub fn tokenize(inputs: &Inputs, options: &Options) -> Result<Report> {
    let started = Instant::now();
    let mut excluded = HashSet::new();
    for path in &options.exclude {
        exclude(path, &mut excluded)
            .with_context(|| format!("cannot exclude {}", path.display()))?;
    }
    let mut packer = Packer {
        options,
        excluded,
        writer: DatasetWriter::create(&options.output, options.overwrite)?,
        balance: options.balance.then(|| Balance::new(&options.output)).transpose()?,
        labelled: HashSet::new(),
        labelled_games: HashSet::new(),
        train_keys: Vec::new(),
        held_out: Vec::new(),
        held_out_keys: HashSet::new(),
    };
    let mut tally = Tally::default();
    let mut progress = Progress::new("tokenize", "positions");
    let _ = inputs.read_prepared(
        &mut tally,
        |item| Packed::of(item, options),
        |packed, tally| {
            match packed {
                Ok(packed) => packer.take(&packed, tally)?,
                Err(reason) => tally.skip(reason),
            }
            progress.update(packer.train_keys.len() as u64, inputs.share_read(), String::new);
            Ok(Continue(()))
        },
    )?;
    let (train, validation) = packer.finish(&mut tally)?;
    tally.positions = train + validation;
    tally.seconds = started.elapsed().as_secs_f64();
    Ok(Report { tally, train, validation })
}

/// Adds every position of a file, at every ply.
fn exclude(path: &Path, keys: &mut HashSet<u64>) -> Result<()> {
    let (mut tally, mut is_empty) = (Tally::default(), true);
    let _ = Inputs::new(&[path])?.read(&mut tally, |item, _| {
        keys.extend(item.into_game().positions().iter().map(symmetric_key));
        is_empty = false;
        Ok(Continue(()))
    })?;
    if is_empty { Err(tally.nothing_found("position")) } else { Ok(()) }
}

struct Packer<'a> {
    options: &'a Options,
    excluded: HashSet<u64>,
    writer: DatasetWriter,
    balance: Option<Balance>,
    /// The positions that have an engine's label.
    labelled: HashSet<u64>,
    labelled_games: HashSet<u64>,
    train_keys: Vec<u64>,
    /// Validation waits for the end, when it is known which of its positions training has too.
    held_out: Vec<ShardBuilder>,
    held_out_keys: HashSet<u64>,
}

impl Packer<'_> {
    fn take(&mut self, packed: &Packed, tally: &mut Tally) -> Result<()> {
        if let Some(LabelOrigin { game, identity }) = packed.label {
            tally.games += u64::from(game.is_some_and(|id| self.labelled_games.insert(id)));
            if identity.is_some_and(|identity| !self.labelled.insert(identity)) {
                tally.duplicates += 1;
                return Ok(());
            }
        } else {
            tally.games += 1;
        }
        for (facts, record) in packed.records() {
            if self.excluded.contains(&facts.key) {
                tally.skip("excluded position");
            } else if let Some(balance) = &mut self.balance
                && !balance.admits_now((facts.score, record), tally)?
            {
                continue;
            } else {
                self.place(facts, record)?;
            }
        }
        Ok(())
    }

    fn place(&mut self, Facts { key, is_held_out, .. }: Facts, record: &[u8]) -> Result<()> {
        if is_held_out {
            self.held_out_keys.insert(key);
            if self.held_out.last().is_none_or(|last| last.len() == SHARD_RECORDS) {
                self.held_out.push(ShardBuilder::default());
            }
            self.held_out.last_mut().expect("one was just added").push(record);
        } else {
            self.train_keys.push(key);
            self.writer.push(Side::Train, record)?;
        }
        Ok(())
    }

    /// Returns the sizes of the two sides.
    fn finish(mut self, tally: &mut Tally) -> Result<(u64, u64)> {
        if let Some(balance) = self.balance.take() {
            balance.finish(tally, |bytes| {
                self.place(Facts::of(&record::read(bytes)?, self.options), bytes)
            })?;
        }
        let mut sizes = [self.train_keys.len() as u64, 0];
        // A tiny input may fall wholly into validation, where it is of no use.
        let side = if sizes[0] == 0 && self.options.validation < 1.0 {
            Side::Train
        } else {
            Side::Validation
        };
        let held_out = &self.held_out_keys;
        let in_both: HashSet<u64> =
            self.train_keys.par_iter().copied().filter(|key| held_out.contains(key)).collect();
        for bytes in self.held_out.iter().flat_map(ShardBuilder::records) {
            if !in_both.contains(&symmetric_key(&record::read(bytes)?.situation.position)) {
                self.writer.push(side, bytes)?;
                sizes[side as usize] += 1;
            } else {
                tally.skip("validation position that training also has");
            }
        }
        if sizes == [0, 0] {
            return Err(tally.nothing_found("label or played move"));
        }
        self.writer.finish()?;
        Ok(sizes.into())
    }
}
