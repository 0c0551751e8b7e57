//! The original ChessFormer: a transformer over 75 FEN tokens, given no knowledge of the rules.
//! Its keys and tensor names are those of the original's checkpoints.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use shakmaty::{Chess, Move, Square};

use super::config::{check_dropout, check_heads, check_layers, check_loss_weights, check_widths};
use super::heads::LegalMoves;
use super::layers::{Dense, Norm, QUIET};
use super::transformer::{self, Block, BlockShape, Style};
use super::{Heads, Lesson, Loss, Model};
use crate::chess::{Score, Situation, vocabulary};
use crate::encode::fen_tokens::{self, ACTION_PLACE, TOKENS, VALUE_PLACE};
use crate::ops::{
    Gather, Graph, Init, Layout, Node, Pairing, PolicyLoss, PolicyMeasure, Reshape, Role, Spans,
    ValueMeasure,
};

const EMBEDDING_DEVIATION: f32 = 0.1;

/// How a square's token is made of its piece's embedding and its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Embeddings {
    Added,
    /// Each has half of the width to itself.
    Concatenated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub num_blocks: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_heads: usize,
    pub embeddings: Embeddings,
    pub dropout: f64,
    pub value_weight: f64,
    /// The weight of the probability put on illegal moves.
    pub invalid_weight: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            num_blocks: 20,
            hidden_size: 640,
            intermediate_size: 1728,
            num_heads: 8,
            embeddings: Embeddings::Added,
            dropout: 0.05,
            value_weight: 4.0,
            invalid_weight: 0.1,
        }
    }
}

impl Config {
    pub fn trained_like(self, Self { dropout, value_weight, invalid_weight, .. }: Self) -> Self {
        Self { dropout, value_weight, invalid_weight, ..self }
    }
}

pub struct Chessformer {
    config: Config,
    layout: Layout,
    table: Node,
    blocks: Vec<Block>,
    norm: Norm,
    action: Dense,
    value: Dense,
}

impl Chessformer {
    pub fn new(config: Config) -> Result<Self> {
        let Config {
            hidden_size: width, num_heads: heads, intermediate_size: feed_forward, ..
        } = config;
        check_layers("num_blocks", config.num_blocks, 1)?;
        check_widths(&[
            ("hidden_size", width),
            ("intermediate_size", feed_forward),
            ("num_heads", heads),
        ])?;
        check_heads(("hidden_size", width), ("num_heads", heads))?;
        let parts = if config.embeddings == Embeddings::Added { 1 } else { 2 };
        ensure!(width % parts == 0, "concatenated embeddings need an even model.hidden_size");
        check_dropout(config.dropout)?;
        check_loss_weights(&[config.value_weight, config.invalid_weight])?;
        let dropout = config.dropout as f32;
        let shape = BlockShape { style: Style::Chessformer, width, heads, feed_forward, dropout };
        let mut layout = Layout::default();
        let l = &mut layout;
        Ok(Self {
            table: l.add_stacked(
                embedding_tables(width, width / parts),
                Role::Table,
                Init::Normal(EMBEDDING_DEVIATION),
            ),
            blocks: (0..config.num_blocks)
                .map(|at| Block::new(l, &format!("blocks.{at}"), shape, false))
                .collect(),
            norm: Norm::rms(l, "final_norm", width),
            action: Dense::biased(l, "act_proj", [vocabulary::SIZE, width], Role::Head, QUIET),
            value: Dense::biased(l, "val_proj", [1, width], Role::Head, QUIET),
            config,
            layout,
        })
    }
}

/// In the order of the ids in `fen_tokens`. The rows for pieces and squares are `board_width` wide.
fn embedding_tables(width: usize, board_width: usize) -> Vec<(String, Vec<usize>)> {
    let sized = |name: &str, shape: [usize; 2]| {
        (format!("fen_tokenizer.{name}_embed.weight"), shape.into())
    };
    let table = |name: &str, rows| sized(name, [rows, width]);
    let single = |name: &str| (name.to_owned(), vec![1, 1, width]);
    let mut tables =
        vec![sized("piece", [13, board_width]), sized("pos", [64, board_width]), table("side", 2)];
    tables.extend(
        "KQkq".chars().map(|right| single(&format!("fen_tokenizer.castling_embed_{right}"))),
    );
    tables.extend(
        ["fen_tokenizer.no_castling_embed", "fen_tokenizer.no_en_passant_embed"].map(single),
    );
    tables.extend([table("half_move", 128), table("full_move", 256), table("repetition", 3)]);
    tables.extend(["act_token", "val_token"].map(single));
    tables
}

