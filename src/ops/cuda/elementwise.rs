//! Operations on each number alone.

use anyhow::Result;
use candle_core::DType;

use super::pass::Pass;
use super::{Fused, Memo};
use crate::ops::graph::Op;
use crate::ops::kernels::gpu::{Argument, Array, Gpu, Grid, launch};
use crate::ops::{Dropout, Gelu, Input, Mask, Node, Relu, SwiGlu};

/// The numbers that a thread takes.
const RUN: usize = 8;

fn over(x: &Array) -> Grid {
    Grid::of(x.size().div_ceil(RUN))
}

/// `mask * (x + bias) + onto`
pub struct Sum<'a> {
    pub x: &'a Array,
    pub bias: Option<&'a Array>,
    pub mask: Option<Mask>,
    pub onto: Option<&'a Array>,
}

impl<'a> Sum<'a> {
    pub fn of(x: &'a Array) -> Self {
        Self { x, bias: None, mask: None, onto: None }
    }

    /// `y` may be one of the terms.
    pub fn write(self, gpu: &Gpu, y: &Array) -> Result<()> {
        launch!(gpu, "combine", over(y), y, self.x, self.bias, self.mask, self.onto)
    }
}

/// A mask as the kernels take it.
pub fn words_of(mask: Option<Mask>) -> [u32; 3] {
    mask.map_or([0; 3], |mask| [mask.threshold(), mask.seed, mask.scale().to_bits()])
}

impl From<Mask> for Argument {
    fn from(mask: Mask) -> Self {
        Self::of(words_of(Some(mask)))
    }
}

pub fn convert(gpu: &Gpu, y: &Array, x: &Array) -> Result<()> {
    Sum::of(x).write(gpu, y)
}

impl Fused for Input {
    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        let y = pass.gpu.dirty(self.shape(), DType::F32)?;
        pass.gpu.write(&y, &self.values).map(|()| y)
    }

    fn backward(&self, _: &mut Pass, _: &[Array], _: Array) -> Result<()> {
        Ok(())
    }
}

impl Fused for Dropout {
    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        let y = pass.like(self.onto.unwrap_or(self.x))?;
        let (x, onto) = (pass.value(self.x), self.onto.map(|onto| pass.value(onto)));
        Sum { mask: Some(self.mask), onto: onto.as_ref(), ..Sum::of(&x) }.write(pass.gpu, &y)?;
        Ok(y)
    }

    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        let (dx, adds) = pass.gradient(self.x, false)?;
        Sum { mask: Some(self.mask), onto: adds.then_some(&dx), ..Sum::of(&dy) }
            .write(pass.gpu, &dx)?;
        self.onto.map_or(Ok(()), |onto| pass.add_gradient(onto, dy))
    }
}

fn activate(pass: &Pass, kernel: &str, x: Node) -> Result<Array> {
    let y = pass.like(x)?;
    launch!(pass.gpu, kernel, over(&y), &y, &pass.value(x), None::<&Array>).map(|()| y)
}

fn activate_backward(pass: &mut Pass, kernel: &str, x: Node, dy: Array) -> Result<()> {
    launch!(pass.gpu, kernel, over(&dy), &dy, &pass.value(x), &dy)?;
    pass.add_gradient(x, dy)
}

impl Fused for Relu {
    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        activate(pass, "relu", self.0)
    }

    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        activate_backward(pass, "relu", self.0, dy)
    }
}

impl Fused for Gelu {
    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        activate(pass, "gelu", self.0)
    }

    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        activate_backward(pass, "gelu", self.0, dy)
    }
}

impl Fused for SwiGlu {
    fn fits(&self, _: &Gpu) -> bool {
        self.shape().1.is_multiple_of(RUN)
    }

    fn forward(&self, pass: &mut Pass, _: &mut Memo) -> Result<Array> {
        let x = pass.value(self.0);
        let y = pass.gpu.dirty(self.shape(), x.dtype())?;
        launch!(pass.gpu, "swiglu", over(&y), &y, &x, y.cols, self.1).map(|()| y)
    }

    fn backward(&self, pass: &mut Pass, _: &[Array], dy: Array) -> Result<()> {
        let dx = pass.like(self.0)?;
        launch!(
            pass.gpu,
            "swiglu_backward",
            over(&dy),
            &dx,
            &pass.value(self.0),
            &dy,
            dy.cols,
            self.1
        )?;
        pass.add_gradient(self.0, dx)
    }
}
