//! Made-up data from seeded random games, for checks, tests and benchmarks.

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use shakmaty::{Chess, Position};

use super::{Game, Label, Score, Situation, uci};
use crate::support::random::generator;

/// Positions that have a legal move.
pub fn random_positions(count: usize, seed: u64) -> Vec<Chess> {
    let mut rng = generator([seed]);
    let mut game = Game::default();
    let mut positions = Vec::new();
    while positions.len() < count {
        positions.push(game.position().clone());
        game.play(*game.position().legal_moves().choose(&mut rng).expect("the game goes on"));
        if game.ending().is_some() {
            game = Game::default();
        }
    }
    positions
}

/// Labels of every kind, whose moves are legal and whose scores mean nothing.
pub fn random_labels(count: usize, seed: u64) -> Vec<Label> {
    let mut rng = generator([seed, 1]);
    let label = |position: Chess| {
        let mut moves = position.legal_moves();
        moves.shuffle(&mut rng);
        let lines = rng.random_range(0..6);
        let mut score = || match rng.random_range(-400..400) {
            cp if cp % 10 == 0 => Score::Mate(cp / 10),
            cp => Score::Cp(cp),
        };
        let has_policy = lines == 0 && moves.len() % 4 == 1;
        // Fifteenths are among the shares that a shard holds exactly.
        let policy = moves.iter().zip([8.0, 4.0, 2.0, 1.0]).filter(|_| has_policy);
        let earlier = |back| moves.get(back).filter(|_| back < lines).map(|&any| uci(any));
        Label {
            policy: policy.map(|(&legal, weight)| (legal, weight / 15.0)).collect(),
            rating: (lines % 2 == 0).then_some(50 * moves.len() as u16),
            last_moves: std::array::from_fn(earlier),
            ranked: moves.iter().take(lines).map(|&legal| (legal, score())).collect(),
            score: Some(score()).filter(|_| lines > 0 || moves.len() % 2 == 0),
            best: Some(moves[0]).filter(|_| lines > 0 || moves.len() % 4 > 0),
            game: rng.random_bool(0.8).then(|| rng.random()),
            situation: Situation { position, repetitions: rng.random_range(1..4) },
        }
    };
    random_positions(count, seed).into_iter().map(label).collect()
}
