use anyhow::{Result, ensure};

use super::options::Global;
use super::output::{print, suggest};
use crate::ops::{Compute, Precision};
use crate::train::device_check::{Comparison, compare_with_cpu};

/// Compare a device's outputs and gradients with the CPU's, for every architecture
///
/// With --device cpu it rehearses: the plain candle definitions are run on the CPU.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer check-device --device cuda --precision bf16")]
pub struct Args {}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let asked = global.compute()?;
        let compute = if asked.is_gpu() || asked.precision() != Precision::F32 {
            asked
        } else {
            Compute::REFERENCE
        };
        let comparisons = compare_with_cpu(&compute)?;
        let mut lines =
            vec![format!("Relative differences of {compute} from the CPU kernels in f32:")];
        for Comparison { architecture, outputs, gradients, update, passed } in &comparisons {
            let figures =
                format!("outputs {outputs:.1e}, gradients {gradients:.1e}, update {update:.1e}");
            let verdict = if *passed { "ok" } else { "FAILED" };
            lines.push(format!("  {architecture:<12} {figures}: {verdict}"));
        }
        print(global, &comparisons, lines)?;
        ensure!(
            comparisons.iter().all(|comparison| comparison.passed),
            "{compute} disagrees with the CPU"
        );
        suggest(global, "train-sl --config quickstart --data shards");
        Ok(())
    }
}
