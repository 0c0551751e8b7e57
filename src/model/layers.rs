//! The layers that architectures are made of. Tensor names follow PyTorch's.

use std::sync::Arc;

use crate::ops::{
    Attention, Gather, Gelu, Graph, Init, Layout, Linear, Node, Pairing, RmsNorm, Role, SwiGlu,
};

/// How much smaller the last matrix of a residual branch or head starts, so that a new network
/// is close to doing nothing.
pub const QUIET: f32 = 0.2;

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
        let weight = Self::new(layout, name, shape, role, gain).weight;
        let bias =
            layout.add(format!("{name}.bias"), &shape[..1], Role::Vector, Init::Constant(0.0));
        Self { weight, bias: Some(bias) }
    }

    pub fn forward(self, graph: &mut Graph, x: Node) -> Node {
        graph.apply(Linear { x, weight: self.weight, bias: self.bias, onto: None })
    }

    /// `onto + dropout(self(x))`
    pub fn add_onto(self, graph: &mut Graph, x: Node, onto: Node, dropout: f32) -> Node {
        if graph.drops_out(dropout) {
            let branch = self.forward(graph, x);
            return graph.add_dropped_out(branch, dropout, onto);
        }
        graph.apply(Linear { x, weight: self.weight, bias: self.bias, onto: Some(onto) })
    }
}

#[derive(Clone, Copy)]
pub struct Norm(Node);

impl Norm {
    pub fn new(layout: &mut Layout, name: &str, width: usize) -> Self {
        Self(layout.add(format!("{name}.weight"), &[width], Role::Vector, Init::Constant(1.0)))
    }

    pub fn forward(self, graph: &mut Graph, x: Node) -> Node {
        graph.apply(RmsNorm { x, gain: self.0 })
    }
}

#[derive(Clone, Copy)]
pub struct BlockShape {
    pub width: usize,
    pub heads: usize,
    pub feed_forward: usize,
    /// SwiGLU, or else GELU.
    pub is_gated: bool,
    /// Whether attention has a learned bias for each pair of tokens.
    pub is_biased: bool,
    pub dropout: f32,
}

/// A pre-norm transformer block.
pub struct Block {
    shape: BlockShape,
    norms: [Norm; 2],
    /// Queries, keys and values; or queries alone, if the block attends to other tokens.
    project: Dense,
    /// The keys and values of those other tokens.
    project_others: Option<Dense>,
    bias: Option<Node>,
    out: Dense,
    up: Dense,
    down: Dense,
}

impl Block {
    /// With `is_cross`, its tokens attend to other tokens instead of each other.
    pub fn new(layout: &mut Layout, name: &str, shape: BlockShape, is_cross: bool) -> Self {
        let BlockShape { width, heads, feed_forward, .. } = shape;
        let attention = format!("{name}.{}", if is_cross { "cross_attn" } else { "self_attn" });
        let mut projection = |name: &str, count: usize| {
            Dense::stacked(
                layout,
                &[format!("{attention}.{name}")],
                [count * width, width],
                Role::Hidden,
                1.0,
            )
        };
        let project = projection("in_proj_weight", if is_cross { 1 } else { 3 });
        let project_others = is_cross.then(|| projection("kv_proj_weight", 2));
        let ups = ["gate", "up"].map(|part| format!("{name}.mlp.{part}_proj.weight"));
        Self {
            shape,
            project,
            project_others,
            norms: [1, 2].map(|number| Norm::new(layout, &format!("{name}.norm{number}"), width)),
            bias: shape.is_biased.then(|| {
                let table = [heads, crate::ops::BIAS_COLUMNS];
                layout.add(
                    format!("{attention}.pair_bias"),
                    &table,
                    Role::Vector,
                    Init::Constant(0.0),
                )
            }),
            out: Dense::new(
                layout,
                &format!("{attention}.out_proj"),
                [width, width],
                Role::Hidden,
                QUIET,
            ),
            up: Dense::stacked(
                layout,
                &ups[usize::from(!shape.is_gated)..],
                [feed_forward, width],
                Role::Hidden,
                1.0,
            ),
            down: Dense::biased(
                layout,
                &format!("{name}.mlp.down_proj"),
                [width, feed_forward],
                Role::Hidden,
                QUIET,
            ),
        }
    }

    /// `x` is `[tokens, width]`. A cross block needs the `others`, already normalised. With `kept`,
    /// only those rows go on past attention.
    pub fn forward(
        &self,
        graph: &mut Graph,
        mut x: Node,
        others: Option<Node>,
        pairing: &Arc<Pairing>,
        kept: Option<&[u32]>,
    ) -> Node {
        let BlockShape { heads, is_gated, dropout, .. } = self.shape;
        let normed = self.norms[0].forward(graph, x);
        let queries = self.project.forward(graph, normed);
        let memory = self.project_others.zip(others);
        let memory = memory.map_or(queries, |(project, others)| project.forward(graph, others));
        let pairing = Arc::clone(pairing);
        let mut attended =
            graph.apply(Attention { queries, memory, heads, pairing, bias: self.bias });
        if let Some(kept) = kept {
            [x, attended] = [x, attended].map(|all| graph.apply(Gather::rows(all, kept.to_vec())));
        }
        let x = self.out.add_onto(graph, attended, x, dropout);

        let normed = self.norms[1].forward(graph, x);
        let up = self.up.forward(graph, normed);
        let hidden = if is_gated { graph.apply(SwiGlu(up)) } else { graph.apply(Gelu(up)) };
        self.down.add_onto(graph, hidden, x, dropout)
    }
}
