//! A game's moves and history, and every rule that ends it.

use std::fmt;

use shakmaty::{Bitboard, Chess, Color, Move, Position, attacks};

use super::{Situation, position_key};
use crate::support::random::hash;

/// How a game ended. Threefold repetition and the fifty-move rule are claimed at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Checkmate {
        winner: Color,
    },
    Resignation {
        winner: Color,
    },
    /// The loser's engine crashed or hung.
    Forfeit {
        winner: Color,
    },
    OutOfTime {
        winner: Color,
    },
    Stalemate,
    InsufficientMaterial,
    Repetition,
    FiftyMoves,
    /// The game reached the most half-moves that its match allows.
    MoveLimit,
}

impl Ending {
    pub fn winner(self) -> Option<Color> {
        match self {
            Self::Checkmate { winner }
            | Self::Resignation { winner }
            | Self::OutOfTime { winner }
            | Self::Forfeit { winner } => Some(winner),
            _ => None,
        }
    }

    /// The result as PGN writes it.
    pub fn result(self) -> &'static str {
        self.winner().map_or("1/2-1/2", |winner| winner.fold_wb("1-0", "0-1"))
    }

    /// The result for one side: 1, 0 or -1.
    pub fn value_for(self, side: Color) -> f32 {
        self.winner().map_or(0.0, |winner| if winner == side { 1.0 } else { -1.0 })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Checkmate { .. } => "checkmate",
            Self::Resignation { .. } => "resignation",
            Self::Forfeit { .. } => "forfeit",
            Self::OutOfTime { .. } => "time",
            Self::Stalemate => "stalemate",
            Self::InsufficientMaterial => "insufficient material",
            Self::Repetition => "threefold repetition",
            Self::FiftyMoves => "the fifty-move rule",
            Self::MoveLimit => "the move limit",
        };
        match self.winner() {
            Some(winner) => write!(f, "{} wins by {cause}", winner.fold_wb("White", "Black")),
            None => write!(f, "Draw by {cause}"),
        }
    }
}

/// A start position and the legal moves played from it.
#[derive(Clone, Debug)]
pub struct Game {
    /// One more than there are moves.
    positions: Vec<Chess>,
    keys: Vec<u64>,
    moves: Vec<Move>,
}

impl Default for Game {
    fn default() -> Self {
        Self::new(Chess::default())
    }
}

impl Game {
    pub fn new(start: Chess) -> Self {
        Self { keys: vec![position_key(&start)], positions: vec![start], moves: Vec::new() }
    }

    pub fn position(&self) -> &Chess {
        &self.positions[self.moves.len()]
    }

    /// Every position from the start to the present one.
    pub fn positions(&self) -> &[Chess] {
        &self.positions
    }

    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// Plays a move, which must be legal.
    pub fn play(&mut self, legal: Move) {
        let mut next = self.position().clone();
        next.play_unchecked(legal);
        self.keys.push(position_key(&next));
        self.positions.push(next);
        self.moves.push(legal);
    }

    /// Takes back the last move, if there is one.
    pub fn undo(&mut self) -> Option<Move> {
        let undone = self.moves.pop()?;
        self.positions.pop();
        self.keys.pop();
        Some(undone)
    }

    /// The position after `ply` moves, with how often it had stood on the board by then.
    pub fn situation_at(&self, ply: usize) -> Situation {
        self.recall(self.positions[ply].clone(), self.keys[ply], ply)
    }

    pub fn situation(&self) -> Situation {
        self.situation_at(self.moves.len())
    }

    /// What a legal move would lead to, had it been played after `ply` moves.
    pub fn situation_after(&self, ply: usize, legal: Move) -> Situation {
        let mut next = self.positions[ply].clone();
        next.play_unchecked(legal);
        let key = position_key(&next);
        self.recall(next, key, ply + 1)
    }

    fn recall(&self, position: Chess, key: u64, ply: usize) -> Situation {
        let since_last_capture = self.keys[..ply].iter().rev().take(position.halfmoves() as usize);
        let earlier = since_last_capture.filter(|&&earlier| earlier == key).count();
        Situation { position, repetitions: (earlier + 1).min(u8::MAX.into()) as u8 }
    }

