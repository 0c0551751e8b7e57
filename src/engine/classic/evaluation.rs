//! The hand-written evaluation: material, the centre, development, checks and the safety of pieces.

use shakmaty::{Bitboard, Board, Chess, Color, Move, MoveList, Position, Rank, Role, Square};

use crate::chess::Score;
use crate::encode::Control;
use crate::engine::Evaluation;

/// In centipawns, as are all the terms below.
const WORTH: [i32; 6] = [100, 320, 330, 500, 900, 2000];
const CENTRE_ATTACK: i32 = 6;
const CENTRE_PAWN: i32 = 20;
/// For each step that a minor piece, or a king in an ending, stands from the centre.
const OFF_CENTRE: i32 = 6;
const UNDEVELOPED: i32 = 20;
const SHELTERED_KING: i32 = 35;
const IN_CHECK: i32 = 30;
/// The shares of a hanging piece's worth that it costs. The mover can still save its own.
const HANGING_DIVISORS: [i32; 2] = [12, 6];
/// With no more than this in pieces, the opponent no longer threatens the king.
const ENDING_MATERIAL: i32 = 1300;
const PAWN_ADVANCE: i32 = 3;
const CORNERED_KING: i32 = 20;
const KINGS_APART: i32 = 8;
/// What a factor of `e` in a move's probability is worth, where moves are ordered.
const LOGIT_CP: f32 = 100.0;

fn worth(role: Role) -> i32 {
    WORTH[usize::from(role) - 1]
}

/// From 0 on the four central squares to 6 in a corner.
fn off_centre(square: Square) -> i32 {
    let [file, rank] = [i32::from(square.file()), i32::from(square.rank())];
    ((2 * file - 7).abs() + (2 * rank - 7).abs()) / 2 - 1
}

/// A side's pieces, without its pawns and king.
fn officers(board: &Board, side: Color) -> i32 {
    let roles = [Role::Knight, Role::Bishop, Role::Rook, Role::Queen].into_iter();
    roles.map(|role| worth(role) * board.by_piece(role.of(side)).count() as i32).sum()
}

fn standing(board: &Board, side: Color) -> i32 {
    let (own, rank_of) = (board.by_color(side), |square: Square| side.relative_rank(square.rank()));
    let is_ending = officers(board, !side) <= ENDING_MATERIAL;
    let mut total = officers(board, side);
    for pawn in own & board.pawns() {
        let advance = i32::from(rank_of(pawn)) - 1;
        total += worth(Role::Pawn) + if is_ending { PAWN_ADVANCE * advance * advance } else { 0 };
    }
    for minor in own & (board.knights() | board.bishops()) {
        total -=
            OFF_CENTRE * off_centre(minor) + UNDEVELOPED * i32::from(rank_of(minor) == Rank::First);
    }
    for square in Bitboard::CENTER {
        total += CENTRE_ATTACK * board.attacks_to(square, side, board.occupied()).count() as i32;
    }
    total += CENTRE_PAWN * (own & board.pawns() & Bitboard::CENTER).count() as i32;
    let [Some(king), Some(other)] = [side, !side].map(|side| board.king_of(side)) else {
        return total;
    };
    total
        + match is_ending {
            // A lone king is mated at the edge, with the other king's help.
            true if own.count() == 1 => {
                let apart = king.file().distance(other.file()) + king.rank().distance(other.rank());
                KINGS_APART * apart as i32 - CORNERED_KING * off_centre(king)
            }
            true if board.by_color(!side).count() == 1 => 0,
            true => -OFF_CENTRE * off_centre(king),
            false => {
                SHELTERED_KING
                    * i32::from(
                        rank_of(king) == Rank::First && !(3..6).contains(&u8::from(king.file())),
                    )
            }
        }
}

