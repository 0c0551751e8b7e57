//! What a model sees, and what it is taught.

use shakmaty::{CastlingMode, Chess, EnPassantMode, Move, Position, Square};

use super::{Ending, Game, Score, has_legal_move};

/// A position, with the one fact of its history that a FEN lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Situation {
    pub position: Chess,
    /// How often the position has stood on the board, counting now.
    pub repetitions: u8,
}

impl From<Chess> for Situation {
    fn from(position: Chess) -> Self {
        Self { position, repetitions: 1 }
    }
}

impl Situation {
    /// Whether threefold repetition or the fifty-move rule applies.
    pub fn can_claim_draw(&self) -> bool {
        self.repetitions >= 3 || self.position.halfmoves() >= 100
    }

    /// How the rules end the game here, if they do. Mate comes before any draw.
    pub fn ending(&self) -> Option<Ending> {
        let position = &self.position;
        if !has_legal_move(position) {
            let mate = Ending::Checkmate { winner: !position.turn() };
            Some(if position.is_check() { mate } else { Ending::Stalemate })
        } else if position.is_insufficient_material() {
            Some(Ending::InsufficientMaterial)
        } else if self.repetitions >= 3 {
            Some(Ending::Repetition)
        } else {
            self.can_claim_draw().then_some(Ending::FiftyMoves)
        }
    }
}

/// One training position. It has a move, a score or both; scores are the mover's.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub situation: Situation,
    /// The [`Game::id`] of the game or puzzle that it came from.
    pub game: Option<u64>,
    /// The teacher's best move, or the move that was played.
    pub best: Option<Move>,
    pub score: Option<Score>,
    /// The teacher's lines, best first. Empty for a played move.
    pub ranked: Vec<(Move, Score)>,
}

impl Label {
    /// From a teacher's lines, of which there is at least one.
    pub fn of_lines(situation: Situation, game: Option<u64>, ranked: Vec<(Move, Score)>) -> Self {
        let (best, score) = ranked.first().copied().unzip();
        Self { situation, game, best, score, ranked }
    }

    /// A puzzle's solution comes from a far deeper search. Where the teacher neither finds it nor
    /// mates at once, its scores are wrong too, and the move alone is left.
    pub fn overruled_by(self, solution: Move) -> Self {
        if self.best == Some(solution) || self.score == Some(Score::Mate(1)) {
            return self;
        }
        Self { best: Some(solution), score: None, ranked: Vec::new(), ..self }
    }

    /// The position after one of the teacher's lines, with that line's score, unless play ends there.
    pub fn after_line(&self, line: usize) -> Option<Self> {
        let (legal, score) = *self.ranked.get(line)?;
        let mut position = self.situation.position.clone();
        position.play_unchecked(legal);
        let score = match score {
            Score::Mate(moves @ 1..) => Score::Mate(moves - 1),
            other => other,
        };
        let (situation, score) = (Situation::from(position), Some(score.negated()));
        let child = Self { situation, game: self.game, best: None, score, ranked: Vec::new() };
        child.situation.ending().is_none().then_some(child)
    }

    /// The label with left and right swapped, unless a castling right tells them apart.
    pub fn mirrored(&self) -> Option<Self> {
        let original = &self.situation.position;
        if original.castles().any() {
            return None;
        }
        let mut setup = original.to_setup(EnPassantMode::Legal);
        setup.board.flip_horizontal();
        setup.ep_square = setup.ep_square.map(Square::flip_horizontal);
        let position = setup.position(CastlingMode::Standard).ok()?;
        let mirror = |mut legal: Move| {
            if let Move::Normal { from, to, .. } | Move::EnPassant { from, to } = &mut legal {
                (*from, *to) = (from.flip_horizontal(), to.flip_horizontal());
            }
            legal
        };
        Some(Self {
            situation: Situation { position, ..self.situation },
            best: self.best.map(mirror),
            ranked: self.ranked.iter().map(|&(legal, score)| (mirror(legal), score)).collect(),
            ..*self
        })
    }
}

/// A Lichess puzzle. The opponent moves first, so the solver's moves are the odd ones.
#[derive(Clone, Debug)]
pub struct Puzzle {
    pub line: Game,
    pub rating: Option<u32>,
    pub themes: Vec<String>,
}

impl Puzzle {
    /// The plies at which the solver is to move.
    pub fn solver_plies(&self) -> impl Iterator<Item = usize> + use<> {
        (1..self.line.moves().len()).step_by(2)
    }
}

#[cfg(test)]
mod tests {
    use crate::chess::{parse_fen, parse_uci, random_labels, symmetric_key};

    use super::*;

    #[test]
    fn a_child_has_its_lines_score_from_the_other_side() {
        let position = parse_fen("6k1/5ppp/8/8/8/8/8/R5K1 w - -").unwrap().position;
        let lines = [
            ("a1a8", Score::Mate(1)),
            ("a1a7", Score::Mate(3)),
            ("g1f2", Score::Cp(90)),
            ("g1h1", Score::Mate(-2)),
        ];
        let ranked = lines.map(|(text, score)| (parse_uci(&position, text).unwrap(), score));
        let label = Label::of_lines(position.into(), None, ranked.into());
        let scores =
            [0, 1, 2, 3, 4].map(|line| label.after_line(line).and_then(|child| child.score));
        assert_eq!(
            scores,
            [None, Some(Score::Mate(-2)), Some(Score::Cp(-90)), Some(Score::Mate(2)), None]
        );
        let child = label.after_line(2).unwrap();
        assert!(child.best.is_none() && child.situation.position.turn().is_black());
    }

    #[test]
    fn a_mirrored_label_is_legal_and_mirrors_back() {
        let mut mirrored_labels = 0;
        for label in random_labels(2000, 6) {
            let original = &label.situation.position;
            let Some(mirrored) = label.mirrored() else {
                assert!(original.castles().any());
                continue;
            };
            let position = &mirrored.situation.position;
            assert!(mirrored.ranked.iter().all(|&(legal, _)| position.is_legal(legal)));
            assert_eq!(symmetric_key(position), symmetric_key(original));
            assert_eq!(mirrored.mirrored().as_ref(), Some(&label));
            mirrored_labels += 1;
        }
        assert!(mirrored_labels > 1000);
    }
}
