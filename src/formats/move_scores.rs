//! Putting together the rows that score different moves of one position.

use std::cmp::{Ordering, Reverse};

use foldhash::HashMap;
use shakmaty::{Move, Position};

use super::pipeline::Output;
use super::{Annotation, Item, ScoreUse};
use crate::chess::{Label, Score};

/// The rows of each FEN, in the order in which the FENs first come.
pub fn by_position<'a, T>(rows: impl Iterator<Item = (&'a str, T)>) -> Vec<(&'a str, Vec<T>)> {
    let (mut groups, mut places) = (Vec::<(&str, Vec<T>)>::new(), HashMap::default());
    places.reserve(rows.size_hint().0);
    for (fen, row) in rows {
        let place = *places.entry(fen).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, group)) => group.push(row),
            None => groups.push((fen, vec![row])),
        }
    }
    groups
}

/// The mover's score for each of some moves, from the deepest search so far.
#[derive(Default)]
pub struct MoveScores {
    depth: Option<u32>,
    ranked: Vec<(Move, Score)>,
}

impl MoveScores {
    pub fn add(&mut self, legal: Move, score: Score) {
        if self.ranked.iter().all(|&(seen, _)| seen != legal) {
            self.ranked.push((legal, score));
        }
    }

    pub fn add_at(&mut self, depth: Option<u32>, legal: Move, score: Score) {
        match depth.cmp(&self.depth) {
            Ordering::Less => {}
            Ordering::Equal => self.add(legal, score),
            Ordering::Greater => *self = Self { depth, ranked: vec![(legal, score)] },
        }
    }

    /// `blank` with these as a search's best lines.
    pub fn into_lines(mut self, blank: Annotation) -> Annotation {
        self.ranked.sort_by_key(|(_, score)| Reverse(score.rank()));
        let (best, score) = self.ranked.first().copied().unzip();
        let label = Label { best, score, ranked: self.ranked, ..blank.label };
        Annotation { label, depth: self.depth, ..blank }
    }

    /// These are any moves, good or bad. The best is known only if every legal move is there.
    /// Otherwise each score values the position after its move.
    pub fn finish_action_values(mut self, blank: Annotation, output: &mut Output) {
        let position = &blank.label.situation.position;
        if output.hints.scores == ScoreUse::Ignored || self.ranked.is_empty() {
            return output.item(Item::of_label(blank));
        }
        let is_whole = self.ranked.len() == position.legal_moves().len();
        // So that equal moves come in one order, whatever that of the rows.
        self.ranked
            .sort_unstable_by_key(|&(legal, _)| (legal.from(), legal.to(), legal.promotion()));
        let read = self.into_lines(blank);
        if is_whole {
            return output.item(Item::Label(read));
        }
        for line in 0..read.label.ranked.len() {
            match read.label.after_line(line) {
                Some(child) => {
                    output.item(Item::Label(Annotation { depth: read.depth, ..child.into() }))
                }
                None => output.skip("score of a lone move that ends the game"),
            }
        }
    }
}
