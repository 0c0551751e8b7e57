//! Residual blocks with squeeze-and-excitation, which by default give a value and no more.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::board_heads::{self, BoardHeads, Settings, Wanted};
use super::config::{check_dropout, check_layers, check_loss_weights, check_widths};
use super::layers::{Conv, Dense, QUIET};
use super::{Heads, Lesson, Loss, Model};
use crate::chess::Situation;
use crate::encode::planes::Planes;
use crate::ops::{Gate, Graph, Layout, Node, Pool, Relu, Role, SQUARES, Spans};

const KERNEL_SIZE: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub filters: usize,
    pub blocks: usize,
    /// The width of the hidden layer of squeeze-and-excitation.
    pub squeeze: usize,
    pub heads: Wanted,
    pub value_filters: usize,
    pub value_hidden: usize,
    pub value_weight: f64,
    pub dropout: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            filters: 128,
            blocks: 6,
            squeeze: 16,
            heads: Wanted::Value,
            value_filters: 32,
            value_hidden: 256,
            value_weight: 1.0,
            dropout: 0.0,
        }
    }
}

impl Config {
    pub fn trained_like(self, Self { value_weight, dropout, .. }: Self) -> Self {
        Self { value_weight, dropout, ..self }
    }
}

struct Block {
    convs: [Conv; 2],
    squeeze: Dense,
    excite: Dense,
}

impl Block {
    fn new(l: &mut Layout, name: &str, filters: usize, squeezed: usize) -> Self {
        Self {
            convs: [(1, 1.0), (2, QUIET)].map(|(number, gain)| {
                Conv::new(l, &format!("{name}.conv{number}"), [filters; 2], KERNEL_SIZE, gain)
            }),
            squeeze: Dense::biased(
                l,
                &format!("{name}.squeeze"),
                [squeezed, filters],
                Role::Hidden,
                1.0,
            ),
            excite: Dense::biased(
                l,
                &format!("{name}.excite"),
                [filters, squeezed],
                Role::Hidden,
                1.0,
            ),
        }
    }

    /// `skip` is `[positions * SQUARES, filters]`.
    fn forward(&self, graph: &mut Graph, skip: Node) -> Node {
        let x = self.convs[0].rectified(graph, skip);
        let x = self.convs[1].forward(graph, x);
        let spans = Spans::uniform(x.rows / SQUARES, SQUARES);
        let mean = graph.apply(Pool { x, spans, logits: None });
        let squeezed = self.squeeze.rectified(graph, mean);
        let logits = self.excite.forward(graph, squeezed);
        let sum = graph.apply(Gate { x, logits, onto: skip });
        graph.apply(Relu(sum))
    }
}

pub struct Resnet {
    layout: Layout,
    stem: Conv,
    blocks: Vec<Block>,
    heads: BoardHeads,
}

impl Resnet {
    pub fn new(config: Config) -> Result<Self> {
        let Config {
            filters,
            blocks,
            squeeze,
            heads,
            value_filters,
            value_hidden,
            value_weight,
            dropout,
        } = config;
        check_layers("blocks", blocks, 0)?;
        check_widths(&[("filters", filters), ("squeeze", squeeze)])?;
        check_widths(&[("value_filters", value_filters), ("value_hidden", value_hidden)])?;
        check_dropout(dropout)?;
        check_loss_weights(&[value_weight])?;
        let (planes, flip, legal_only) = (Planes::ByPiece, true, true);
        let settings = Settings {
            planes,
            flip,
            heads,
            filters,
            value_filters,
            value_hidden,
            value_weight,
            legal_only,
            dropout,
        };
        let mut layout = Layout::default();
        let l = &mut layout;
        Ok(Self {
            stem: Conv::new(l, "stem", [filters, planes.count()], KERNEL_SIZE, 1.0),
            blocks: (0..blocks)
                .map(|at| Block::new(l, &format!("blocks.{at}"), filters, squeeze))
                .collect(),
            heads: BoardHeads::new(l, settings),
            layout,
        })
    }
}

impl Model for Resnet {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn slice_len(&self) -> usize {
        board_heads::SLICE_LEN
    }

    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads {
        let planes = graph.apply(self.heads.input(situations));
        let x = self.stem.rectified(graph, planes);
        let x = self.blocks.iter().fold(x, |x, block| block.forward(graph, x));
        self.heads.forward(graph, x, situations)
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        self.heads.losses(graph, heads, lesson)
    }

    fn value_slope(&self) -> f32 {
        board_heads::VALUE_SLOPE
    }
}
