//! 64-bit identities of positions.

use shakmaty::{Bitboard, Chess, EnPassantMode, Position};

use crate::support::random::hash;

/// Identifies board, turn, castling rights and usable en passant square, but not the counters.
pub fn position_key(position: &Chess) -> u64 {
    hash([viewed_by_mover(position, |squares| squares), position.turn() as u64])
}

/// A key that a position shares with its mirror images: colours swapped, and left for right
/// where no castling right tells the sides apart.
pub fn symmetric_key(position: &Chess) -> u64 {
    let plain = viewed_by_mover(position, |squares| squares);
    if position.castles().any() {
        return plain;
    }
    plain.min(viewed_by_mover(position, Bitboard::flip_horizontal))
}

fn viewed_by_mover(position: &Chess, mirror: impl Fn(Bitboard) -> Bitboard) -> u64 {
    let board = position.board();
    let en_passant = position.ep_square(EnPassantMode::Legal).map_or(Bitboard::EMPTY, Into::into);
    let parts = [
        position.us(),
        board.pawns(),
        board.knights(),
        board.bishops(),
        board.rooks(),
        board.queens(),
        board.kings(),
        position.castles().castling_rights() | en_passant,
    ];
    hash(parts.map(|squares| mirror(position.turn().fold_wb(squares, squares.flip_vertical())).0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::parse_fen;

    fn keys(fen: &str) -> (u64, u64) {
        let position = parse_fen(fen).unwrap().position;
        (position_key(&position), symmetric_key(&position))
    }

    #[test]
    fn counters_and_unusable_en_passant_do_not_count() {
        let plain = keys("4k3/8/8/3p4/8/8/8/4K3 w - - 0 1");
        assert_eq!(plain, keys("4k3/8/8/3p4/8/8/8/4K3 w - d6 0 30"));
        assert_ne!(plain.0, keys("4k3/8/8/3p4/8/8/8/4K3 b - - 0 1").0);
        assert_ne!(keys("4k3/8/8/3pP3/8/8/8/4K3 w - d6").0, keys("4k3/8/8/3pP3/8/8/8/4K3 w - -").0);
    }

    #[test]
    fn mirror_images_share_the_symmetric_key_alone() {
        let original = keys("6k1/8/8/8/8/8/1P6/K7 w - -");
        for image in ["k7/1p6/8/8/8/8/8/6K1 b - -", "1k6/8/8/8/8/8/6P1/7K w - -"] {
            assert_ne!(original.0, keys(image).0);
            assert_eq!(original.1, keys(image).1);
        }
        assert_ne!(original.1, keys("6k1/8/8/8/8/8/1P6/K7 b - -").1);
    }
}
