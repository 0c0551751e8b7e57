//! Which positions of the input are worth a label.

use std::collections::HashSet;

use rand::seq::IndexedRandom;
use shakmaty::{Move, Position};

use super::GameFilter;
use crate::chess::{Game, Situation, has_legal_move, position_key};
use crate::formats::{Item, Tally};
use crate::support::random::{fraction, generator, hash};

/// Random moves tried from one position, which may have few that are new.
const RANDOM_TRIES: usize = 20;

#[derive(Clone, Debug)]
pub struct Selection {
    pub games: GameFilter,
    /// The share of the positions that is taken.
    pub sample: f64,
    /// The share of the positions from games that follow a random move.
    pub random_moves: f64,
    /// Which of how many parts to take, counted from 0.
    pub part: (u64, u64),
    pub seed: u64,
}

/// A position to label.
pub(super) struct Candidate {
    pub situation: Situation,
    /// The game or puzzle that it came from.
    pub game: Option<u64>,
    pub solution: Option<Move>,
}

impl Candidate {
    fn new(situation: Situation, game: Option<u64>) -> Self {
        Self { situation, game, solution: None }
    }
}

/// Applies a [`Selection`] to a stream. Its choices depend on the stream and the seed alone.
pub(super) struct Selector {
    selection: Selection,
    seen: HashSet<u64>,
    played: u64,
    random: u64,
}

impl Selector {
    pub fn new(selection: Selection) -> Self {
        Self { selection, seen: HashSet::new(), played: 0, random: 0 }
    }

    pub fn select(&mut self, item: Item, tally: &mut Tally) -> Vec<Candidate> {
        if let Err(reason) = self.selection.games.admit(&item) {
            tally.skip(reason);
            return Vec::new();
        }
        match item {
            Item::Game(read) => self.select_from_game(&read.game, tally),
            Item::Puzzle(puzzle) => {
                tally.games += 1;
                let (line, game) = (&puzzle.line, Some(puzzle.line.id()));
                let step = |ply| Candidate {
                    situation: line.situation_at(ply),
                    game,
                    solution: Some(line.moves()[ply]),
                };
                self.select_listed(puzzle.solver_plies().map(step), tally)
            }
            Item::Position(position, _) => {
                self.select_listed([Candidate::new(position.into(), None)], tally)
            }
            Item::Label(read) => {
                self.select_listed([Candidate::new(read.label.situation, read.label.game)], tally)
            }
        }
    }

    /// Positions that were asked for by name are not followed by a random move.
    fn select_listed(
        &mut self,
        listed: impl IntoIterator<Item = Candidate>,
        tally: &mut Tally,
    ) -> Vec<Candidate> {
        let Selection { sample, seed, .. } = self.selection;
        let chosen = listed
            .into_iter()
            .filter(|candidate| {
                fraction([seed, position_key(&candidate.situation.position), 2]) < sample
            })
            .filter(|candidate| self.admit(&candidate.situation, tally))
            .collect();
        self.own_part(chosen)
    }

    /// A sample of a game's positions, whoever played it, and their share of random moves.
    pub fn select_from_game(&mut self, game: &Game, tally: &mut Tally) -> Vec<Candidate> {
        tally.games += 1;
        let Selection { sample, random_moves: share, seed, .. } = self.selection;
        let id = game.id();
        let mut chosen = Vec::new();
        for ply in (0..=game.moves().len()).filter(|&ply| fraction([seed, id, ply as u64]) < sample)
        {
            let situation = game.situation_at(ply);
            let legal = situation.position.legal_moves();
            // That a game ends in mate is not worth reporting.
            if legal.is_empty() || !self.admit(&situation, tally) {
                continue;
            }
            self.played += 1;
            let owed = if share < 1.0 {
                chosen.push(Candidate::new(situation, Some(id)));
                (self.played as f64 * share / (1.0 - share)).round() as u64
            } else {
                self.played
            };
            let mut rng = generator([seed, id, ply as u64, 1]);
            for _ in 0..RANDOM_TRIES {
                if self.random >= owed {
                    break;
                }
                let random = *legal.choose(&mut rng).expect("there is a legal move");
                let next = game.situation_after(ply, random);
                let is_playable = has_legal_move(&next.position);
                let was_played = game.moves().get(ply) == Some(&random);
                if is_playable && !was_played && self.seen.insert(position_key(&next.position)) {
                    self.random += 1;
                    chosen.push(Candidate::new(next, Some(id)));
                }
            }
        }
        self.own_part(chosen)
    }

    /// Applied last, so that every part makes the same choices and the parts add up to the whole.
    fn own_part(&self, mut chosen: Vec<Candidate>) -> Vec<Candidate> {
        let (part, parts) = self.selection.part;
        chosen.retain(|Candidate { situation, .. }| {
            hash([position_key(&situation.position)]) % parts == part
        });
        chosen
    }

    fn admit(&mut self, situation: &Situation, tally: &mut Tally) -> bool {
        if !has_legal_move(&situation.position) {
            tally.skip("no legal move");
            return false;
        }
        let is_new = self.seen.insert(position_key(&situation.position));
        tally.duplicates += u64::from(!is_new);
        is_new
    }
}
