//! The layers that architectures are made of. Tensor names follow PyTorch's.

use crate::ops::{
    BatchNorm, Convolution, Dropout, Graph, Init, LayerNorm, Layout, Linear, Moments, Node, Relu,
    RmsNorm, Role,
};

/// How much smaller the last matrix of a residual branch or head starts, so that a new network
/// is close to doing nothing.
pub const QUIET: f32 = 0.2;

fn vector(layout: &mut Layout, name: String, width: usize, start: f32) -> Node {
    layout.add(name, &[width], Role::Vector, Init::Constant(start))
}

#[derive(Clone, Copy)]
pub struct Dense {
    weight: Node,
    bias: Option<Node>,
}

impl Dense {
    /// A matrix of `[outputs, inputs]`, whose outputs start `gain` times as large as its inputs.
    pub fn new(layout: &mut Layout, name: &str, shape: [usize; 2], role: Role, gain: f32) -> Self {
        Self::stacked(layout, &[format!("{name}.weight")], shape, role, gain)
    }

    /// Several matrices of one shape, with their outputs side by side.
    pub fn stacked(
        layout: &mut Layout,
        names: &[String],
        shape: [usize; 2],
        role: Role,
        gain: f32,
    ) -> Self {
        let parts = names.iter().map(|name| (name.clone(), shape.to_vec())).collect();
        let init = Init::Normal(gain / (shape[1] as f32).sqrt());
        Self { weight: layout.add_stacked(parts, role, init), bias: None }
    }

    /// Like `new`, with a bias.
    pub fn biased(
        layout: &mut Layout,
        name: &str,
        shape: [usize; 2],
        role: Role,
        gain: f32,
    ) -> Self {
        Self::new(layout, name, shape, role, gain).with_bias(layout, format!("{name}.bias"))
    }

    pub fn with_bias(self, layout: &mut Layout, name: String) -> Self {
        Self { bias: Some(vector(layout, name, self.weight.rows, 0.0)), ..self }
    }

    pub fn forward(self, graph: &mut Graph, x: Node) -> Node {
        graph.apply(Linear { x, weight: self.weight, bias: self.bias, onto: None })
    }

    pub fn rectified(self, graph: &mut Graph, x: Node) -> Node {
        let y = self.forward(graph, x);
        graph.apply(Relu(y))
    }

    /// `onto + dropout(self(x))`
    pub fn add_onto(self, graph: &mut Graph, x: Node, onto: Node, dropout: f32) -> Node {
        let Some(mask) = graph.mask(dropout) else {
            return graph.apply(Linear {
                x,
                weight: self.weight,
                bias: self.bias,
                onto: Some(onto),
            });
        };
        let x = self.forward(graph, x);
        graph.apply(Dropout { x, mask, onto: Some(onto) })
    }
}

/// Normalises each token.
#[derive(Clone, Copy)]
pub struct Norm {
    gain: Node,
    /// LayerNorm has one, and RMSNorm has none.
    bias: Option<Node>,
}

impl Norm {
    pub fn rms(layout: &mut Layout, name: &str, width: usize) -> Self {
        Self { gain: vector(layout, format!("{name}.weight"), width, 1.0), bias: None }
    }

    pub fn layer(layout: &mut Layout, name: &str, width: usize) -> Self {
        let gain = Self::rms(layout, name, width).gain;
        Self { gain, bias: Some(vector(layout, format!("{name}.bias"), width, 0.0)) }
    }

    pub fn forward(self, graph: &mut Graph, x: Node) -> Node {
        match self.bias {
            Some(bias) => graph.apply(LayerNorm { x, gain: self.gain, bias }),
            None => graph.apply(RmsNorm { x, gain: self.gain }),
        }
    }
}

/// A convolution over the board, then batch norm.
#[derive(Clone, Copy)]
pub struct Conv {
    weight: Node,
    gain: Node,
    bias: Node,
    running: Node,
    /// It reads the planes, and not another layer.
    is_first: bool,
}

impl Conv {
    /// Its outputs start with a deviation of `gain`.
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [outputs, inputs]: [usize; 2],
        kernel_size: usize,
        gain: f32,
    ) -> Self {
        let is_first = layout.parameters().is_empty();
        let shape = [outputs, kernel_size * kernel_size * inputs];
        let moments =
            ["mean", "var"].map(|moment| (format!("{name}.norm.running_{moment}"), vec![outputs]));
        Self {
            weight: Dense::new(layout, name, shape, Role::Hidden, 1.0).weight,
            gain: vector(layout, format!("{name}.norm.weight"), outputs, gain),
            bias: vector(layout, format!("{name}.norm.bias"), outputs, 0.0),
            running: layout.add_stacked(moments.into(), Role::Statistic, Init::Moments),
            is_first,
        }
    }

    /// `x` is `[positions * 64, inputs]`.
    fn normed(self, graph: &mut Graph, x: Node, rectifies: bool) -> Node {
        let Self { weight, gain, bias, running, is_first } = self;
        let x = graph.apply(Convolution { x, weight, is_hidden: !is_first });
        let own = graph.observe(running, Moments(x));
        let (moments, is_running) = (own.unwrap_or(running), own.is_none());
        graph.apply(BatchNorm { x, moments, is_running, gain, bias, rectifies })
    }

    pub fn forward(self, graph: &mut Graph, x: Node) -> Node {
        self.normed(graph, x, false)
    }

    pub fn rectified(self, graph: &mut Graph, x: Node) -> Node {
        self.normed(graph, x, true)
    }
}
