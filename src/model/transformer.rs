//! The pre-norm transformer block that three architectures share.

use std::sync::Arc;

use super::layers::{Dense, Norm, QUIET};
use crate::ops::{
    Attention, BIAS_COLUMNS, Gather, Gelu, Graph, Init, Layout, Node, Pairing, Role, SwiGlu,
};

/// The sizes of activations that a core's cache holds, as positions times width.
const CACHED_WIDTH: usize = 1024;

/// The slice length for some seventy tokens a position.
pub fn slice_len(width: usize) -> usize {
    (CACHED_WIDTH / width).clamp(4, 8)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// RMSNorm, GELU, a learned bias for each pair of tokens, and dropout on the branches alone.
    Moveformer,
    /// RMSNorm and SwiGLU.
    Chessformer,
    /// LayerNorm, GELU and a bias in every linear layer.
    Recurrent,
}

#[derive(Clone, Copy)]
pub struct BlockShape {
    pub style: Style,
    pub width: usize,
    pub heads: usize,
    pub feed_forward: usize,
    pub dropout: f32,
}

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
        let BlockShape { style, width, heads, feed_forward, .. } = shape;
        let attention = format!("{name}.{}", if is_cross { "cross_attn" } else { "self_attn" });
        let (ups, down): (&[&str], _) = match style {
            Style::Moveformer => (&["mlp.up_proj."], "mlp.down_proj"),
            Style::Chessformer => (&["mlp.gate_proj.", "mlp.up_proj."], "mlp.down_proj"),
            Style::Recurrent => (&["ff.0."], "ff.3"),
        };
        // A tensor's name is a stem followed by `weight` or `bias`.
        let dense = |layout: &mut Layout, owner: &str, stems: &[&str], shape, gain| {
            let names: Vec<_> = stems.iter().map(|stem| format!("{owner}.{stem}weight")).collect();
            let dense = Dense::stacked(layout, &names, shape, Role::Hidden, gain);
            match style {
                Style::Recurrent => dense.with_bias(layout, format!("{owner}.{}bias", stems[0])),
                _ => dense,
            }
        };
        let norm = if style == Style::Recurrent { Norm::layer } else { Norm::rms };
        let projected = if is_cross { width } else { 3 * width };
        Self {
            shape,
            project: dense(layout, &attention, &["in_proj_"], [projected, width], 1.0),
            project_others: is_cross
                .then(|| dense(layout, &attention, &["kv_proj_"], [2 * width, width], 1.0)),
            norms: [1, 2].map(|number| norm(layout, &format!("{name}.norm{number}"), width)),
            bias: (style == Style::Moveformer).then(|| {
                let name = format!("{attention}.pair_bias");
                layout.add(name, &[heads, BIAS_COLUMNS], Role::Vector, Init::Constant(0.0))
            }),
            out: dense(layout, &attention, &["out_proj."], [width, width], QUIET),
            up: dense(layout, name, ups, [feed_forward, width], 1.0),
            down: Dense::biased(
                layout,
                &format!("{name}.{down}"),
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
        let BlockShape { style, heads, dropout, .. } = self.shape;
        let inner_dropout = if style == Style::Moveformer { 0.0 } else { dropout };
        let normed = self.norms[0].forward(graph, x);
        let queries = self.project.forward(graph, normed);
        let memory = self.project_others.zip(others);
        let memory = memory.map_or(queries, |(project, others)| project.forward(graph, others));
        let (pairing, mask) = (Arc::clone(pairing), graph.mask(inner_dropout));
        let mut attended =
            graph.attend(Attention { queries, memory, heads, pairing, bias: self.bias, mask });
        if let Some(kept) = kept {
            [x, attended] = [x, attended].map(|all| graph.apply(Gather::rows(all, kept.to_vec())));
        }
        let x = self.out.add_onto(graph, attended, x, dropout);

        let normed = self.norms[1].forward(graph, x);
        let up = self.up.forward(graph, normed);
        let hidden = match style {
            Style::Chessformer => graph.apply(SwiGlu(up, graph.mask(inner_dropout))),
            _ => {
                let hidden = graph.apply(Gelu(up));
                graph.dropout(hidden, inner_dropout)
            }
        };
        self.down.add_onto(graph, hidden, x, dropout)
    }
}
