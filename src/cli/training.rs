//! What `train-sl` and `train-rl` share: options, and the words of their report.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::data::Source;
use crate::support::interrupt;
use crate::support::progress::{count, duration, note};
use crate::train::{Config, Options, Report, report};

#[derive(clap::Args)]
pub struct RunArgs {
    /// A folder of shards and its weight in the mix; may be repeated
    #[arg(long, value_name = "DIR[:WEIGHT]")]
    data: Vec<Source>,
    /// The run folder [default: runs/ and the config's name]
    #[arg(short, long, value_name = "RUN")]
    output: Option<PathBuf>,
    /// Start from this model: a checkpoint or run folder, builtin, or hf:OWNER/NAME
    #[arg(long, value_name = "START")]
    model: Option<String>,
    /// Override a setting, as in train.steps=1000; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Go on with the run in the folder
    #[arg(long)]
    resume: bool,
}

impl RunArgs {
    pub fn options(self, config_file: &Path) -> Result<Options> {
        let mut config = Config::load(config_file, &self.set)?;
        if !self.data.is_empty() {
            config.data.train = self.data;
        }
        let by_name = || Path::new("runs").join(config_file.file_stem().unwrap_or_default());
        let folder = self.output.unwrap_or_else(by_name);
        Ok(Options { config, folder, start: self.model, resume: self.resume })
    }
}

/// `figures` is what the last validation found, in words.
pub fn conclude(
    global: &Global,
    folder: &Path,
    report: &Report,
    figures: Vec<String>,
) -> Result<()> {
    let mut lines = vec![format!(
        "{} steps and {} positions in {}, at {} positions/s.",
        count(report.steps),
        count(report.positions),
        duration(report.seconds),
        count(report.positions_per_second as u64),
    )];
    lines.extend(figures);
    lines.extend(
        report
            .peak_gpu_bytes
            .map(|bytes| format!("It took {:.1} GB of the GPU's memory.", bytes as f64 / 1e9)),
    );
    lines.extend(
        report
            .stopped_early
            .then(|| "It stopped early: the validation loss had ceased to fall.".into()),
    );
    lines.push(format!("The latest checkpoint is {}.", report.checkpoint.display()));
    lines.extend(report.best_step.map(|step| {
        format!("The best, which --model {} loads, is from step {}.", folder.display(), count(step))
    }));
    lines.push(format!("Its charts are in {}.", folder.join(report::FILE).display()));
    print(global, report, lines)?;
    if interrupt::requested() {
        note("Stopped and saved. Add --resume to the same command to go on.");
    } else {
        suggest(global, &format!("eval --model {}", quoted(folder)));
    }
    Ok(())
}
