//! The recurrent transformer: one block applied several times to 70 tokens, and a head each for a
//! move's source and destination. Its keys and tensor names are those of the original's checkpoints.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shakmaty::{Chess, Move, Square};

use super::config::{check_dropout, check_heads, check_layers, check_widths};
use super::heads::LegalMoves;
use super::layers::{Dense, Norm, QUIET};
use super::transformer::{self, Block, BlockShape, Style};
use super::{Heads, Lesson, Loss, Model};
use crate::chess::{Situation, from_and_to};
use crate::encode::board_tokens::{self, FIRST_SQUARE, PLACE, TOKENS};
use crate::ops::{Gather, Graph, Init, Layout, Node, Pairing, Role, SQUARES, Scale, Spans};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub d_model: usize,
    pub nhead: usize,
    pub d_ff: usize,
    pub num_iterations: usize,
    pub dropout: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { d_model: 512, nhead: 8, d_ff: 2048, num_iterations: 8, dropout: 0.1 }
    }
}

impl Config {
    pub fn trained_like(self, wanted: Self) -> Self {
        Self { dropout: wanted.dropout, ..self }
    }
}

pub struct Recurrent {
    config: Config,
    layout: Layout,
    table: Node,
    iterations: Node,
    block: Block,
    norm: Norm,
    /// For the source and for the destination.
    heads: [Dense; 2],
}

impl Recurrent {
    pub fn new(config: Config) -> Result<Self> {
        let Config { d_model: width, nhead: heads, d_ff: feed_forward, num_iterations, dropout } =
            config;
        check_layers("num_iterations", num_iterations, 1)?;
        check_widths(&[("d_model", width), ("nhead", heads), ("d_ff", feed_forward)])?;
        check_heads(("d_model", width), ("nhead", heads))?;
        check_dropout(dropout)?;
        let shape = BlockShape {
            style: Style::Recurrent,
            width,
            heads,
            feed_forward,
            dropout: dropout as f32,
        };
        // In the order of the ids in `board_tokens`.
        let tables = [("piece", 14), ("turn", 2), ("castle", 2), ("ep", 9), ("pos", TOKENS)];
        let tables = tables.map(|(name, rows)| (format!("{name}_emb.weight"), vec![rows, width]));
        let start = Init::Normal((width as f32).sqrt().recip());
        let mut layout = Layout::default();
        let l = &mut layout;
        Ok(Self {
            table: l.add_stacked(tables.into(), Role::Table, start),
            iterations: l.add("iter_emb.weight", &[num_iterations, width], Role::Table, start),
            block: Block::new(l, "block", shape, false),
            norm: Norm::layer(l, "final_norm", width),
            heads: ["from_head", "to_head"]
                .map(|name| Dense::biased(l, name, [1, width], Role::Head, QUIET)),
            config,
            layout,
        })
    }
}

fn square(legal: Move, head: usize) -> usize {
    from_and_to(legal)[head].into()
}

impl Model for Recurrent {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn slice_len(&self) -> usize {
        transformer::slice_len(self.config.d_model)
    }

    fn attention_tokens(&self, _: &Chess, legal: Move) -> Option<(usize, Vec<(Square, usize)>)> {
        Some((
            FIRST_SQUARE + square(legal, 0),
            Square::ALL.into_iter().zip(FIRST_SQUARE..).collect(),
        ))
    }

    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads {
        let spans = Spans::uniform(situations.len(), TOKENS);
        let squares = spans.iter().flat_map(|span| span.skip(FIRST_SQUARE).take(SQUARES));
        let squares: Vec<u32> = squares.map(|row| row as u32).collect();
        let pairing =
            Arc::new(Pairing { queries: spans.clone(), keys: spans, ..Pairing::default() });
        let tokens = situations
            .iter()
            .flat_map(|seen| board_tokens::ids(&seen.position).into_iter().zip(PLACE..));
        let ids = tokens.flat_map(<[u32; 2]>::from).collect();

        // [positions * TOKENS, width], until the last pass keeps the squares alone.
        let x = graph.apply(Gather { table: self.table, ids, ids_per_row: 2, onto: None });
        let x = graph.apply(Scale { x, factor: (x.cols as f32).sqrt() });
        let mut x = graph.dropout(x, self.config.dropout as f32);
        for pass in 0..self.config.num_iterations {
            let ids = vec![pass as u32; x.rows];
            x = graph.apply(Gather { table: self.iterations, ids, ids_per_row: 1, onto: Some(x) });
            let kept = (pass + 1 == self.config.num_iterations).then_some(&squares[..]);
            x = self.block.forward(graph, x, None, &pairing, kept);
        }
        let x = self.norm.forward(graph, x);
        let own_logits = self.heads.map(|head| head.forward(graph, x));

        let legal = LegalMoves::of(situations);
        let mut logits = graph.apply(legal.queens_only());
        for (head, scores) in own_logits.into_iter().enumerate() {
            logits = graph.apply(legal.pick(scores, Some(logits), |_, legal| square(legal, head)));
        }
        Heads { logits: Some(logits), value: None, legal, own_logits: own_logits.into() }
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        let loss = |(head, name)| {
            let place = |_, legal| square(legal, head);
            Loss { name, ..lesson.policy_loss(graph, lesson.evenly(heads.own_logits[head]), place) }
        };
        ["from_loss", "to_loss"].into_iter().enumerate().map(loss).collect()
    }
}
