//! The recurrent transformer's 70 tokens. An id is a row of its embedding tables, stacked in the
//! order below.

use shakmaty::{CastlingSide, Chess, Color, EnPassantMode, Position, Square};

pub const TOKENS: usize = 70;
/// Where a1 stands, after the turn and the castling rights.
pub const FIRST_SQUARE: usize = 5;

/// An empty light square, an empty dark one, `PNBRQK`, then `pnbrqk`.
pub const PIECE: u32 = 0;
/// Black, then White.
pub const TURN: u32 = PIECE + 14;
/// Without the right, then with it.
pub const CASTLING: u32 = TURN + 2;
/// None, then the files.
pub const EN_PASSANT: u32 = CASTLING + 2;
/// Each token's place, which is added to it.
pub const PLACE: u32 = EN_PASSANT + 9;

pub fn ids(position: &Chess) -> [u32; TOKENS] {
    let mut ids = [0; TOKENS];
    ids[0] = TURN + position.turn().fold_wb(1, 0);
    let rights = Color::ALL.into_iter().flat_map(|side| CastlingSide::ALL.map(|way| (side, way)));
    for (id, (side, way)) in ids[1..].iter_mut().zip(rights) {
        *id = CASTLING + u32::from(position.castles().has(side, way));
    }
    for (id, square) in ids[FIRST_SQUARE..].iter_mut().zip(Square::ALL) {
        *id = PIECE
            + match position.board().piece_at(square) {
                Some(piece) => piece.color.fold_wb(1, 7) + u32::from(piece.role),
                None => u32::from(square.is_dark()),
            };
    }
    let en_passant = position.ep_square(EnPassantMode::Legal);
    ids[TOKENS - 1] = EN_PASSANT + en_passant.map_or(0, |square| u32::from(square.file()) + 1);
    ids
}
