//! A network that is ready to answer, many positions at a time.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use shakmaty::{Move, Position};

use crate::chess::Situation;
use crate::model::{Checkpoint, Model};
use crate::ops::{Backend, Compute, Graph, softmax};

/// Bounds the memory of a call, however many positions it brings.
const POSITIONS_AT_ONCE: usize = 256;

/// What one pass of the network says about a position.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// Every legal move with its probability, the likeliest first.
    pub policy: Vec<(Move, f32)>,
    /// For the mover, from -1 to 1.
    pub value: f32,
}

pub struct Evaluator {
    model: Box<dyn Model>,
    backend: Box<dyn Backend>,
}

impl Evaluator {
    /// `source` is whatever [`Checkpoint::open`] takes.
    pub fn open(source: &str, compute: &Compute) -> Result<Self> {
        let Checkpoint { config, weights } = Checkpoint::open(source)?;
        let model = config.build()?;
        Ok(Self { backend: compute.load(model.layout(), weights)?, model })
    }

    /// Every position must have a legal move.
    pub fn evaluate(&self, situations: &[&Situation]) -> Result<Vec<Evaluation>> {
        let record = |slice: &[&Situation]| {
            ensure!(
                slice.iter().all(|situation| !situation.position.legal_moves().is_empty()),
                "a position without a legal move cannot be evaluated"
            );
            let mut graph = Graph::new(self.model.layout(), None);
            let heads = self.model.forward(&mut graph, slice);
            graph.output(heads.logits);
            graph.output(heads.value);
            Ok((graph, heads.legal))
        };
        let slice_len = self.backend.slice_len(self.model.slice_len());
        let mut evaluations = Vec::with_capacity(situations.len());
        for batch in situations.chunks(POSITIONS_AT_ONCE) {
            let (graphs, legal): (Vec<_>, Vec<_>) =
                batch.par_chunks(slice_len).map(record).collect::<Result<_>>()?;
            for (outputs, legal) in self.backend.evaluate(&graphs)?.iter().zip(legal) {
                for (position, &output) in outputs[1].iter().enumerate() {
                    let (moves, mut shares): (Vec<_>, Vec<_>) =
                        legal.with_logits(position, &outputs[0]).unzip();
                    ensure!(
                        (softmax(&mut shares) + output).is_finite(),
                        "the model's output is not finite"
                    );
                    let mut policy: Vec<_> = moves.into_iter().zip(shares).collect();
                    policy.sort_by(|a, b| b.1.total_cmp(&a.1));
                    evaluations.push(Evaluation { policy, value: self.model.value(output) });
                }
            }
        }
        Ok(evaluations)
    }
}
