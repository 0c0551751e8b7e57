//! The policy and value heads that the two convolutional networks share.

use serde::{Deserialize, Serialize};
use shakmaty::{Chess, Color, Move, Position};

use super::heads::LegalMoves;
use super::layers::{Conv, Dense, QUIET};
use super::{Heads, Lesson, Loss};
use crate::chess::{Situation, from_and_to};
use crate::encode::planes::{Planes, seen_by};
use crate::ops::{
    Gather, Graph, Init, Input, Layout, Node, Reshape, Role, SQUARES, SquarePairs, ValueMeasure,
};

/// The slope of Elo's curve, `1 / (1 + 10^(-cp / 400))`.
pub const VALUE_SLOPE: f32 = std::f32::consts::LN_10 / 400.0;
/// Also the sample of batch norm, so that results do not depend on the number of threads.
pub const SLICE_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wanted {
    Policy,
    Value,
    Both,
}

pub struct Settings {
    pub planes: Planes,
    /// The board is turned so that the mover plays up.
    pub flip: bool,
    pub heads: Wanted,
    /// The channels of the layer below.
    pub filters: usize,
    pub value_filters: usize,
    pub value_hidden: usize,
    pub value_weight: f64,
    /// The policy's loss is over the legal moves, and not over all pairs of squares.
    pub legal_only: bool,
    pub dropout: f64,
}

pub struct BoardHeads {
    settings: Settings,
    /// Each square as a source and as a destination, and a bias for each pair.
    policy: Option<(Dense, Node)>,
    value: Option<(Conv, Dense, Dense)>,
}

impl BoardHeads {
    pub fn new(l: &mut Layout, settings: Settings) -> Self {
        let Settings { heads, filters, value_filters, value_hidden, .. } = settings;
        let policy = (heads != Wanted::Value).then(|| {
            let squares =
                Dense::biased(l, "policy.squares", [2 * filters, filters], Role::Hidden, 1.0);
            (
                squares,
                l.add("policy.pair_bias", &[SQUARES, SQUARES], Role::Vector, Init::Constant(0.0)),
            )
        });
        let value = (heads != Wanted::Policy).then(|| {
            let hidden = [value_hidden, SQUARES * value_filters];
            (
                Conv::new(l, "value.conv", [value_filters, filters], 1, 1.0),
                Dense::biased(l, "value.hidden", hidden, Role::Hidden, 1.0),
                Dense::biased(l, "value.out", [1, value_hidden], Role::Head, QUIET),
            )
        });
        Self { settings, policy, value }
    }

    fn bottom(&self, position: &Chess) -> Color {
        if self.settings.flip { position.turn() } else { Color::White }
    }

    /// Where a move stands among the 4,096 pairs of squares.
    fn pair(&self, position: &Chess, legal: Move) -> usize {
        let [from, to] = from_and_to(legal).map(|square| seen_by(self.bottom(position), square));
        from * SQUARES + to
    }

    /// `[positions * SQUARES, planes]`
    pub fn input(&self, situations: &[&Situation]) -> Input {
        let (planes, mut values) = (self.settings.planes, Vec::new());
        for Situation { position, .. } in situations {
            planes.push(position, self.bottom(position), &mut values);
        }
        Input { values, cols: planes.count() }
    }

    /// `x` is `[positions * SQUARES, filters]`.
    pub fn forward(&self, graph: &mut Graph, x: Node, situations: &[&Situation]) -> Heads {
        let x = graph.dropout(x, self.settings.dropout as f32);
        let value = self.value.map(|(conv, hidden, out)| {
            let x = conv.rectified(graph, x);
            let x = graph.apply(Reshape { x, cols: SQUARES * x.cols });
            let x = hidden.rectified(graph, x);
            out.forward(graph, x)
        });
        let Some((squares, bias)) = self.policy else {
            return Heads {
                logits: None,
                value,
                legal: LegalMoves::default(),
                own_logits: Vec::new(),
            };
        };
        let squares = squares.forward(graph, x);
        let onto = Some(graph.apply(SquarePairs(squares)));
        let ids = (0..x.rows).map(|row| (row % SQUARES) as u32).collect();
        let pairs = graph.apply(Gather { table: bias, ids, ids_per_row: 1, onto });

        let legal = LegalMoves::of(situations);
        let pair = |position: usize, legal| self.pair(&situations[position].position, legal);
        // The loss sees a promotion as its pair of squares, so it takes the logits without offsets.
        let scores = graph.apply(legal.pick(pairs, None, pair));
        let offsets = Some(graph.apply(legal.queens_only()));
        let logits = Some(graph.apply(legal.pick(pairs, offsets, pair)));
        Heads { logits, value, legal, own_logits: vec![pairs, scores] }
    }

    pub fn losses(&self, graph: &mut Graph, heads: &Heads, lesson: Lesson) -> Vec<Loss> {
        let policy = match heads.own_logits[..] {
            [_, scores] if self.settings.legal_only => {
                let place = |at, legal| heads.legal.place_of(at, legal);
                Some(lesson.policy_loss(graph, (scores, heads.legal.spans.clone()), place))
            }
            [pairs, _] => {
                let place =
                    |at: usize, legal| self.pair(&lesson.labels[at].situation.position, legal);
                Some(lesson.policy_loss(graph, lesson.evenly(pairs), place))
            }
            _ => None,
        };
        let value = heads.value.map(|x| {
            let (head, weight) = ((x, ValueMeasure::Logistic), self.settings.value_weight);
            lesson.value_loss(graph, head, weight, |score| score.logistic(VALUE_SLOPE))
        });
        policy.into_iter().chain(value).collect()
    }
}
