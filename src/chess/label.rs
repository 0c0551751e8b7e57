//! What a model sees, and what it is taught.

use shakmaty::uci::UciMove;
use shakmaty::{CastlingMode, Chess, EnPassantMode, Move, Position, Square};

use super::{Ending, Game, Score, has_legal_move, uci};

/// How many of the moves before its position a label keeps.
pub const LAST_MOVES: usize = 4;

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
    /// The teacher's probability for each move, likeliest first, if it gave any.
    pub policy: Vec<(Move, f32)>,
    /// The rating of the player who chose the move.
    pub rating: Option<u16>,
    /// The moves that led here as far as they are known, the latest first.
    pub last_moves: [Option<UciMove>; LAST_MOVES],
}

impl Label {
    /// One that teaches nothing yet.
    pub fn blank(situation: impl Into<Situation>) -> Self {
        Self {
            situation: situation.into(),
            game: None,
            best: None,
            score: None,
            ranked: Vec::new(),
            policy: Vec::new(),
            rating: None,
            last_moves: [None; LAST_MOVES],
        }
    }

    /// A blank one for the position after `ply` moves of a game, with the moves that led to it.
    pub fn in_game(game: &Game, ply: usize) -> Self {
        let earlier = |back: usize| Some(uci(game.moves()[ply.checked_sub(back + 1)?]));
        Self { last_moves: std::array::from_fn(earlier), ..Self::blank(game.situation_at(ply)) }
    }

    /// From a teacher's lines, of which there is at least one.
    pub fn of_lines(situation: Situation, ranked: Vec<(Move, Score)>) -> Self {
        let (best, score) = ranked.first().copied().unzip();
        Self { best, score, ranked, ..Self::blank(situation) }
    }

    /// From a weight for each move, such as a search's visits. At least one is above 0.
    pub fn of_policy(situation: Situation, mut policy: Vec<(Move, f32)>) -> Self {
        let total: f32 = policy.iter().map(|(_, weight)| weight).sum();
        policy.iter_mut().for_each(|(_, weight)| *weight /= total);
        policy.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { best: policy.first().map(|&(legal, _)| legal), policy, ..Self::blank(situation) }
    }

    /// What a policy head should learn: the teacher's policy, or else all on the best move.
    pub fn policy_target(&self) -> Vec<(Move, f32)> {
        let total: f32 = self.policy.iter().map(|(_, share)| share).sum();
        match total > 0.0 {
            true => self.policy.iter().map(|&(legal, share)| (legal, share / total)).collect(),
            false => Vec::from_iter(self.best.map(|best| (best, 1.0))),
        }
    }

    /// Whether its move was played in a game, and is not an engine's verdict on the position.
    pub fn is_played(&self) -> bool {
        // No person is rated as high as the engines whose games come with scores.
        let is_a_persons = self.rating.map_or(self.score.is_none(), |rating| rating < 2900);
        let has_only_a_move =
            self.best.is_some() && self.ranked.is_empty() && self.policy.is_empty();
        self.game.is_some() && has_only_a_move && is_a_persons
    }

    /// Whether the best move holds or wins, and the next best is much worse.
    pub fn is_sharp(&self) -> bool {
        // Both are win probabilities.
        const HOLDS: f32 = 0.45;
        const LEAD: f32 = 0.15;
        let [(_, first), (_, second), ..] = self.ranked[..] else { return false };
        first.win_probability() > HOLDS && first.win_probability() - second.win_probability() > LEAD
    }

    /// A puzzle's solution comes from a far deeper search. Where the teacher neither finds it nor
    /// mates at once, its scores are wrong too, and the move alone is left.
    pub fn overruled_by(self, solution: Move) -> Self {
        if self.best == Some(solution) || self.score == Some(Score::Mate(1)) {
            return self;
        }
        Self { best: Some(solution), score: None, ranked: Vec::new(), policy: Vec::new(), ..self }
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
        let mut last_moves = self.last_moves;
        last_moves.rotate_right(1);
        last_moves[0] = Some(uci(legal));
        let score = Some(score.negated());
        let child = Self { game: self.game, score, last_moves, ..Self::blank(position) };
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
        let mirror_earlier = |mut played: UciMove| {
            if let UciMove::Normal { from, to, .. } = &mut played {
                (*from, *to) = (from.flip_horizontal(), to.flip_horizontal());
            }
            played
        };
        Some(Self {
            situation: Situation { position, ..self.situation },
            policy: self.policy.iter().map(|&(legal, share)| (mirror(legal), share)).collect(),
            last_moves: self.last_moves.map(|played| played.map(mirror_earlier)),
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
        let label = Label::of_lines(position.into(), ranked.into());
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
            assert!(mirrored.policy.iter().all(|&(legal, _)| position.is_legal(legal)));
            assert_eq!(symmetric_key(position), symmetric_key(original));
            assert_eq!(mirrored.mirrored().as_ref(), Some(&label));
            mirrored_labels += 1;
        }
        assert!(mirrored_labels > 1000);
    }
}
