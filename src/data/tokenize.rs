//! Packing labels and played moves into shards, split so that validation is honest.

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::balance::Balance;
use super::dataset::{DatasetWriter, Side};
use super::packing::{Facts, LabelOrigin, Packed};
use super::shard::ShardBuilder;
use super::{GameFilter, Origin, record};
use crate::chess::symmetric_key;
use crate::formats::{Inputs, Tally};
use crate::support::progress::Progress;

/// Unless told otherwise, about this many positions are held out, within these shares.
const HELD_OUT: f64 = 2000.0;
const LEAST_SHARE: f64 = 0.02;
const LARGEST_SHARE: f64 = 0.2;
/// Fewer positions than this cannot spare a larger share.
const TOO_FEW: usize = 500;

pub struct Options {
    pub output: PathBuf,
    pub overwrite: bool,
    /// The share of games that are held out, or else one that suits their number.
    pub validation: Option<f64>,
    /// Test sets, whose positions are left out.
    pub exclude: Vec<PathBuf>,
    pub games: GameFilter,
    pub min_depth: u32,
    /// Keeps only the moves of the players with these names, if there are any.
    pub players: Vec<String>,
    /// Keeps every level position, and as many decisive ones.
    pub balance: bool,
    /// Keeps only the labels in which one move stands out.
    pub sharp: bool,
    /// The share of the positions to keep, and the seed that draws them.
    pub sample: f64,
    pub seed: u64,
    /// The most positions to write.
    pub limit: Option<u64>,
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
    let mut excluded = HashSet::default();
    for path in &options.exclude {
        exclude(path, &mut excluded)
            .with_context(|| format!("cannot exclude {}", path.display()))?;
    }
    let mut packer = Packer {
        options,
        excluded,
        writer: DatasetWriter::create(&options.output, options.overwrite)?,
        balance: options
            .balance
            .then(|| Balance::new(&options.output, options.limit))
            .transpose()?,
        labelled: HashSet::default(),
        labelled_games: HashSet::default(),
        validation: options.validation,
        unplaced: Vec::new(),
        train_keys: Vec::new(),
        held_out: Vec::new(),
        held_out_keys: HashMap::default(),
        placed: 0,
        known_to_be_in_both: 0,
        origins: Vec::new(),
    };
    let mut tally = Tally::default();
    let (mut progress, mut items) = (Progress::new("tokenize", "positions"), 0u64);
    let _ = inputs.read_prepared(
        &mut tally,
        |item| Packed::of(item, options),
        |packed, tally| {
            match packed {
                Ok(packed) => packer.take(&packed, tally)?,
                Err(reason) => tally.skip(reason),
            }
            let of_limit = options.limit.map(|limit| packer.placed as f64 / limit as f64);
            let share = || inputs.share_read().into_iter().chain(of_limit).reduce(f64::max);
            // Reading the clock costs as much as taking a label.
            items += 1;
            if items % 64 == 0 {
                progress.update(packer.placed, share(), String::new);
            }
            Ok(if packer.is_full() { Break(()) } else { Continue(()) })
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
    validation: Option<f64>,
    /// The first records, until there are enough of them to choose the share to hold out.
    unplaced: Vec<(Facts, Vec<u8>)>,
    train_keys: Vec<u64>,
    /// Validation waits for the end, when it is known which of its positions training has too.
    held_out: Vec<ShardBuilder>,
    /// How often each position is held out with an engine's label, which training must not have.
    /// Played moves stay, so that a game is scored whole.
    held_out_keys: HashMap<u64, u32>,
    /// The records on either side, and how many of them were last found to be on both.
    placed: u64,
    known_to_be_in_both: u64,
    /// The positions taken from each input.
    origins: Vec<u64>,
}

impl Packer<'_> {
    fn take(&mut self, packed: &Packed, tally: &mut Tally) -> Result<()> {
        packed.skipped.iter().for_each(|&(reason, count)| tally.skip_many(reason, count));
        if let Some(LabelOrigin { game, identity }) = packed.label {
            if packed.is_empty() {
                return Ok(());
            }
            tally.games += u64::from(game.is_some_and(|id| self.labelled_games.insert(id)));
            if identity.is_some_and(|identity| !self.labelled.insert(identity)) {
                tally.duplicates += 1;
                return Ok(());
            }
        } else {
            tally.games += 1;
        }
        self.origins.resize(tally.inputs.len(), 0);
        for (facts, record) in packed.records() {
            if self.is_full() {
                break;
            }
            if self.excluded.contains(&facts.key) {
                tally.skip("excluded position");
                continue;
            }
            self.origins.last_mut().into_iter().for_each(|taken| *taken += 1);
            let admits = |balance: &mut Balance| balance.admits_now((facts.score, record), tally);
            if self.balance.as_mut().map_or(Ok(true), admits)? {
                self.place(facts, record)?;
            }
        }
        Ok(())
    }

    /// The held-out positions that training has too, which are dropped.
    fn in_both(&self) -> HashSet<u64> {
        self.train_keys
            .par_iter()
            .copied()
            .filter(|key| self.held_out_keys.contains_key(key))
            .collect()
    }

    fn is_full(&mut self) -> bool {
        let Some(limit) = self.options.limit else { return false };
        if let Some(balance) = &self.balance {
            return balance.is_full();
        }
        if self.placed - self.known_to_be_in_both == limit {
            self.known_to_be_in_both =
                self.in_both().iter().map(|key| u64::from(self.held_out_keys[key])).sum();
        }
        self.placed - self.known_to_be_in_both == limit
    }

    fn choose_share(&mut self) -> Result<()> {
        let share = match self.unplaced.len() {
            ..TOO_FEW => LEAST_SHARE,
            positions => (HELD_OUT / positions as f64).clamp(LEAST_SHARE, LARGEST_SHARE),
        };
        self.validation.get_or_insert(share);
        let unplaced = std::mem::take(&mut self.unplaced);
        unplaced.into_iter().try_for_each(|(facts, record)| self.place(facts, &record))
    }

    fn place(&mut self, facts: Facts, record: &[u8]) -> Result<()> {
        let Some(share) = self.validation else {
            self.unplaced.push((facts, record.to_vec()));
            let enough =
                self.options.limit.unwrap_or(u64::MAX).min((HELD_OUT / LEAST_SHARE) as u64);
            return if self.unplaced.len() as u64 == enough { self.choose_share() } else { Ok(()) };
        };
        let Facts { key, draw, is_played, .. } = facts;
        self.placed += 1;
        if draw < share {
            if !is_played {
                *self.held_out_keys.entry(key).or_default() += 1;
            }
            if self.held_out.last().is_none_or(ShardBuilder::is_full) {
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
            balance.finish(tally, |bytes| self.place(Facts::of(&record::read(bytes)?), bytes))?;
        }
        self.choose_share()?;
        let mut sizes = [self.train_keys.len() as u64, 0];
        // A tiny input may fall wholly into validation, where it is of no use.
        let side = if sizes[0] == 0 && self.validation < Some(1.0) {
            Side::Train
        } else {
            Side::Validation
        };
        let in_both = self.in_both();
        for bytes in self.held_out.iter().flat_map(ShardBuilder::records) {
            let Facts { key, is_played, .. } = Facts::of(&record::read(bytes)?);
            if is_played || !in_both.contains(&key) {
                self.writer.push(side, bytes)?;
                sizes[side as usize] += 1;
            } else {
                tally.skip("validation position that training also has");
            }
        }
        if sizes == [0, 0] {
            return Err(tally.nothing_found("label or played move"));
        }
        let origin = |(input, &positions)| Origin::of(input, positions);
        self.writer.finish(tally.inputs.iter().zip(&self.origins).map(origin).collect())?;
        Ok(sizes.into())
    }
}
