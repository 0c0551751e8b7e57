use std::path::PathBuf;

use anyhow::Result;

use super::options::{Global, share};
use super::output::{print, quoted, suggest, with_remarks};
use crate::data::tokenize::{Options, tokenize};
use crate::formats::Inputs;
use crate::support::progress::count;

/// Pack labels, or the moves played in games, into shards for training
///
/// One folder of shards serves every architecture.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer tokenize labels.jsonl.zst -o shards --exclude test-puzzles.csv
  chessformer tokenize games.pgn.zst -o human --min-elo 2200
  chessformer tokenize my-games.pgn -o mine --player MyName
  chessformer tokenize lichess_db_eval.jsonl.zst -o values --min-depth 24 --balance")]
pub struct Args {
    /// Labels, PGN, Parquet, CSV or the Lichess evaluation database: a file, an https:// URL,
    /// hf:OWNER/NAME:SPLIT, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The share of games to hold out
    #[arg(long, value_name = "SHARE", default_value_t = 0.02, value_parser = share)]
    validation: f64,
    /// Leave out every position of this file, and its mirror images; may be repeated
    #[arg(long, value_name = "FILE")]
    exclude: Vec<PathBuf>,
    /// Take only games in which both players are rated this or more
    #[arg(long, value_name = "N", default_value_t = 0)]
    min_elo: u32,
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
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self {
            inputs,
            output,
            validation,
            exclude,
            min_elo,
            min_depth,
            players,
            balance,
            overwrite,
        } = self;
        let options = Options {
            output,
            overwrite,
            validation,
            exclude,
            min_elo,
            min_depth,
            players,
            balance,
        };
        let report = tokenize(&Inputs::new(&inputs)?, &options)?;
        let headline = format!(
            "{} holds {} positions from {} games: {} to train on and {} to validate.",
            options.output.display(),
            count(report.tally.positions),
            count(report.tally.games),
            count(report.train),
            count(report.validation),
        );
        print(global, &report, with_remarks(headline, &report.tally))?;
        suggest(
            global,
            &format!("train-sl --config quickstart --data {}", quoted(&options.output)),
        );
        Ok(())
    }
}
