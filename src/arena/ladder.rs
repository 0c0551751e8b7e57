//! The opponents whose ratings are known: from random play up to Stockfish's level 10.

use crate::engine::{LADDER_NODES, PlayerSpec, Strength};
use crate::stockfish::Budget;

/// The engine whose games the ratings were fitted to.
pub const FITTED_ENGINE: &str = "Stockfish 15.1";
/// Level 0's rating, which is given and not measured. All other rungs are measured from it.
pub const ANCHOR: f64 = 1320.0;

/// Each rung and its rating, weakest first. `scripts/fit-ladder.sh` measures them.
const RUNGS: [(&str, f64); 18] = [
    ("random", -696.0),
    ("stockfish:skill=0,random=0.85", -475.0),
    ("stockfish:skill=0,random=0.7", -244.0),
    ("stockfish:skill=0,random=0.55", 0.0),
    ("stockfish:skill=0,random=0.4", 225.0),
    ("stockfish:skill=0,random=0.25", 505.0),
    ("stockfish:skill=0,random=0.1", 900.0),
    ("stockfish:skill=0", ANCHOR),
    ("stockfish:skill=1", 1418.0),
    ("stockfish:skill=2", 1534.0),
    ("stockfish:skill=3", 1562.0),
    ("stockfish:skill=4", 1734.0),
    ("stockfish:skill=5", 1928.0),
    ("stockfish:skill=6", 2101.0),
    ("stockfish:skill=7", 2240.0),
    ("stockfish:skill=8", 2390.0),
    ("stockfish:skill=9", 2531.0),
    ("stockfish:skill=10", 2673.0),
];

pub fn rungs() -> impl Iterator<Item = (PlayerSpec, f64)> {
    RUNGS.into_iter().map(|(name, elo)| (name.parse().expect("a rung is a player"), elo))
}

/// The rung whose rating is nearest to `elo`.
pub fn nearest(elo: f64) -> (PlayerSpec, f64) {
    rungs().min_by_key(|(_, rung)| (rung - elo).abs() as u64).expect("the ladder has rungs")
}

/// The rating of a rung, or what Stockfish claims for `UCI_Elo` at the ladder's budget.
/// Beating random play says so little that it has a rating only in a climb.
pub fn rating_of(player: &PlayerSpec) -> Option<f64> {
    match player {
        PlayerSpec::Engine {
            program: None,
            strength,
            budget: Some(Budget::Nodes(LADDER_NODES)),
        } => rating_of(&PlayerSpec::Engine { program: None, strength: *strength, budget: None }),
        PlayerSpec::Engine { program: None, strength: Strength::Elo(elo), budget: None } => {
            Some(f64::from(*elo))
        }
        PlayerSpec::Random => None,
        _ => rungs().find(|(rung, _)| rung == player).map(|(_, elo)| elo),
    }
}

/// Whether a rung of this name is the one that was measured. Another Stockfish has other levels.
pub fn is_as_fitted(name: &str) -> bool {
    name == "random" || name.starts_with(&format!("{FITTED_ENGINE} ("))
}
