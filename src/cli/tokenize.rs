use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;

use super::options::{Games, Global, InputHints, share};
use super::output::{describe_tables, print, quoted, suggest, with_remarks};
use crate::data::tokenize::{Options, tokenize};
use crate::formats::{Inputs, ScoreUse};
use crate::support::progress::{count, counted};

/// Pack labels, or the moves played in games, into shards for training
///
/// One folder of shards serves every architecture.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer tokenize labels.jsonl.zst -o shards --exclude test-puzzles.csv
  chessformer tokenize games.pgn.zst -o human --min-elo 2200
  chessformer tokenize my-games.pgn -o mine --player MyName
  chessformer tokenize lichess_db_eval.jsonl.zst -o values --min-depth 24 --balance
  chessformer tokenize training.tar data.binpack -o engines --sample 0.1 --limit 5000000")]
pub struct Args {
    /// Labels, games, tables or an engine's training data: a file, an https:// URL,
    /// hf:OWNER/NAME:SPLIT, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The share of games to hold out [default: 0.02, and up to 0.2 of a small input]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    validation: Option<f64>,
    /// Leave out every position of this file, and its mirror images; may be repeated
    #[arg(long, value_name = "FILE")]
    exclude: Vec<PathBuf>,
    /// Stop at this many positions
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
    /// The share of the positions to take, drawn at random
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = share)]
    sample: f64,
    /// Seeds the sample
    #[arg(long, value_name = "N", default_value_t = 0, requires = "sample")]
    seed: u64,
    /// Take only labels whose best move holds or wins, and whose next best is much worse
    #[arg(long)]
    sharp: bool,
    /// Take only labels that were searched this deep or more
    #[arg(long, value_name = "N", default_value_t = 0)]
    min_depth: u32,
    /// Take only the moves of the player with this name; may be repeated
    #[arg(long = "player", value_name = "NAME")]
    players: Vec<String>,
    /// Keep every position within 150 centipawns of level, and as many decisive ones
    #[arg(long)]
    balance: bool,
    /// Replace the shards that the folder holds
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    games: Games,
    #[command(flatten)]
    hints: InputHints,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let inputs = Inputs::new(&self.inputs)?.with_hints(self.hints.to(ScoreUse::Required));
        let Self {
            output,
            validation,
            exclude,
            sample,
            seed,
            sharp,
            min_depth,
            players,
            balance,
            overwrite,
            ..
        } = self;
        let (games, limit) = (self.games.filter()?, self.limit.map(NonZeroU64::get));
        let options = Options {
            output,
            overwrite,
            validation,
            exclude,
            games,
            min_depth,
            players,
            balance,
            sharp,
            sample,
            seed,
            limit,
        };
        let report = tokenize(&inputs, &options)?;
        let headline = format!(
            "{} holds {} from {}: {} to train on and {} to validate.",
            options.output.display(),
            counted(report.tally.positions, "position"),
            counted(report.tally.games, "game"),
            count(report.train),
            count(report.validation),
        );
        let mut lines = with_remarks(headline, &report.tally);
        lines.extend(describe_tables(&report.tally));
        print(global, &report, lines)?;
        suggest(
            global,
            &format!("train-sl --config quickstart --data {}", quoted(&options.output)),
        );
        Ok(())
    }
}
