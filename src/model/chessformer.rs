//! The original ChessFormer: a transformer over 75 FEN tokens, given no knowledge of the rules.
//! Its keys and tensor names are those of the original's checkpoints.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shakmaty::Position;

use super::layers::{Block, BlockShape, Dense, Norm, QUIET};
use super::{Heads, LegalMoves, Loss, Model};
use crate::chess::{Label, Score, Situation, vocabulary};
use crate::encode::fen_tokens::{self, ACTION_PLACE, TOKENS, VALUE_PLACE};
use crate::ops::{
    Gather, Graph, Init, Layout, Node, Pairing, PolicyLoss, PolicyMeasure, Role, Spans, ValueLoss,
    ValueMeasure,
};

const EMBEDDING_DEVIATION: f32 = 0.1;
/// The slope of the original's curve from centipawns to value.
const VALUE_SLOPE: f32 = 0.004;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub num_blocks: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_heads: usize,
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
            dropout: 0.05,
            value_weight: 4.0,
            invalid_weight: 0.1,
        }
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
    pub fn new(config: Config) -> Self {
        let width = config.hidden_size;
        let shape = BlockShape {
            width,
            heads: config.num_heads,
            feed_forward: config.intermediate_size,
            is_gated: true,
            is_biased: false,
            dropout: config.dropout as f32,
        };
        let mut layout = Layout::default();
        let l = &mut layout;
        Self {
            table: l.add_stacked(
                embedding_tables(width),
                Role::Table,
                Init::Normal(EMBEDDING_DEVIATION),
            ),
            blocks: (0..config.num_blocks)
                .map(|at| Block::new(l, &format!("blocks.{at}"), shape, false))
                .collect(),
            norm: Norm::new(l, "final_norm", width),
            action: Dense::biased(l, "act_proj", [vocabulary::SIZE, width], Role::Head, QUIET),
            value: Dense::biased(l, "val_proj", [1, width], Role::Head, QUIET),
            config,
            layout,
        }
    }
}

/// In the order of the ids in `fen_tokens`.
fn embedding_tables(width: usize) -> Vec<(String, Vec<usize>)> {
    let table =
        |name: &str, rows| (format!("fen_tokenizer.{name}_embed.weight"), vec![rows, width]);
    let single = |name: &str| (name.to_owned(), vec![1, 1, width]);
    let mut tables = vec![table("piece", 13), table("pos", 64), table("side", 2)];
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
        8
    }

    fn learns_from_mirrors(&self) -> bool {
        false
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
        let ids = fen_tokens::embedding_rows(situations);
        let mut x = graph.apply(Gather { table: self.table, ids, ids_per_row: 2, onto: None });
        for (at, block) in self.blocks.iter().enumerate() {
            let kept = (at + 1 == self.blocks.len()).then_some(&read_by_heads[..]);
            x = block.forward(graph, x, None, &pairing, kept);
        }
        let x = self.norm.forward(graph, x);
        let [logits, value] =
            [(self.action, 0), (self.value, count as u32)].map(|(head, first)| {
                let token = graph.apply(Gather::rows(x, (first..first + count as u32).collect()));
                head.forward(graph, token)
            });

        let mut legal =
            LegalMoves { spans: Spans::default(), moves: Vec::new(), places: Vec::new() };
        for (position, situation) in situations.iter().enumerate() {
            let moves = situation.position.legal_moves();
            legal.spans.push(moves.len());
            legal
                .places
                .extend(moves.iter().map(|&m| position * vocabulary::SIZE + vocabulary::index(m)));
            legal.moves.extend(moves);
        }
        Heads { logits, value, legal }
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, labels: &[Label]) -> Vec<Loss> {
        let (mut best, mut illegal) =
            (vec![0.0; heads.logits.size()], vec![1.0; heads.logits.size()]);
        heads.legal.places.iter().for_each(|&place| illegal[place] = 0.0);
        for (label, first) in labels.iter().zip((0..).step_by(vocabulary::SIZE)) {
            illegal[first + vocabulary::CLAIM_DRAW] = f32::from(!label.situation.can_claim_draw());
            if let Some(legal) = label.best {
                best[first + vocabulary::index(legal)] = 1.0;
            }
        }
        let [policy, invalid] =
            [(best, PolicyMeasure::CrossEntropy), (illegal, PolicyMeasure::Mass)].map(
                |(target, measure)| {
                    let spans = Spans::uniform(labels.len(), vocabulary::SIZE);
                    graph.apply(PolicyLoss { logits: heads.logits, spans, target, measure })
                },
            );
        let target = labels
            .iter()
            .map(|label| label.score.map(|score| self.value_of_score(score)))
            .collect();
        let value =
            graph.apply(ValueLoss { x: heads.value, target, measure: ValueMeasure::Squared });
        let weight = self.config.invalid_weight as f32;
        vec![
            Loss::policy(policy, labels),
            Loss::value(value, labels, self.config.value_weight),
            Loss { name: "invalid_loss", node: invalid, positions: labels.len(), weight },
        ]
    }

    fn value(&self, output: f32) -> f32 {
        output.clamp(-1.0, 1.0)
    }

    fn value_of_score(&self, score: Score) -> f32 {
        2.0 * score.logistic(VALUE_SLOPE) - 1.0
    }
}
