//! What `train-sl` and `train-rl` share: options, and the words of their report.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::data::Source;
use crate::model::{Checkpoint, LATEST};
use crate::support::interrupt;
use crate::support::progress::{count, counted, duration, note};
use crate::train::rl::Mode;
use crate::train::{Config, Options, Report, SETTINGS, report};

/// The config of a run that names none.
const FINE_TUNING: &str = "finetune";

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
    pub fn options(self, config: Option<PathBuf>) -> Result<Options> {
        let name = config.as_deref().unwrap_or(FINE_TUNING.as_ref());
        let by_name = || Path::new("runs").join(name.file_stem().unwrap_or_default());
        let folder = self.output.unwrap_or_else(by_name);
        let (settings, latest) = (folder.join(SETTINGS), folder.join(LATEST));
        let is_resumed = self.resume && Checkpoint::is_in(&latest) && settings.exists();
        ensure!(
            config.is_some() || is_resumed || self.model.is_some(),
            "give --config, as in --config quickstart, or a --model to fine-tune"
        );
        let file = if config.is_none() && is_resumed { &settings } else { name };

        // The model's keys can be checked only once the start is known.
        let others = self.set.iter().filter(|setting| !setting.trim().starts_with("model."));
        let plain = Config::load(file, &Vec::from_iter(others.cloned()))?;
        let named = self.model.or(plain.train.start);
        let first = is_resumed.then(|| Config::start_in(&settings)).flatten();
        if let Some((first, named)) = first.as_ref().zip(named.as_ref()) {
            ensure!(
                Path::new(first) == Path::new(named),
                "the run was started from {first}, not {named}; choose another folder with -o"
            );
        }
        let is_self_play = plain.rl.is_some();
        let default = (is_self_play && !is_resumed).then(|| Checkpoint::BUILT_IN.into());
        // A resume needs only the shape of its start, which may be gone by now.
        let has_own_shape = first.is_some() || (is_resumed && is_self_play && named.is_none());
        let start = first.or(named).or(default);
        let model = match has_own_shape {
            true => Some(Checkpoint::from_folder(&latest)?),
            false => start.as_deref().map(Checkpoint::open).transpose()?,
        };
        let mut config = Config::load_for(model.as_ref().map(|it| &it.config), file, &self.set)?;
        config.train.start = start;
        if !self.data.is_empty() {
            config.data.train = self.data;
        }
        let sets = |key: &str| self.set.iter().any(|setting| setting.trim().starts_with(key));
        if let Some(rl) = config.rl.as_ref().filter(|_| config.data.train.is_empty()) {
            let is_idle =
                sets("rl.replay") || (sets("train.label_smoothing") && rl.mode != Mode::Stockfish);
            ensure!(!is_idle, "rl.replay and train.label_smoothing are for labels; give --data");
        }
        let needs_validation = file == FINE_TUNING
            || ["train.patience", "train.plateau", "train.schedule=plateau"].into_iter().any(sets);
        Ok(Options { config, folder, start: model, resume: self.resume, needs_validation })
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
        "{} and {} in {}, at {} positions/s.",
        counted(report.steps, "step"),
        counted(report.positions, "position"),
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
        let origin = match (step, &report.start) {
            (0, Some(start)) => format!("is still {start}, which no checkpoint has beaten"),
            _ => format!("is from step {}", count(step)),
        };
        format!("The best, which --model {} loads, {origin}.", folder.display())
    }));
    lines.extend(report.average.as_ref().map(|average| {
        let loss = average
            .validation
            .get("loss")
            .map(|loss| format!(", with a validation loss of {loss:.4}"));
        let (of, folder) = (counted(average.of as u64, "checkpoint"), average.checkpoint.display());
        format!("The mean of the last {of} is {folder}{}.", loss.unwrap_or_default())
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
