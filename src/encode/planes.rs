//! The board as planes of zeros and ones, for convolutional networks: `[squares, planes]`, from a1.

use shakmaty::{Bitboard, CastlingSide, Chess, Color, EnPassantMode, Position, Role, Square};

use crate::ops::SQUARES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planes {
    /// One side's pieces, the six kinds, the other side's pieces. Then eight numbers, each over a
    /// whole plane: White to move, four castling rights, and three of padding.
    ByKind,
    /// White to move, four castling rights, the en passant square, then each side's six kinds.
    ByPiece,
}

/// A square as `bottom` sees it, playing up the board.
pub fn seen_by(bottom: Color, square: Square) -> usize {
    bottom.fold_wb(square, square.flip_vertical()).into()
}

impl Planes {
    pub fn count(self) -> usize {
        match self {
            Self::ByKind => 16,
            Self::ByPiece => 18,
        }
    }

    /// Appends a position as `bottom` sees it. That side's pieces and rights come first.
    pub fn push(self, position: &Chess, bottom: Color, values: &mut Vec<f32>) {
        let (board, sides) = (position.board(), [bottom, !bottom]);
        let rights =
            sides.map(|side| CastlingSide::ALL.map(|way| position.castles().has(side, way)));
        let flags = [position.turn().is_white()].into_iter().chain(rights.into_iter().flatten());
        let flags = flags.map(|is_set| if is_set { Bitboard::FULL } else { Bitboard::EMPTY });
        let mut planes = Vec::with_capacity(self.count());
        match self {
            Self::ByKind => {
                planes.push(board.by_color(bottom));
                planes.extend(Role::ALL.map(|role| board.by_role(role)));
                planes.push(board.by_color(!bottom));
                planes.extend(flags);
            }
            Self::ByPiece => {
                planes.extend(flags);
                planes.push(position.ep_square(EnPassantMode::Legal).into_iter().collect());
                for side in sides {
                    planes.extend(Role::ALL.map(|role| board.by_piece(role.of(side))));
                }
            }
        }
        let first = values.len();
        values.resize(first + SQUARES * self.count(), 0.0);
        for (plane, squares) in planes.into_iter().enumerate() {
            for square in squares {
                values[first + seen_by(bottom, square) * self.count() + plane] = 1.0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::chess::{parse_fen, position_key, random_positions};

    fn ones(planes: Planes, position: &Chess, bottom: Color) -> Vec<(usize, Square)> {
        let mut values = Vec::new();
        planes.push(position, bottom, &mut values);
        let places = (0..values.len()).filter(|&at| values[at] == 1.0);
        places.map(|at| (at % planes.count(), Square::ALL[at / planes.count()])).collect()
    }

    #[test]
    fn each_plane_holds_what_it_is_said_to() {
        use Square::*;
        let position = parse_fen("r3k3/8/8/8/3Pp3/8/8/6K1 b q d3").unwrap().position;
        for (planes, bottom, right, expected) in [
            (
                Planes::ByPiece,
                Color::Black,
                2,
                vec![(9, A1), (11, E1), (12, D5), (6, E5), (5, D6), (17, G8)],
            ),
            (
                Planes::ByKind,
                Color::White,
                12,
                vec![
                    (0, G1),
                    (6, G1),
                    (0, D4),
                    (1, D4),
                    (1, E4),
                    (7, E4),
                    (4, A8),
                    (7, A8),
                    (6, E8),
                    (7, E8),
                ],
            ),
        ] {
            let (whole, rest): (Vec<_>, Vec<_>) =
                ones(planes, &position, bottom).into_iter().partition(|&(plane, _)| plane == right);
            assert_eq!((whole.len(), rest), (64, expected));
        }
    }

    #[test]
    fn different_positions_have_different_planes() {
        let positions = random_positions(2000, 4);
        let keys: HashSet<_> = positions.iter().map(position_key).collect();
        let encoded: HashSet<_> =
            positions.iter().map(|p| ones(Planes::ByPiece, p, p.turn())).collect();
        assert_eq!(encoded.len(), keys.len());
    }
}
