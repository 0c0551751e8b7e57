//! What a stream of labels holds: the spread of its values, its phases and its kinds of label.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use shakmaty::Position;

use crate::chess::{Label, Phase, Score};

/// The mover's score, in bands that part at these centipawns, with mates at either end.
const LIMITS: [i32; 6] = [-500, -150, -50, 51, 151, 501];
pub const BANDS: [&str; 9] = [
    "mated",
    "below -500",
    "-500 to -151",
    "-150 to -51",
    "-50 to 50",
    "51 to 150",
    "151 to 500",
    "above 500",
    "mating",
];

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub positions: u64,
    pub white_to_move: u64,
    /// The labels that have each thing.
    pub with_move: u64,
    pub with_value: u64,
    pub with_lines: u64,
    pub with_policy: u64,
    pub with_rating: u64,
    pub with_last_moves: u64,
    /// The positions in each of [`BANDS`].
    #[serde(serialize_with = "by_band")]
    pub values: [u64; BANDS.len()],
    pub phases: BTreeMap<Phase, u64>,
}

fn by_band<S: Serializer>(counts: &[u64; BANDS.len()], serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(BANDS.len()))?;
    BANDS.iter().zip(counts).try_for_each(|(band, count)| map.serialize_entry(band, count))?;
    map.end()
}

impl Summary {
    pub fn add(&mut self, label: &Label) {
        let position = &label.situation.position;
        for (count, has) in [
            (&mut self.positions, true),
            (&mut self.white_to_move, position.turn().is_white()),
            (&mut self.with_move, label.best.is_some()),
            (&mut self.with_value, label.score.is_some()),
            (&mut self.with_lines, !label.ranked.is_empty()),
            (&mut self.with_policy, !label.policy.is_empty()),
            (&mut self.with_rating, label.rating.is_some()),
            (&mut self.with_last_moves, label.last_moves[0].is_some()),
        ] {
            *count += u64::from(has);
        }
        let band = label.score.map(|score| match score {
            Score::Mate(1..) => BANDS.len() - 1,
            Score::Mate(_) => 0,
            Score::Cp(cp) => 1 + LIMITS.partition_point(|&limit| cp >= limit),
        });
        band.inspect(|&band| self.values[band] += 1);
        *self.phases.entry(Phase::of(position)).or_default() += 1;
    }
}
