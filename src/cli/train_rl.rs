use std::path::PathBuf;

use anyhow::Result;

use super::options::Global;
use super::training::{RunArgs, conclude};
use crate::support::interrupt;
use crate::train::rl;

/// Strengthen a network by playing against itself
///
/// It starts from --model, or else the built-in model, and replays the labels of --data if there
/// are any. The run's best checkpoint is the start until another beats it in a match. Ctrl-C saves
/// the run, and --resume goes on from there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer train-rl --config rl --model runs/first -o runs/stronger
  chessformer train-rl --config rl-stockfish --model runs/first --data shards")]
pub struct Args {
    /// A TOML file, or a stock config: rl (PPO), rl-search, rl-stockfish or rl-original
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let options = self.run.options(Some(self.config))?;
        let (folder, compute) = (options.folder.clone(), global.training_compute(0)?);
        interrupt::listen()?;
        let report = rl::train(options, &compute, global.engine.as_deref())?;
        let elo = report.validation.get("elo").filter(|_| report.steps > 0);
        let line = elo.map(|elo| format!("The last match put it {elo:+.0} Elo from the start."));
        conclude(global, &folder, &report, Vec::from_iter(line))
    }
}
