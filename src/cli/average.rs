use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::model::{Checkpoint, Float};
use crate::support::progress::counted;

/// Write the mean of the weights of several checkpoints
///
/// They must descend from one model, such as the last checkpoints of a run. One that is named
/// twice counts twice.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer average runs/one/latest runs/two/latest -o mean
  chessformer average runs/first -o small --half")]
pub struct Args {
    /// A checkpoint folder, a run folder, builtin, or hf:OWNER/NAME
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<String>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Write f16, which takes half the room
    #[arg(long)]
    half: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let folder = self.output.display();
        let is_free = !Checkpoint::is_in(&self.output) && !self.output.join("config.json").exists();
        ensure!(is_free, "{folder} already holds a model; choose another folder");
        let float = if self.half { Float::F16 } else { Float::F32 };
        Checkpoint::average(&self.models)?.save_as(&self.output, float)?;
        let line =
            format!("{folder} is the mean of {}.", counted(self.models.len() as u64, "model"));
        print(global, &json!({"model": self.output, "of": self.models.len()}), vec![line])?;
        suggest(global, &format!("eval --model {}", quoted(&self.output)));
        Ok(())
    }
}
