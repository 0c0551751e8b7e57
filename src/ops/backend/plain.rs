//! Runs the plain definitions with candle, on Metal or, as a reference, on the CPU.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor, Var};

use super::{Backend, Outputs, Store};
use crate::ops::graph::{Observation, Tensors};
use crate::ops::{Graph, Layout, Node, Update, Weights};

/// Large enough to fill a GPU. `train.micro_batch` lowers it.
const SLICE_LEN: usize = 1024;

pub struct Plain {
    layout: Layout,
    device: Device,
    product_type: DType,
    loss_scale: f32,
    weights: Vec<Var>,
    /// These two are empty until training needs them.
    gradients: Vec<Tensor>,
    moments: Vec<[Tensor; 2]>,
}

impl Plain {
    pub fn new(
        layout: &Layout,
        weights: Weights,
        device: &Device,
        product_type: DType,
    ) -> Result<Self> {
        let weights = upload(layout, weights, device)?;
        let weights = weights.iter().map(Var::from_tensor).collect::<Result<_, _>>()?;
        let (layout, device) = (layout.clone(), device.clone());
        Ok(Self {
            layout,
            device,
            product_type,
            loss_scale: 1.0,
            weights,
            gradients: Vec::new(),
            moments: Vec::new(),
        })
    }

    fn forward(&self, graph: &Graph, weight: impl Fn(&Var) -> Tensor) -> Result<Vec<Tensor>> {
        let mut nodes: Vec<_> = self.weights.iter().map(weight).collect();
        let (device, product_type) = (&self.device, self.product_type);
        for op in &graph.ops {
            let fetch = &|node: Node| Ok(nodes[node.id].clone());
            let result = op.plain(&Tensors { fetch, device, product_type })?;
            nodes.push(result);
        }
        Ok(nodes)
    }

    fn prepare_moments(&mut self) -> Result<()> {
        if self.moments.is_empty() {
            self.moments = self.zeros()?.into_iter().map(|zeros| [zeros.clone(), zeros]).collect();
        }
        Ok(())
    }

    fn zeros(&self) -> Result<Vec<Tensor>> {
        Ok(self.weights.iter().map(|weight| weight.zeros_like()).collect::<Result<_, _>>()?)
    }
}

fn upload(layout: &Layout, values: Weights, device: &Device) -> Result<Vec<Tensor>> {
    let shapes =
        layout.parameters().iter().map(|parameter| (parameter.node.rows, parameter.node.cols));
    shapes.zip(values).map(|(shape, values)| Ok(Tensor::from_vec(values, shape, device)?)).collect()
}

fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

impl Backend for Plain {
    fn slice_len(&self, _: usize) -> usize {
        SLICE_LEN
    }

    fn evaluate(&self, graphs: &[Graph]) -> Result<Vec<Outputs>> {
        let run = |graph: &Graph| {
            // Detached weights keep candle from recording the pass.
            let tensors = self.forward(graph, |weight| weight.detach())?;
            graph.outputs.iter().map(|&node| download(&tensors[node.id])).collect()
        };
        graphs.iter().map(run).collect()
    }

    fn accumulate(&mut self, graphs: &[Graph], _: usize) -> Result<Vec<Outputs>> {
        if self.gradients.is_empty() {
            self.gradients = self.zeros()?;
        }
        let run = |graph: &Graph| {
            let tensors = self.forward(graph, |weight| weight.as_tensor().clone())?;
            let mut objective = Tensor::new(0f32, &self.device)?;
            for &(node, weight) in &graph.objective {
                objective = (objective + (tensors[node.id].sum_all()? * f64::from(weight))?)?;
            }
            let found = (objective * f64::from(self.loss_scale))?.backward()?;
            for &Observation { statistic, measured, share } in &graph.observations {
                let distance = (tensors[measured.id].detach() - tensors[statistic.id].detach())?;
                let sum = &mut self.gradients[statistic.id];
                *sum = (&*sum + (distance * f64::from(share))?)?;
            }
            for parameter in self.layout.parameters().iter().filter(|p| p.is_learned()) {
                let index = parameter.node.id;
                if let Some(gradient) = found.get(&self.weights[index]) {
                    self.gradients[index] = (&self.gradients[index] + gradient.detach())?;
                } else {
                    // Some of candle's operations cut the gradient without a word.
                    let is_read = graph.ops.iter().any(|op| op.inputs().contains(&parameter.node));
                    ensure!(!is_read, "{} got no gradient", parameter.parts[0].0);
                }
            }
            graph.outputs.iter().map(|&node| download(&tensors[node.id])).collect()
        };
        graphs.iter().map(run).collect()
    }

    fn gradient_norm(&self) -> Result<f32> {
        let mut squares = Tensor::new(0f32, &self.device)?;
        let gradients = self.gradients.iter().zip(self.layout.parameters());
        for (gradient, _) in gradients.filter(|(_, parameter)| parameter.is_learned()) {
            squares = (squares + gradient.sqr()?.sum_all()?)?;
        }
        Ok(squares.to_scalar::<f32>()?.sqrt())
    }

    fn scale_loss(&mut self, scale: f32) -> Result<()> {
        (self.loss_scale, self.gradients) = (scale, Vec::new());
        Ok(())
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        self.prepare_moments()?;
        for (index, gradient) in std::mem::take(&mut self.gradients).into_iter().enumerate() {
            let (parameter, weight) = (&self.layout.parameters()[index], &self.weights[index]);
            weight.set(&update.plain(
                parameter,
                &weight.detach(),
                &gradient,
                &mut self.moments[index],
            )?)?;
        }
        Ok(())
    }

    fn read_one(&self, store: Store, parameter: usize) -> Result<Vec<f32>> {
        download(match store {
            Store::Weights => self.weights[parameter].as_tensor(),
            Store::Gradients => &self.gradients[parameter],
            Store::Moment(which) => &self.moments[parameter][which],
        })
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn write(&mut self, store: Store, values: Weights) -> Result<()> {
        let tensors = upload(&self.layout, values, &self.device)?;
        match store {
            Store::Weights => {
                self.weights.iter().zip(&tensors).try_for_each(|(old, new)| old.set(new))?
            }
            Store::Gradients => self.gradients = tensors,
            Store::Moment(which) => {
                self.prepare_moments()?;
                self.moments.iter_mut().zip(tensors).for_each(|(old, new)| old[which] = new);
            }
        }
        Ok(())
    }
}
