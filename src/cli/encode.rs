use std::io::{BufWriter, Write, stdout};
use std::ops::ControlFlow::Continue;
use std::path::PathBuf;

use anyhow::Result;

use crate::formats::{Inputs, Item, Tally};
use crate::model::{Batch, Checkpoint};

/// Print what a network is given and taught for each label, as lines of JSON
///
/// It lets another framework run the same model without writing its features again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer encode labels.jsonl --model runs/first")]
pub struct Args {
    /// Labels from annotate, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// A checkpoint folder, a run folder, or hf:OWNER/NAME
    #[arg(long, value_name = "M", default_value = Checkpoint::BUILT_IN)]
    model: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let model = Checkpoint::open(&self.model)?.config.build()?;
        let (mut output, mut tally) = (BufWriter::new(stdout().lock()), Tally::default());
        let _ = Inputs::new(&self.inputs)?.read(&mut tally, |item, tally| {
            let Item::Label(read) = item else {
                anyhow::bail!(
                    "an input holds games or positions, and no labels; run annotate on it first"
                )
            };
            let batch = Batch::new(&*model, vec![read.label], 1, 0.0, None);
            writeln!(output, "{}", serde_json::to_string(&batch.graphs[0].constants())?)?;
            tally.positions += 1;
            Ok(Continue(()))
        })?;
        output.flush()?;
        if tally.positions == 0 { Err(tally.nothing_found("label")) } else { Ok(()) }
    }
}