/// For the mover, from -1 to 1.
pub fn value(position: &Chess) -> f32 {
    let (board, mover) = (position.board(), position.turn());
    let control = Control::new(board);
    let [ours, theirs] =
        [(mover, HANGING_DIVISORS[0]), (!mover, HANGING_DIVISORS[1])].map(|(side, divisor)| {
            standing(board, side) - control.best_hanging(side).map_or(0, worth) / divisor
        });
    2.0 * Score::Cp(ours - theirs - IN_CHECK * i32::from(position.is_check())).win_probability()
        - 1.0
}

/// The material that a move wins, if the piece is taken wherever it can be.
fn gain(position: &Chess, legal: Move) -> i32 {
    let board = position.board();
    let occupied = board.occupied().without(legal.from().into_iter().collect::<Bitboard>());
    let is_exposed =
        !legal.is_castle() && board.attacks_to(legal.to(), !position.turn(), occupied).any();
    let arrives = legal.promotion().unwrap_or(legal.role());
    legal.capture().map_or(0, worth) + if is_exposed { 0 } else { worth(arrives) }
        - worth(legal.role())
}

/// The captures and queenings that lose no material at once, the most gainful first.
pub fn good_captures(position: &Chess) -> MoveList {
    let mut moves = position.legal_moves();
    moves.retain(|legal| {
        let is_sharp = legal.promotion().map_or(legal.is_capture(), |role| role == Role::Queen);
        // A knight and a bishop are an even trade.
        is_sharp && gain(position, *legal) >= worth(Role::Knight) - worth(Role::Bishop)
    });
    moves.sort_by_key(|&legal| -gain(position, legal));
    moves
}

/// The value, with a policy that orders the moves for a search.
pub fn first_glance(position: &Chess) -> Evaluation {
    let moves = position.legal_moves();
    let logit = |&legal: &Move| {
        let inwards = legal.from().map_or(0, off_centre) - off_centre(legal.to());
        (gain(position, legal) + OFF_CENTRE * inwards) as f32 / LOGIT_CP
    };
    Evaluation::of_logits(&moves, moves.iter().map(logit).collect(), value(position))
}

#[cfg(test)]
mod tests {
    use shakmaty::{CastlingMode, EnPassantMode};

    use super::*;
    use crate::chess::{parse_fen, random_positions, san};

    #[test]
    fn the_colours_are_valued_alike() {
        for position in random_positions(500, 12) {
            let swapped = position.to_setup(EnPassantMode::Legal).into_mirrored();
            assert_eq!(value(&position), value(&swapped.position(CastlingMode::Standard).unwrap()));
        }
    }

    #[test]
    fn each_term_counts_for_the_side_that_has_it() {
        for (term, better, worse) in [
            ("material", "4k3/pp6/8/8/8/8/PPP5/4K3 w", "4k3/pp6/8/8/8/8/PP6/4K3 w"),
            ("centre", "rnbqkbnr/p7/8/8/4P3/8/P7/RNBQKBNR w", "rnbqkbnr/p7/8/8/7P/8/P7/RNBQKBNR w"),
            ("development", "4k3/p7/8/8/8/N7/P7/4K3 w", "4k3/p7/8/8/8/8/P7/2N1K3 w"),
            ("check", "r3k3/p7/8/8/8/8/P7/1R5K w", "4k2r/p7/8/8/8/8/P7/1R5K w"),
            ("safety", "4k3/8/8/p7/8/7R/P7/4K3 w", "4k3/8/8/p7/1R6/8/P7/4K3 w"),
        ] {
            let [better, worse] =
                [better, worse].map(|text| value(&parse_fen(text).unwrap().position));
            assert!(better > worse, "{term}");
        }
    }

    #[test]
    fn a_capture_is_good_unless_it_gives_more_away() {
        let position = parse_fen("4k3/8/1p6/p1r4p/1P6/8/8/R3K2R w - -").unwrap().position;
        let moves: Vec<_> =
            good_captures(&position).iter().map(|&legal| san(&position, legal)).collect();
        assert_eq!(moves, ["bxc5", "bxa5"]);
    }
}
