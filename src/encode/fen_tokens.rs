//! ChessFormer's 75 tokens. An id is a row of its embedding tables, stacked in the order below.

use shakmaty::{CastlingSide, Color, EnPassantMode, Position, Square};

use crate::chess::Situation;
use crate::ops::NO_ROW;

pub const TOKENS: usize = 75;
/// Where the two tokens that the heads read stand.
pub const ACTION_PLACE: usize = 73;
pub const VALUE_PLACE: usize = 74;

/// `PNBRQK`, `pnbrqk`, then an empty square.
pub const PIECE: u32 = 0;
pub const EMPTY: u32 = PIECE + 12;
pub const SQUARE: u32 = EMPTY + 1;
pub const SIDE: u32 = SQUARE + 64;
/// `K`, `Q`, `k`, `q`.
pub const CASTLING: u32 = SIDE + 2;
pub const NO_CASTLING: u32 = CASTLING + 4;
pub const NO_EN_PASSANT: u32 = NO_CASTLING + 1;
pub const HALF_MOVES: u32 = NO_EN_PASSANT + 1;
pub const FULL_MOVES: u32 = HALF_MOVES + 128;
pub const REPETITIONS: u32 = FULL_MOVES + 256;
pub const ACTION: u32 = REPETITIONS + 3;
pub const VALUE: u32 = ACTION + 1;

/// The id of each token, with squares from a1 to h8.
pub fn ids(situation: &Situation) -> [u32; TOKENS] {
    let position = &situation.position;
    let mut ids = [EMPTY; TOKENS];
    for (square, piece) in position.board() {
        ids[usize::from(square)] = PIECE + piece.color.fold_wb(0, 6) + u32::from(piece.role) - 1;
    }
    let castling = |place, color, side| {
        if position.castles().has(color, side) { CASTLING + place } else { NO_CASTLING }
    };
    let en_passant = position.ep_square(EnPassantMode::Legal);
    ids[64..].copy_from_slice(&[
        SIDE + position.turn().fold_wb(0, 1),
        castling(0, Color::White, CastlingSide::KingSide),
        castling(1, Color::White, CastlingSide::QueenSide),
        castling(2, Color::Black, CastlingSide::KingSide),
        castling(3, Color::Black, CastlingSide::QueenSide),
        en_passant.map_or(NO_EN_PASSANT, |square| SQUARE + u32::from(square)),
        HALF_MOVES + position.halfmoves().min(127),
        FULL_MOVES + position.fullmoves().get().min(256) - 1,
        REPETITIONS + u32::from(situation.repetitions.clamp(1, 3)) - 1,
        ACTION,
        VALUE,
    ]);
    ids
}

/// The rows that each token sums, `[positions * TOKENS, 2]`: its id, and its square if it is one.
pub fn rows_to_add(situations: &[&Situation]) -> Vec<u32> {
    let squares = Square::ALL.map(|square| SQUARE + u32::from(square));
    let rows = |(place, id): (usize, u32)| [id, squares.get(place).copied().unwrap_or(NO_ROW)];
    situations
        .iter()
        .flat_map(|situation| ids(situation).into_iter().enumerate().flat_map(rows))
        .collect()
}

/// The two half-width rows that each token is made of, side by side. Pieces and squares have one
/// such row each, and all other ids two.
pub fn rows_to_join(situations: &[&Situation]) -> Vec<u32> {
    let rows = |(place, id): (usize, u32)| match id {
        ..SQUARE => [id, SQUARE + place as u32],
        SQUARE..SIDE => [NO_ROW, id],
        _ => [2 * id - SIDE, 2 * id - SIDE + 1],
    };
    situations
        .iter()
        .flat_map(|situation| ids(situation).into_iter().enumerate().flat_map(rows))
        .collect()
}