impl Model for Chessformer {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn slice_len(&self) -> usize {
        transformer::slice_len(self.config.hidden_size)
    }

    fn sees_history(&self) -> bool {
        true
    }

    fn attention_tokens(&self, _: &Chess, _: Move) -> Option<(usize, Vec<(Square, usize)>)> {
        Some((ACTION_PLACE, Square::ALL.into_iter().zip(0..).collect()))
    }

    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads {
        let count = situations.len();
        let spans = Spans::uniform(count, TOKENS);
        let pairing =
            Arc::new(Pairing { queries: spans.clone(), keys: spans, ..Pairing::default() });
        let rows_at =
            |place: usize| (0..count).map(move |position| (position * TOKENS + place) as u32);
        let read_by_heads: Vec<u32> = rows_at(ACTION_PLACE).chain(rows_at(VALUE_PLACE)).collect();

        // [positions * TOKENS, width], until the last block keeps the rows that the heads read.
        let mut x = match self.config.embeddings {
            Embeddings::Added => {
                let ids = fen_tokens::rows_to_add(situations);
                graph.apply(Gather { table: self.table, ids, ids_per_row: 2, onto: None })
            }
            Embeddings::Concatenated => {
                let x = graph.apply(Gather::rows(self.table, fen_tokens::rows_to_join(situations)));
                graph.apply(Reshape { x, cols: self.config.hidden_size })
            }
        };
        for (at, block) in self.blocks.iter().enumerate() {
            let kept = (at + 1 == self.blocks.len()).then_some(&read_by_heads[..]);
            x = block.forward(graph, x, None, &pairing, kept);
        }
        let x = self.norm.forward(graph, x);
        let [actions, value] =
            [(self.action, 0), (self.value, count as u32)].map(|(head, first)| {
                let token = graph.apply(Gather::rows(x, (first..first + count as u32).collect()));
                head.forward(graph, token)
            });

        let legal = LegalMoves::of(situations);
        let logits = graph.apply(legal.pick(actions, None, |_, legal| vocabulary::index(legal)));
        Heads { logits: Some(logits), value: Some(value), legal, own_logits: vec![actions] }
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        let (logits, spans) = lesson.evenly(heads.own_logits[0]);
        let place = |_, legal| vocabulary::index(legal);
        let policy = lesson.policy_loss(graph, (logits, spans.clone()), place);
        let value = (heads.value.expect("it has a value head"), ValueMeasure::Squared);
        let value = lesson
            .value_loss(graph, value, self.config.value_weight, |score| self.value_of_score(score));

        let mut target = vec![1.0; logits.size()];
        for (position, label) in lesson.labels.iter().enumerate() {
            let illegal = &mut target[spans.get(position)];
            illegal[vocabulary::CLAIM_DRAW] = f32::from(!label.situation.can_claim_draw());
            for &legal in &heads.legal.moves[heads.legal.spans.get(position)] {
                illegal[vocabulary::index(legal)] = 0.0;
            }
        }
        let node = graph.apply(PolicyLoss { logits, spans, target, measure: PolicyMeasure::Mass });
        let (positions, weight) = (lesson.labels.len(), self.config.invalid_weight as f32);
        vec![policy, value, Loss { name: "invalid_loss", node, positions, weight }]
    }

    fn value(&self, output: f32) -> f32 {
        output.clamp(-1.0, 1.0)
    }

    fn value_lesson(&self) -> (ValueMeasure, fn(f32) -> f32) {
        (ValueMeasure::Squared, |value| value)
    }

    fn value_slope(&self) -> f32 {
        Score::CHESSFORMER_SLOPE
    }
}