    /// The game as it stood after `ply` half-moves, if it has that many.
    pub fn stage(&self, ply: usize) -> Option<Self> {
        (ply <= self.moves.len()).then(|| Self {
            positions: self.positions[..=ply].to_vec(),
            keys: self.keys[..=ply].to_vec(),
            moves: self.moves[..ply].to_vec(),
        })
    }

    /// How the rules end the game here, if they do.
    pub fn ending(&self) -> Option<Ending> {
        self.situation().ending()
    }

    /// An identity made from the moves alone, so that a game has the same one in every file.
    pub fn id(&self) -> u64 {
        self.id_at(self.moves.len())
    }

    /// The identity that the game had after `ply` moves.
    pub fn id_at(&self, ply: usize) -> u64 {
        self.keys[..=ply].iter().fold(0, |id, &key| hash([id, key]))
    }

    /// The [`position_key`] of the present position.
    pub fn key(&self) -> u64 {
        self.keys[self.moves.len()]
    }
}

/// Mostly without listing the moves: out of check, a pawn that is in no line with its king is free
/// to step forward.
pub fn has_legal_move(position: &Chess) -> bool {
    let (board, mover) = (position.board(), position.turn());
    let may_be_pinned = board
        .king_of(mover)
        .map_or(Bitboard::FULL, |king| attacks::queen_attacks(king, board.occupied()));
    let steps = (board.by_piece(mover.pawn()) & !may_be_pinned).shift(mover.fold_wb(8, -8));
    (steps & !board.occupied()).any() && !position.is_check() || !position.legal_moves().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{parse_fen, parse_move};

    fn played(fen: &str, moves: &str) -> Game {
        let mut game = Game::new(parse_fen(fen).unwrap().position);
        for text in moves.split_whitespace() {
            assert_eq!(game.ending(), None, "before {text}");
            game.play(parse_move(game.position(), text).unwrap());
        }
        game
    }

    #[test]
    fn the_quick_test_for_a_legal_move_agrees_with_the_list() {
        // Its one pawn could step, but is pinned.
        let stalemate = parse_fen("7k/5Kp1/8/5B2/8/8/1B6/8 b - -").unwrap().position;
        assert!(!has_legal_move(&stalemate));
        let mut ended = 0;
        for position in crate::chess::random_positions(3000, 4) {
            for next in position
                .legal_moves()
                .into_iter()
                .map(|legal| position.clone().play(legal).unwrap())
            {
                assert_eq!(has_legal_move(&next), !next.legal_moves().is_empty());
                ended += usize::from(!has_legal_move(&next));
            }
        }
        assert!(ended > 0);
    }

    #[test]
    fn every_rule_ends_a_game() {
        let white_mates = Ending::Checkmate { winner: Color::White };
        for (fen, moves, ending) in [
            ("7k/8/6K1/8/8/8/8/R7 w - -", "Ra8", white_mates),
            ("7k/8/6K1/8/8/8/8/5Q2 w - -", "Qf7", Ending::Stalemate),
            ("7k/8/8/8/8/8/r7/KB6 w - -", "Kxa2", Ending::InsufficientMaterial),
            ("7k/8/8/8/8/8/8/RK6 w - -", "Ra2 Kg8 Ra1 Kh8 Ra2 Kg8 Ra1 Kh8", Ending::Repetition),
            ("7k/8/8/8/8/8/8/RK6 w - - 98 80", "Ra2 Kg8", Ending::FiftyMoves),
            ("7k/8/6K1/8/8/8/8/R7 w - - 99 80", "Ra8", white_mates),
        ] {
            assert_eq!(played(fen, moves).ending(), Some(ending), "{moves}");
        }
    }

    #[test]
    fn a_lost_castling_right_makes_another_position() {
        let game = played("4k3/8/8/8/8/8/8/4K2R w K -", "Rh2 Kd8 Rh1 Ke8 Rh2 Kd8 Rh1 Ke8");
        assert_eq!(game.situation().repetitions, 2);
    }

    #[test]
    fn undo_forgets_a_repetition() {
        let mut game = played("7k/8/8/8/8/8/8/RK6 w - -", "Ra2 Kg8 Ra1 Kh8 Ra2 Kg8 Ra1 Kh8");
        let last = game.undo().unwrap();
        assert_eq!(game.ending(), None);
        assert_eq!(game.situation_after(7, last).repetitions, 3);
    }
}
