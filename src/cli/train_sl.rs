use std::path::{Path, PathBuf};

use anyhow::Result;

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::data::Source;
use crate::support::interrupt;
use crate::support::progress::{count, duration, note};
use crate::train::supervised::{Options, train};
use crate::train::{Config, report};

/// Train a network on shards
///
/// Ctrl-C saves the run, and --resume goes on from there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer train-sl --config quickstart --data shards -o runs/first
  chessformer train-sl --config configs/moveformer.toml --data games:4 --data puzzles:1
  chessformer train-sl --config quickstart --data mine --model builtin --set train.steps=500")]
pub struct Args {
    /// A TOML file, or a stock config: quickstart, moveformer, chessformer, recurrent, cnn or resnet; the
    /// last four also as NAME-small, for a CPU
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// A folder of shards and its weight in the mix; may be repeated
    #[arg(long, value_name = "DIR[:WEIGHT]")]
    data: Vec<Source>,
    /// Validate on this folder, instead of the games that tokenize held out
    #[arg(long, value_name = "DIR")]
    validation_data: Option<PathBuf>,
    /// The run folder [default: runs/ and the config's name]
    #[arg(short, long, value_name = "RUN")]
    output: Option<PathBuf>,
    /// Fine-tune this model: a checkpoint or run folder, builtin, or hf:OWNER/NAME
    #[arg(long, value_name = "START")]
    model: Option<String>,
    /// Override a setting, as in train.steps=1000; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Go on with the run in the folder
    #[arg(long)]
    resume: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let mut config = Config::load(&self.config, &self.set)?;
        if !self.data.is_empty() {
            config.data.train = self.data;
        }
        config.data.validation = self.validation_data.or(config.data.validation);
        let by_name = || Path::new("runs").join(self.config.file_stem().unwrap_or_default());
        let folder = self.output.unwrap_or_else(by_name);
        let compute = global.compute()?.for_training();
        interrupt::listen()?;
        let report = train(
            Options { config, folder: folder.clone(), start: self.model, resume: self.resume },
            &compute,
        )?;

        let mut lines = vec![format!(
            "{} steps and {} positions in {}, at {} positions/s.",
            count(report.steps),
            count(report.positions),
            duration(report.seconds),
            count(report.positions_per_second as u64),
        )];
        lines.extend(
            report
                .validation
                .iter()
                .map(|(name, figure)| format!("  validation {name}: {figure:.4}")),
        );
        lines.extend(
            report
                .stopped_early
                .then(|| "It stopped early: the validation loss had ceased to fall.".into()),
        );
        lines.push(format!("The latest checkpoint is {}.", report.checkpoint.display()));
        lines.extend(report.best_step.map(|step| {
            format!(
                "The best, which --model {} loads, is from step {}.",
                folder.display(),
                count(step)
            )
        }));
        lines.push(format!("Its charts are in {}.", folder.join(report::FILE).display()));
        print(global, &report, lines)?;
        if interrupt::requested() {
            note("Stopped and saved. Add --resume to the same command to go on.");
        } else {
            suggest(global, &format!("eval --model {}", quoted(&folder)));
        }
        Ok(())
    }
}
