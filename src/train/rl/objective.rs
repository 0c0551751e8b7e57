//! What a step minimises over the learner's own moves.

use rayon::prelude::*;
use shakmaty::Move;

use super::rollout::Decision;
use super::{Mode, RlConfig};
use crate::model::{Heads, Loss, Model, Totals};
use crate::ops::{Graph, Outputs, PolicyLoss, PolicyMeasure, ValueLoss, softmax};

/// Holds the policy still while the layers below it learn the value.
const WARMUP_ANCHOR: f64 = 1.0;

/// The terms of the objective, and their weights.
#[derive(Clone, Copy)]
pub struct Objective {
    imitates: bool,
    clip: f32,
    policy: f32,
    entropy: f32,
    pub anchor: f32,
    value: f32,
}

impl Objective {
    pub fn new(config: &RlConfig, round: u64) -> Self {
        let [policy, entropy, anchor] = match round < config.value_warmup {
            true => [0.0, 0.0, WARMUP_ANCHOR],
            false => [1.0, config.entropy_weight, config.anchor_weight],
        }
        .map(|weight| weight as f32);
        let (clip, value) = (config.clip as f32, config.value_weight as f32);
        Self { imitates: config.mode == Mode::Search, clip, policy, entropy, anchor, value }
    }

    /// Graphs for the mean over `decisions`. Each one's outputs are the heads, then the policy's
    /// term, the entropy, the cross-entropy with the anchor, and the value's loss.
    pub fn record(
        self,
        model: &dyn Model,
        decisions: &[&Decision],
        slice_len: usize,
    ) -> (Vec<Graph>, Vec<Heads>) {
        let share = (decisions.len() as f32).recip();
        decisions.par_chunks(slice_len).map(|slice| self.record_slice(model, slice, share)).unzip()
    }

    fn record_slice(self, model: &dyn Model, slice: &[&Decision], share: f32) -> (Graph, Heads) {
        // No dropout and no batch moments: the first ratios must be 1.
        let mut graph = Graph::new(model.layout(), None);
        let situations: Vec<_> = slice.iter().map(|decision| &decision.situation).collect();
        let heads = model.forward(&mut graph, &situations);
        heads.output(&mut graph);
        let (logits, x) = heads.logits.zip(heads.value).expect("it has both heads");
        let spread = |marks: &dyn Fn(&Decision) -> Vec<(Move, f32)>| {
            let mut target = vec![0.0; logits.size()];
            for (position, span) in heads.legal.spans.iter().enumerate() {
                for (legal, mark) in marks(slice[position]) {
                    target[span.start + heads.legal.place_of(position, legal)] = mark;
                }
            }
            target
        };
        let policy = if self.imitates {
            (spread(&|each| each.searched.clone()), PolicyMeasure::CrossEntropy, self.policy)
        } else {
            // The mass is the ratio times the advantage, which clipping caps.
            let cap = |each: &&Decision| each.advantage + self.clip * each.advantage.abs();
            let target = spread(&|each| vec![(each.played, each.advantage / each.chance)]);
            (target, PolicyMeasure::CappedMass(slice.iter().map(cap).collect()), -self.policy)
        };
        let entropy = (Vec::new(), PolicyMeasure::Entropy, -self.entropy);
        let anchor =
            (spread(&|each| each.anchor.clone()), PolicyMeasure::CrossEntropy, self.anchor);
        let mut terms = Vec::from([policy, entropy, anchor].map(|(target, measure, weight)| {
            (
                graph.apply(PolicyLoss {
                    logits,
                    spans: heads.legal.spans.clone(),
                    target,
                    measure,
                }),
                weight,
            )
        }));
        let (measure, as_target) = model.value_lesson();
        let target = slice.iter().map(|decision| Some(as_target(decision.worth))).collect();
        terms.push((graph.apply(ValueLoss { x, target, measure }), self.value));
        for (node, weight) in terms {
            graph.output(node);
            graph.minimise(node, weight * share);
        }
        (graph, heads)
    }

