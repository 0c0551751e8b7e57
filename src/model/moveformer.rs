//! The default model: attention among the pieces, then from each legal move to the pieces and
//! to the other moves.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use shakmaty::{Chess, Move, Position, Square};

use super::config::{check_dropout, check_heads, check_layers, check_loss_weights, check_widths};
use super::heads::LegalMoves;
use super::layers::{Dense, Norm, QUIET};
use super::transformer::{Block, BlockShape, Style};
use super::{Heads, Lesson, Loss, Model};
use crate::chess::{Label, Score, Situation};
use crate::encode::pieces::Tokens;
use crate::ops::{
    Gather, Gelu, Graph, Init, Layout, Node, Pool, Role, ValueLoss, ValueMeasure, softmax,
};

const EMBEDDING_DEVIATION: f32 = 0.1;
/// What a centipawn and a mate in one add to a move's merit, on top of its win probability, so that
/// a won position still has a best move.
const MERIT_OF_A_CENTIPAWN: f32 = 1e-4;
const MERIT_OF_MATE_IN_ONE: f32 = 0.4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub width: usize,
    /// Blocks of attention among the pieces.
    pub layers: usize,
    /// Blocks for the moves. They attend to the pieces and to each other in turn.
    pub move_layers: usize,
    /// Adds the features of `encode::outlook`.
    pub outlook: bool,
    pub head_width: usize,
    /// The feed-forward layers' width, as a multiple of `width`.
    pub expansion: usize,
    pub dropout: f64,
    pub value_weight: f64,
    /// Above 0, a further head learns the teacher's score for each of its moves. Play ignores it.
    pub move_value_weight: f64,

    /// How sharply the policy target prefers the teacher's better moves.
    pub policy_temperature: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            width: 64,
            layers: 3,
            move_layers: 1,
            outlook: false,
            head_width: 16,
            expansion: 2,
            dropout: 0.0,
            value_weight: 2.0,
            move_value_weight: 0.0,
            policy_temperature: 0.02,
        }
    }
}

impl Config {
    pub fn trained_like(
        self,
        Self { dropout, value_weight, policy_temperature, .. }: Self,
    ) -> Self {
        Self { dropout, value_weight, policy_temperature, ..self }
    }
}

pub struct Moveformer {
    config: Config,
    layout: Layout,
    /// Of a piece, and of a move.
    feature_counts: [usize; 2],
    piece_table: Node,
    blocks: Vec<Block>,
    piece_norm: Norm,
    piece_to_move: Dense,
    move_table: Node,
    move_blocks: Vec<Block>,
    move_norm: Norm,
    policy: Dense,
    move_value: Option<Dense>,
    value_from_pieces: Dense,
    value_from_moves: Dense,
    value: Dense,
}

impl Moveformer {
    pub fn new(config: Config) -> Result<Self> {
        let Config { width, head_width, expansion, .. } = config;
        check_layers("layers", config.layers, 0)?;
        check_layers("move_layers", config.move_layers, 1)?;
        check_widths(&[("width", width), ("head_width", head_width), ("expansion", expansion)])?;
        check_heads(("width", width), ("head_width", head_width))?;
        ensure!(config.policy_temperature >= 1e-6, "model.policy_temperature must be above 0");
        check_dropout(config.dropout)?;
        check_loss_weights(&[config.value_weight, config.move_value_weight])?;
        let shape = BlockShape {
            style: Style::Moveformer,
            width,
            heads: width / head_width,
            feed_forward: width * expansion,
            dropout: config.dropout as f32,
        };
        let table = |layout: &mut Layout, name: &str, features: &[u32]| {
            let shape = [features.iter().sum::<u32>() as usize, width];
            layout.add(name, &shape, Role::Table, Init::Normal(EMBEDDING_DEVIATION))
        };
        let move_block = |layout: &mut Layout, number: usize| {
            let name =
                if number == 1 { "move_block".into() } else { format!("move_block_{number}") };
            Block::new(layout, &name, shape, number % 2 == 1)
        };
        let [piece_features, move_features] = Tokens::features(config.outlook);
        let mut layout = Layout::default();
        let l = &mut layout;
        Ok(Self {
            feature_counts: [piece_features.len(), move_features.len()],
            piece_table: table(l, "piece_embed.weight", &piece_features),
            blocks: (0..config.layers)
                .map(|at| Block::new(l, &format!("blocks.{at}"), shape, false))
                .collect(),
            piece_norm: Norm::rms(l, "piece_norm", width),
            piece_to_move: Dense::new(l, "piece_to_move", [width, width], Role::Hidden, QUIET),
            move_table: table(l, "move_embed.weight", &move_features),
            move_blocks: (1..=config.move_layers).map(|number| move_block(l, number)).collect(),
            move_norm: Norm::rms(l, "move_norm", width),
            policy: Dense::new(l, "policy", [1, width], Role::Head, QUIET),
            value_from_pieces: Dense::biased(
                l,
                "value_from_pieces",
                [width, width],
                Role::Hidden,
                1.0,
            ),
            value_from_moves: Dense::new(l, "value_from_moves", [width, width], Role::Hidden, 1.0),
            value: Dense::biased(l, "value", [1, width], Role::Head, QUIET),
            move_value: (config.move_value_weight > 0.0)
                .then(|| Dense::biased(l, "move_value", [1, width], Role::Head, QUIET)),
            config,
            layout,
        })
    }

