//! Packing labels and played moves into shards, split so that validation is honest.

use std::collections::HashSet;
use std::ops::ControlFlow::Continue;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use shakmaty::{ByColor, Color, Position};

use super::balance::Balance;
use super::dataset::{DatasetWriter, SHARD_RECORDS, Side};
use super::shard::ShardBuilder;
use crate::chess::{Game, Label, Score, Situation, position_key, symmetric_key};
use crate::formats::{Inputs, Item, PgnGame, Tally};
use crate::support::progress::Progress;
use crate::support::random::{fraction, hash};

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
    let _ = inputs.read(&mut tally, |item, tally| {
        packer.take(item, tally)?;
        progress.update(packer.train_keys.len() as u64, inputs.share_read(), String::new);
        Ok(Continue(()))
    })?;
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
    /// The positions that have an engine's label. A played move is kept however often it recurs.
    labelled: HashSet<u64>,
    labelled_games: HashSet<u64>,
    train_keys: Vec<u64>,
    /// Validation waits for the end, when it is known which of its positions training has too.
    held_out: Vec<ShardBuilder>,
    held_out_keys: HashSet<u64>,
}

impl Packer<'_> {
    fn take(&mut self, item: Item, tally: &mut Tally) -> Result<()> {
        match item {
            Item::Game(read) if !read.is_rated_at_least(self.options.min_elo) => {
                tally.skip("game below the rating");
            }
            Item::Game(read) => self.take_pgn(&read, tally)?,
            _ if !self.options.players.is_empty() => tally.skip("not a game, so it has no player"),
            Item::Puzzle(puzzle) => {
                self.take_game(&puzzle.line, puzzle.solver_plies().map(|ply| (ply, None)), tally)?;
            }
            Item::Position(..) => tally.skip("position without a move (annotate it first)"),
            Item::Label(read) if read.depth.unwrap_or(0) < self.options.min_depth => {
                tally.skip(
                    read.depth.map_or("label that states no depth", |_| "label below the depth"),
                );
            }
            Item::Label(read) => {
                let label = read.label;
                tally.games +=
                    u64::from(label.game.is_some_and(|id| self.labelled_games.insert(id)));
                let Situation { position, repetitions } = &label.situation;
                if label.ranked.is_empty()
                    || self.labelled.insert(hash([position_key(position), (*repetitions).into()]))
                {
                    self.take_label(&label, tally)?;
                } else {
                    tally.duplicates += 1;
                }
            }
        }
        Ok(())
    }

    fn take_pgn(&mut self, read: &PgnGame, tally: &mut Tally) -> Result<()> {
        let wanted = &self.options.players;
        let is_wanted = ByColor::new_with(|side: Color| {
            let is_named = |name: String| {
                wanted.iter().any(|player| player.trim().to_lowercase() == name.to_lowercase())
            };
            wanted.is_empty() || read.tags.get(side.fold_wb("White", "Black")).is_some_and(is_named)
        });
        if !is_wanted.white && !is_wanted.black {
            tally.skip("game without the player");
            return Ok(());
        }
        let plies = read.evals.iter().copied().enumerate();
        self.take_game(
            &read.game,
            plies.filter(|&(ply, _)| is_wanted[read.game.positions()[ply].turn()]),
            tally,
        )
    }

    fn take_game(
        &mut self,
        game: &Game,
        plies: impl Iterator<Item = (usize, Option<Score>)>,
        tally: &mut Tally,
    ) -> Result<()> {
        tally.games += 1;
        let id = Some(game.id());
        for (ply, score) in plies {
            let (situation, best) = (game.situation_at(ply), game.moves().get(ply).copied());
            if best.is_some() || score.is_some() && !situation.position.legal_moves().is_empty() {
                self.take_label(
                    &Label { situation, game: id, best, score, ranked: Vec::new() },
                    tally,
                )?;
            }
        }
        Ok(())
    }

    fn take_label(&mut self, label: &Label, tally: &mut Tally) -> Result<()> {
        let key = symmetric_key(&label.situation.position);
        if self.excluded.contains(&key) {
            tally.skip("excluded position");
            return Ok(());
        }
        if let Some(balance) = &mut self.balance
            && !balance.admits_now(label, tally)?
        {
            return Ok(());
        }
        self.pack(label, key)
    }

    fn pack(&mut self, label: &Label, key: u64) -> Result<()> {
        if fraction([label.game.unwrap_or(key)]) < self.options.validation {
            self.held_out_keys.insert(key);
            if self.held_out.last().is_none_or(|last| last.len() == SHARD_RECORDS) {
                self.held_out.push(ShardBuilder::default());
            }
            self.held_out.last_mut().expect("one was just added").push(label);
        } else {
            self.train_keys.push(key);
            self.writer.push(Side::Train, label)?;
        }
        Ok(())
    }

    /// Returns the sizes of the two sides.
    fn finish(mut self, tally: &mut Tally) -> Result<(u64, u64)> {
        if let Some(balance) = self.balance.take() {
            balance.finish(tally, |label| {
                self.pack(label, symmetric_key(&label.situation.position))
            })?;
        }
        let mut sizes = [self.train_keys.len() as u64, 0];
        // A tiny input may fall wholly into validation, where it is of no use.
        let side = if sizes[0] == 0 && self.options.validation < 1.0 {
            Side::Train
        } else {
            Side::Validation
        };
        for key in &self.train_keys {
            self.held_out_keys.remove(key);
        }
        for label in
            self.held_out.iter().flat_map(|held| (0..held.len()).map(|index| held.label(index)))
        {
            let label = label?;
            if self.held_out_keys.contains(&symmetric_key(&label.situation.position)) {
                self.writer.push(side, &label)?;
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