    /// Adds what the outputs say to `totals`. Returns the mean KL divergence from the policy that
    /// played, if that was the network's own.
    pub fn measure(
        self,
        decisions: &[&Decision],
        heads: &[Heads],
        outputs: &[Outputs],
        totals: &mut Totals,
    ) -> f32 {
        let (mut rest, mut divergence) = (decisions, 0.0);
        for (heads, outputs) in heads.iter().zip(outputs) {
            let slice = rest.split_off(..heads.legal.spans.count()).expect("the slices add up");
            let [policy, entropy, anchor, value] = [2, 3, 4, 5].map(|at| outputs[at][0]);
            totals.add(Loss::POLICY, if self.imitates { policy } else { -policy }, slice.len());
            totals.add("entropy", entropy, slice.len());
            totals.add(Loss::VALUE, value, slice.len());
            if self.anchor > 0.0 {
                let shares = slice.iter().flat_map(|each| &each.anchor).filter(|each| each.1 > 0.0);
                let own: f32 = shares.map(|(_, share)| share * share.ln()).sum();
                totals.add("kl_from_the_start", anchor + own, slice.len());
            }
            for (position, decision) in slice.iter().enumerate().filter(|_| !self.imitates) {
                let mut policy =
                    heads.logits_of(position, outputs).expect("it has a policy").1.to_vec();
                let logit = policy[heads.legal.place_of(position, decision.played)];
                let logarithm = logit - softmax(&mut policy) - decision.chance.ln();
                // An estimate that is never negative.
                let kl = logarithm.exp_m1() - logarithm;
                totals.add("kl", kl, 1);
                totals.add("clip_share", (logarithm.exp_m1().abs() > self.clip).into(), 1);
                divergence += kl;
            }
        }
        divergence / decisions.len() as f32
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::Position;

    use super::*;
    use crate::chess::{Situation, parse_fen};
    use crate::model::ModelConfig;
    use crate::ops::{Compute, Store};

    /// With its output layers at zero a model gives each of three moves a third, and a value of 0.
    fn figures(chance: f32, advantage: f32) -> (crate::model::Figures, f32) {
        let model = ModelConfig::default().build().unwrap();
        let situation = Situation::from(parse_fen("k7/8/8/8/8/8/6p1/K7 w - -").unwrap().position);
        let moves = situation.position.legal_moves();
        let anchor = moves.iter().copied().zip([0.5, 0.5, 0.0]).collect();
        let decision = Decision {
            situation,
            played: moves[1],
            chance,
            searched: Vec::new(),
            anchor,
            worth: 0.5,
            advantage,
        };
        let config = RlConfig {
            value_weight: 0.0,
            entropy_weight: 0.0,
            anchor_weight: 0.0,
            ..RlConfig::default()
        };
        let objective = Objective::new(&config, u64::MAX);
        let (graphs, heads) = objective.record(&*model, &[&decision], 16);
        let mut weights = model.layout().initial_weights(0);
        let heads_of_the_model = model.layout().parameters().iter().zip(&mut weights);
        heads_of_the_model
            .filter(|(each, _)| each.role == crate::ops::Role::Head)
            .for_each(|(_, w)| w.fill(0.0));
        let mut backend = Compute::CPU.load(model.layout(), weights).unwrap();
        let (outputs, mut totals) = (backend.accumulate(&graphs, 1).unwrap(), Totals::default());
        Objective { anchor: 1.0, ..objective }.measure(&[&decision], &heads, &outputs, &mut totals);
        (
            totals.means(),
            backend.read(Store::Gradients).unwrap().concat().iter().map(|g| g.abs()).sum(),
        )
    }

    #[test]
    fn the_objective_is_clipped_only_where_a_step_would_go_too_far() {
        // The ratio is a third over the chance, and the clip is 0.2.
        for (chance, advantage, objective, has_gradient) in [
            (1.0 / 3.0, 2.0, 2.0, true),
            (0.25, 2.0, 2.4, false),
            (0.25, -3.0, -4.0, true),
            (0.5, 3.0, 2.0, true),
            (0.5, -2.0, -1.6, false),
        ] {
            let (figures, gradient) = figures(chance, advantage);
            assert!((figures[Loss::POLICY] + objective).abs() < 1e-5, "{chance} {advantage}");
            assert_eq!(gradient > 0.0, has_gradient, "{chance} {advantage}");
        }
    }

    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        let (figures, _) = figures(0.25, 1.0);
        for (name, expected) in [
            ("entropy", 3f64.ln()),
            ("kl", 1.0 / 3.0 - (4f64 / 3.0).ln()),
            ("kl_from_the_start", 1.5f64.ln()),
            ("clip_share", 1.0),
            (Loss::VALUE, 2f64.ln()),
        ] {
            assert!((figures[name] - expected).abs() < 1e-5, "{name} is {}", figures[name]);
        }
    }
}