    /// Summed over the lines of each position.
    fn move_value_loss(
        &self,
        graph: &mut Graph,
        heads: &Heads,
        Lesson { labels, .. }: Lesson,
    ) -> Option<Loss> {
        let x = self.move_value?.forward(graph, heads.own_logits[0]);
        let mut target = vec![None; x.rows];
        for (position, label) in labels.iter().enumerate() {
            let target = &mut target[heads.legal.spans.get(position)];
            for &(legal, score) in &label.ranked {
                target[heads.legal.place_of(position, legal)] = Some(score.win_probability());
            }
        }
        let node = graph.apply(ValueLoss { x, target, measure: ValueMeasure::Logistic });
        let positions = labels.iter().filter(|label| !label.ranked.is_empty()).count();
        Some(Loss {
            name: "move_value_loss",
            node,
            positions,
            weight: self.config.move_value_weight as f32,
        })
    }
}

fn merit(score: Score) -> f32 {
    let haste = match score {
        Score::Mate(moves) if moves != 0 => MERIT_OF_MATE_IN_ONE / moves as f32,
        _ => 0.0,
    };
    score.win_probability() + MERIT_OF_A_CENTIPAWN * score.centipawns() as f32 + haste
}

impl Model for Moveformer {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn slice_len(&self) -> usize {
        16
    }

    fn learns_from_mirrors(&self) -> bool {
        true
    }

    fn attention_tokens(
        &self,
        position: &Chess,
        legal: Move,
    ) -> Option<(usize, Vec<(Square, usize)>)> {
        // After an even number of blocks, the last attention is among the moves.
        (self.move_blocks.len() % 2 == 1).then_some(())?;
        let token = position.legal_moves().iter().position(|&other| other == legal)?;
        Some((token, position.board().occupied().into_iter().zip(0..).collect()))
    }

    fn forward(&self, graph: &mut Graph, situations: &[&Situation]) -> Heads {
        let mut tokens = Tokens { has_outlook: self.config.outlook, ..Tokens::default() };
        situations.iter().for_each(|situation| tokens.push(&situation.position));
        let among_moves = (self.move_blocks.len() > 1).then(|| Arc::new(tokens.among_moves()));
        let Tokens { piece_ids, move_ids, movers, moves, among_pieces, moves_to_pieces, .. } =
            tokens;
        let (among_pieces, moves_to_pieces) = (Arc::new(among_pieces), Arc::new(moves_to_pieces));
        let (piece_spans, spans) = (among_pieces.keys.clone(), moves_to_pieces.queries.clone());

        // [pieces, width]
        let (table, ids_per_row) = (self.piece_table, self.feature_counts[0]);
        let mut pieces = graph.apply(Gather { table, ids: piece_ids, ids_per_row, onto: None });
        for block in &self.blocks {
            pieces = block.forward(graph, pieces, None, &among_pieces, None);
        }
        let pieces = self.piece_norm.forward(graph, pieces);

        // [moves, width]
        let projected = self.piece_to_move.forward(graph, pieces);
        let onto = Some(graph.apply(Gather::rows(projected, movers)));
        let (table, ids_per_row) = (self.move_table, self.feature_counts[1]);
        let mut candidates = graph.apply(Gather { table, ids: move_ids, ids_per_row, onto });
        for (at, block) in self.move_blocks.iter().enumerate() {
            candidates = match among_moves.as_ref().filter(|_| at % 2 == 1) {
                Some(among_moves) => block.forward(graph, candidates, None, among_moves, None),
                None => block.forward(graph, candidates, Some(pieces), &moves_to_pieces, None),
            };
        }
        let candidates = self.move_norm.forward(graph, candidates);
        let logits = self.policy.forward(graph, candidates);

        // [positions, width]
        let board = graph.apply(Pool { x: pieces, spans: piece_spans, logits: None });
        let plan = graph.apply(Pool { x: candidates, spans: spans.clone(), logits: Some(logits) });
        let hidden = self.value_from_pieces.forward(graph, board);
        let hidden = self.value_from_moves.add_onto(graph, plan, hidden, 0.0);
        let hidden = graph.apply(Gelu(hidden));
        let value = self.value.forward(graph, hidden);
        let legal = LegalMoves { spans, moves };
        Heads { logits: Some(logits), value: Some(value), legal, own_logits: vec![candidates] }
    }

    fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        let temperature = self.config.policy_temperature as f32;
        // A teacher that gives lines and no policy is read as a softmax of their merits.
        let target = |label: &Label| {
            if label.ranked.is_empty() || !label.policy.is_empty() {
                return label.policy_target();
            }
            let mut shares: Vec<f32> =
                label.ranked.iter().map(|&(_, score)| merit(score) / temperature).collect();
            softmax(&mut shares);
            label.ranked.iter().map(|&(legal, _)| legal).zip(shares).collect()
        };
        let place = |position, legal| heads.legal.place_of(position, legal);
        let (logits, value) = heads.logits.zip(heads.value).expect("it has both heads");
        let value = (value, ValueMeasure::Logistic);
        let mut losses = vec![
            lesson.policy_loss_towards(graph, (logits, heads.legal.spans.clone()), place, target),
            lesson.value_loss(graph, value, self.config.value_weight, Score::win_probability),
        ];
        losses.extend(self.move_value_loss(graph, heads, lesson));
        losses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merit_orders_scores_even_when_the_game_is_decided() {
        use Score::{Cp, Mate};
        let rising = [
            Mate(-1),
            Mate(-9),
            Cp(-6000),
            Cp(-5000),
            Cp(0),
            Cp(5000),
            Cp(6000),
            Mate(9),
            Mate(2),
            Mate(1),
        ];
        assert!(rising.map(merit).is_sorted_by(|worse, better| worse + 0.02 < *better));
    }
}
