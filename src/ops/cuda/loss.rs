//! Losses. The memo of each is its gradient.

use anyhow::Result;
use candle_core::DType;

use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::kernels::gpu::{Array, Grid, WARP, launch};
use crate::ops::{Node, PolicyLoss, PolicyMeasure, ValueLoss, ValueMeasure};

/// Puts room for the gradient in the memo, and returns a loss of zero.
fn begin(pass: &Pass, x: Node, memo: &mut Memo) -> Result<Array> {
    memo.push(pass.gpu.dirty((x.rows, x.cols), DType::F32)?);
    pass.gpu.zeros((1, 1), DType::F32)
}

fn pass_back(pass: &mut Pass, x: Node, slopes: &Array, dy: &Array) -> Result<()> {
    launch!(pass.gpu, "scale_by", Grid::of(slopes.size()), slopes, dy)?;
    pass.add_gradient(x, slopes.clone())
}

impl Fused for PolicyLoss {
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        let (loss, logits) = (begin(pass, self.logits, memo)?, pass.value(self.logits));
        let (target, ends) = (pass.gpu.upload(&self.target)?, pass.gpu.upload(&self.spans.ends())?);
        let caps = self.caps().map(|caps| pass.gpu.upload(caps)).transpose()?;
        let measure: usize = match self.measure {
            PolicyMeasure::CrossEntropy => 0,
            PolicyMeasure::Mass | PolicyMeasure::CappedMass(_) => 1,
            PolicyMeasure::Entropy => 2,
        };
        let grid = Grid { blocks: self.spans.count(), threads: WARP, shared_bytes: 0 };
        launch!(
            pass.gpu,
            "policy_loss",
            grid,
            &loss,
            &memo[0],
            &logits,
            &target,
            &ends,
            measure,
            caps.as_ref()
        )?;
        Ok(loss)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        pass_back(pass, self.logits, &memo[0], &dy)
    }
}

impl Fused for ValueLoss {
    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array> {
        let (loss, x) = (begin(pass, self.x, memo)?, pass.value(self.x));
        let target: Vec<f32> = self.target.iter().map(|known| known.unwrap_or(f32::NAN)).collect();
        let target = pass.gpu.upload(&target)?;
        let is_logistic = usize::from(matches!(self.measure, ValueMeasure::Logistic));
        launch!(
            pass.gpu,
            "value_loss",
            Grid::of(x.size()),
            &loss,
            &memo[0],
            &x,
            &target,
            is_logistic
        )?;
        Ok(loss)
    }

    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()> {
        pass_back(pass, self.x, &memo[0], &dy)
    }
}
