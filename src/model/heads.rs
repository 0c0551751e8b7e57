//! What every architecture gives for play, and the terms that its supervised loss is made of.

use shakmaty::{Move, Position, Role};

use crate::chess::{Label, Score, Situation};
use crate::ops::{
    Graph, Input, Node, Outputs, Pick, PolicyLoss, PolicyMeasure, Spans, ValueLoss, ValueMeasure,
};

/// Added to a logit, it leaves the move no probability.
const NEVER: f32 = -1e4;

/// Where a forward pass leaves its answers. A model has at least one of the two heads.
pub struct Heads {
    /// `[legal moves, 1]`
    pub logits: Option<Node>,
    /// `[positions, 1]`
    pub value: Option<Node>,
    pub legal: LegalMoves,
    /// What the model's own loss needs besides, such as the policy in its own arrangement.
    pub(super) own_logits: Vec<Node>,
}

impl Heads {
    /// Makes the heads the graph's first outputs.
    pub fn output(&self, graph: &mut Graph) {
        self.logits.into_iter().chain(self.value).for_each(|head| graph.output(head));
    }

    /// The legal moves of one position, and their logits.
    pub fn logits_of<'a>(
        &'a self,
        position: usize,
        outputs: &'a Outputs,
    ) -> Option<(&'a [Move], &'a [f32])> {
        let span = self.logits.map(|_| self.legal.spans.get(position))?;
        Some((&self.legal.moves[span.clone()], &outputs[0][span]))
    }

    /// The value head's output for one position, which [`Model::value`](super::Model::value) reads.
    pub fn value_of(&self, position: usize, outputs: &Outputs) -> Option<f32> {
        self.value.map(|_| outputs[usize::from(self.logits.is_some())][position])
    }
}

/// The legal moves of some positions.
#[derive(Default)]
pub struct LegalMoves {
    pub spans: Spans,
    pub moves: Vec<Move>,
}

impl LegalMoves {
    pub(super) fn of(situations: &[&Situation]) -> Self {
        let mut legal = Self::default();
        for situation in situations {
            let moves = situation.position.legal_moves();
            legal.spans.push(moves.len());
            legal.moves.extend(moves);
        }
        legal
    }

    /// Each move's logit from `x`, plus `onto`. `place` finds it among those of its position.
    pub(super) fn pick(
        &self,
        x: Node,
        onto: Option<Node>,
        place: impl Fn(usize, Move) -> usize,
    ) -> Pick {
        let (each, mut places) =
            (x.size() / self.spans.count(), Vec::with_capacity(self.moves.len()));
        for (position, span) in self.spans.iter().enumerate() {
            let place = |&legal| (position * each + place(position, legal)) as u32;
            places.extend(self.moves[span].iter().map(place));
        }
        Pick { x, places, onto }
    }

    /// What a from-to head adds to its logits. It cannot tell promotions apart, and takes the queen.
    pub(super) fn queens_only(&self) -> Input {
        let offset = |legal: &Move| match legal.promotion() {
            None | Some(Role::Queen) => 0.0,
            Some(_) => NEVER,
        };
        Input { values: self.moves.iter().map(offset).collect(), cols: 1 }
    }

    /// Where `wanted` stands among the moves of a position.
    pub fn place_of(&self, position: usize, wanted: Move) -> usize {
        let moves = &self.moves[self.spans.get(position)];
        moves.iter().position(|&legal| legal == wanted).expect("a label's moves are legal")
    }
}

/// What a slice of positions is taught.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub labels: &'a [Label],
    /// The share of each policy target that is spread evenly over the head's choices.
    pub smoothing: f32,
}

/// One term of the supervised loss.
pub struct Loss {
    pub name: &'static str,
    /// The sum over the positions.
    pub node: Node,
    /// How many of the positions it applies to.
    pub positions: usize,
    pub weight: f32,
}

impl Loss {
    pub const POLICY: &str = "policy_loss";
    pub const VALUE: &str = "value_loss";
}

impl Lesson<'_> {
    /// Cross-entropy over each span of the logits, against each label's own target. `place` finds a
    /// move in the span of a position, given its index. Moves that share a place add up.
    pub(super) fn policy_loss(
        self,
        graph: &mut Graph,
        logits: (Node, Spans),
        place: impl Fn(usize, Move) -> usize,
    ) -> Loss {
        self.policy_loss_towards(graph, logits, place, Label::policy_target)
    }

    /// The same, against the shares that `target_of` gives the moves of a label.
    pub(super) fn policy_loss_towards(
        self,
        graph: &mut Graph,
        (logits, spans): (Node, Spans),
        place: impl Fn(usize, Move) -> usize,
        target_of: impl Fn(&Label) -> Vec<(Move, f32)>,
    ) -> Loss {
        let (mut target, mut positions) = (vec![0.0; spans.rows()], 0);
        for (position, label) in self.labels.iter().enumerate() {
            let (shares, target) = (target_of(label), &mut target[spans.get(position)]);
            if shares.is_empty() {
                continue;
            }
            shares.into_iter().for_each(|(legal, share)| target[place(position, legal)] += share);
            positions += 1;
            if self.smoothing > 0.0 {
                let even = self.smoothing / target.len() as f32;
                target.iter_mut().for_each(|share| *share = *share * (1.0 - self.smoothing) + even);
            }
        }
        let node =
            graph.apply(PolicyLoss { logits, spans, target, measure: PolicyMeasure::CrossEntropy });
        Loss { name: Loss::POLICY, node, positions, weight: 1.0 }
    }

    /// Every position's logits as one span.
    pub(super) fn evenly(self, logits: Node) -> (Node, Spans) {
        (logits, Spans::uniform(self.labels.len(), logits.size() / self.labels.len()))
    }

    pub(super) fn value_loss(
        self,
        graph: &mut Graph,
        (x, measure): (Node, ValueMeasure),
        weight: f64,
        target: impl Fn(Score) -> f32,
    ) -> Loss {
        let target: Vec<_> = self.labels.iter().map(|label| label.score.map(&target)).collect();
        let positions = target.iter().flatten().count();
        let node = graph.apply(ValueLoss { x, target, measure });
        Loss { name: Loss::VALUE, node, positions, weight: weight as f32 }
    }
}
