//! An operation without kernels: candle runs its plain definition, and differentiates it.

use std::cell::RefCell;

use anyhow::Result;
use candle_core::{DType, Tensor, Var};

use super::pass::Pass;
use crate::ops::Node;
use crate::ops::graph::{Op, Tensors};
use crate::ops::kernels::gpu::Array;

pub struct Unfused {
    inputs: Vec<(Node, Tensor)>,
    result: Tensor,
}

impl Unfused {
    pub fn forward(pass: &Pass, op: &dyn Op) -> Result<(Array, Self)> {
        let inputs = RefCell::new(Vec::<(Node, Tensor)>::new());
        let fetch = |node: Node| {
            let value = pass.values[node.id].tensor()?;
            let input = Var::from_tensor(&value.to_dtype(DType::F32)?)?.into_inner();
            inputs.borrow_mut().push((node, input.clone()));
            Ok(input)
        };
        let (device, product_type) = (pass.gpu.device(), pass.gpu.real);
        let result = op.plain(&Tensors { fetch: &fetch, device, product_type })?;
        Ok((pass.gpu.adopt(&result)?, Self { inputs: inputs.into_inner(), result }))
    }

    pub fn backward(self, pass: &mut Pass, dy: &Array) -> Result<()> {
        // candle starts from a gradient of ones.
        let found = (self.result * pass.in_type(dy, DType::F32)?.tensor()?)?.backward()?;
        for (node, input) in &self.inputs {
            if let Some(gradient) = found.get(input) {
                pass.add_gradient(*node, pass.gpu.adopt(gradient)?)?;
            }
        }
        Ok(())
    }
}
