//! A plain stack of convolutions, which by default scores the 4,096 pairs of squares and no more.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::board_heads::{self, BoardHeads, Settings, Wanted};
use super::config::{check_dropout, check_layers, check_loss_weights, check_widths};
use super::layers::Conv;
use super::{Heads, Lesson, Loss, Model};
use crate::chess::Situation;
use crate::encode::planes::Planes;
use crate::ops::{Graph, Layout};

/// From a corner, it covers the whole board.
const LARGEST_KERNEL: usize = 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The channels of each layer.
    pub filters: Vec<usize>,
    pub kernel_size: usize,
    /// Turns the board so that the mover plays up.
    pub flip: bool,
    pub heads: Wanted,
    pub value_filters: usize,
    pub value_hidden: usize,
    pub value_weight: f64,
    /// Takes the policy's loss over the legal moves, and not over all pairs of squares.
    pub legal_only: bool,
    pub dropout: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            filters: vec![64; 6],
            kernel_size: 3,
            flip: false,
            heads: Wanted::Policy,
            value_filters: 8,
            value_hidden: 64,
            value_weight: 1.0,
            legal_only: false,
            dropout: 0.0,
        }
    }
}

impl Config {
    pub fn trained_like(self, Self { value_weight, legal_only, dropout, .. }: Self) -> Self {
        Self { value_weight, legal_only, dropout, ..self }
    }
}

pub struct Cnn {
    layout: Layout,
    layers: Vec<Conv>,
    heads: BoardHeads,
}

impl Cnn {
    pub fn new(config: Config) -> Result<Self> {
        let Config {
            kernel_size,
            flip,
            heads,
            value_filters,
            value_hidden,
            value_weight,
            legal_only,
            dropout,
            ..
        } = config;
        check_layers("filters' length", config.filters.len(), 1)?;
        check_widths(&[("value_filters", value_filters), ("value_hidden", value_hidden)])?;
        ensure!(
            kernel_size % 2 == 1 && kernel_size <= LARGEST_KERNEL,
            "model.kernel_size must be odd and at most {LARGEST_KERNEL}"
        );
        check_dropout(dropout)?;
        check_loss_weights(&[value_weight])?;
        let (mut layout, mut layers, planes) = (Layout::default(), Vec::new(), Planes::ByKind);
        let mut filters = planes.count();
        for (at, outputs) in config.filters.into_iter().enumerate() {
            check_widths(&[("filters", outputs)])?;
            let shape = [outputs, std::mem::replace(&mut filters, outputs)];
            layers.push(Conv::new(&mut layout, &format!("layers.{at}"), shape, kernel_size, 1.0));
        }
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
        Ok(Self { heads: BoardHeads::new(&mut layout, settings), layers, layout })
    }
}

impl Model for Cnn {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn slice_len(&self) -> usize {
        board_heads::SLICE_LEN
    }

    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads {
        let planes = graph.apply(self.heads.input(situations));
        let x = self.layers.iter().fold(planes, |x, layer| layer.rectified(graph, x));
        self.heads.forward(graph, x, situations)
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        self.heads.losses(graph, heads, lesson)
    }

    fn value_slope(&self) -> f32 {
        board_heads::VALUE_SLOPE
    }
}
