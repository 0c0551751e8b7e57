//! ChessFormer's 1,969 actions: a draw claim, then every UCI move in the order of its text.

use std::sync::LazyLock;

use shakmaty::{Bitboard, Move, Rank, Role, Square, attacks, uci::UciMove};

use super::uci;

pub const SIZE: usize = 1969;
/// `<claim_draw>` sorts before every move.
pub const CLAIM_DRAW: usize = 0;

/// By [`slot`], the index of each move.
static INDICES: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut indices = vec![0; 64 * 64 * 6];
    for (place, action) in moves().into_iter().enumerate() {
        indices[slot(action)] = place as u16 + 1;
    }
    indices
});

/// The index of a legal move among the actions.
pub fn index(legal: Move) -> usize {
    INDICES[slot(uci(legal))].into()
}

fn slot(action: UciMove) -> usize {
    let square = |square: Option<Square>| square.map_or(0, usize::from);
    (square(action.from()) * 64 + square(action.to())) * 6
        + action.promotion().map_or(0, usize::from)
}

fn moves() -> Vec<UciMove> {
    let mut moves = Vec::with_capacity(SIZE);
    for from in Square::ALL {
        for to in attacks::queen_attacks(from, Bitboard::EMPTY) | attacks::knight_attacks(from) {
            moves.push(UciMove::Normal { from, to, promotion: None });
            let ranks = (from.rank(), to.rank());
            let promotes =
                matches!(ranks, (Rank::Seventh, Rank::Eighth) | (Rank::Second, Rank::First));
            if promotes && from.distance(to) == 1 {
                let roles = [Role::Knight, Role::Bishop, Role::Rook, Role::Queen];
                moves.extend(roles.map(|role| UciMove::Normal { from, to, promotion: Some(role) }));
            }
        }
    }
    moves.sort_by_cached_key(UciMove::to_string);
    moves
}

#[cfg(test)]
mod tests {
    use shakmaty::Position;

    use super::*;
    use crate::chess::random_positions;

    #[test]
    fn every_legal_move_has_its_own_action() {
        let moves = moves();
        assert_eq!(moves.len() + 1, SIZE);
        assert_eq!([moves[0], moves[SIZE - 2]].map(|m| m.to_string()), ["a1a2", "h8h7"]);
        for position in random_positions(3000, 2) {
            for legal in position.legal_moves() {
                assert_eq!(moves[index(legal) - 1], uci(legal));
            }
        }
    }
}
