use std::path::PathBuf;

use anyhow::Result;

use super::options::Global;
use super::training::{RunArgs, conclude};
use crate::support::interrupt;
use crate::train::{Cluster, supervised};

/// Train a network on shards
///
/// Ctrl-C saves the run, and --resume goes on from there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer train-sl --config quickstart --data shards -o runs/first
  chessformer train-sl --config configs/moveformer.toml --data games:4 --data puzzles:1
  chessformer train-sl --model builtin --data mine -o runs/mine")]
pub struct Args {
    /// A TOML file, or a stock config: quickstart, moveformer or builtin; chessformer, recurrent, cnn or resnet,
    /// also as NAME-small for a CPU; t4, rtx-4060-ti, rtx-5070-ti or lichess-month [default: finetune with --model,
    /// and the run's own with --resume]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    /// Validate on this folder, instead of the games that tokenize held out
    #[arg(long, value_name = "DIR")]
    validation_data: Option<PathBuf>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let mut options = self.run.options(self.config)?;
        let (data, folder) = (&mut options.config.data, options.folder.clone());
        data.validation = self.validation_data.or(data.validation.take());
        let report = Cluster::run(|cluster| {
            let compute = global.training_compute(cluster.local_rank)?;
            interrupt::listen()?;
            supervised::train(options, &compute, cluster)
        })?;
        let Some(report) = report else { return Ok(()) };
        let line = |(name, figure)| format!("  validation {name}: {figure:.4}");
        conclude(global, &folder, &report, report.validation.iter().map(line).collect())
    }
}
